"""Ordering candidates by a small learned function of their features."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.card import ModelCard
from nownext_core.rerank.candidates import CandidateFinder, Question
from nownext_core.rerank.groups import Groups
from nownext_core.rerank.layers import Layers
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.score_table import DenseScores
from nownext_core.retrieval.top_k import Ranking
from nownext_core.util.arrays import Bools, Floats, Ints

Arrays = Mapping[str, NDArray[Any]]
PRIORS, CONTENT, GROUPS = "priors", "content", "groups"
ATTRIBUTES = (CONTENT, GROUPS)
_KINDS = ("", "own_")
WEIGHTS = tuple(prefix + name for prefix in _KINDS for name in Layers._fields)
_PEERS = 10
_BEHIND_THE_HISTORY = 20.0  # It is the same for every candidate, so that a filter changes no score.


class Reranker:
    """A model's second stage. A score is the network's, plus what two small layers make of the features."""

    def __init__(
        self, card: ModelCard, arrays: Arrays, item_count: int, exposure: float = 1.0, also_lifted: Ints | None = None
    ) -> None:
        """The items after those that the priors describe are lifted, and their odds are multiplied by `exposure`."""
        self.arrays = arrays
        self._bonus = math.log(exposure)
        stored = arrays[PRIORS]
        self._lifted = np.zeros(item_count + 1, dtype=bool)  # The last is for all unknown items.
        self._lifted[stored.shape[1] - 1 : item_count] = True
        if also_lifted is not None:
            self._lifted[also_lifted] = True
        self._lifts = bool(self._lifted.any())
        priors = np.pad(stored, ((0, 0), (0, item_count + 1 - stored.shape[1])))
        if not (card.reranker and card.reranker.untrained):  # Its layers would take a lifted item for an unknown one.
            priors[:, self._lifted] = np.median(stored[:, stored[0] > 0], axis=1, keepdims=True)
        self._is_peer = (priors[0] > 0) & ~self._lifted
        groups = Groups(arrays[GROUPS], np.expm1(priors[2])) if GROUPS in arrays else None
        self._popularity = priors[1, :-1].copy()
        if card.split != "time":
            # Benchmark logs keep only items with five events, so a low count in training gives held-out events away.
            priors[1:] = 0
        self.finder = CandidateFinder(card, priors, arrays.get(CONTENT), groups)

    def popularity(self, constraints: Sequence[Constraints]) -> DenseScores:
        """Stands in for the network's scores, where it knows none of the history."""
        return DenseScores(np.tile(self._popularity, (len(constraints), 1)), constraints)

    def top(self, question: Question) -> list[Ranking]:
        found = self.finder.find(question)
        corrections = self.corrections(found.features, found.own)
        edges = np.searchsorted(found.rows, np.arange(len(question.n) + 1)).tolist()
        for start, end in pairwise(edges) if self._lifts else ():
            self._lift(found.items[start:end], found.start[start:end], corrections[start:end])
        if not question.by_network and found.own.any():
            # The layers cannot weigh these against unknown items, if their log had few. Bestsellers come last.
            is_filler = ~found.own
            is_filler[found.linked] = False
            corrections[is_filler] -= _BEHIND_THE_HISTORY
        scores, rankings = found.start + corrections, []
        for known, unknown, start, end in zip(
            question.scores.constraints, question.for_unknown, edges, edges[1:], strict=False
        ):
            if known.bonus is not None or unknown.bonus is not None:
                self._boost(scores[start:end], found.items[start:end], known.bonus, unknown.bonus)
        falling = -scores
        counts = np.minimum(question.n, np.bincount(found.rows[np.isfinite(scores)], minlength=len(question.n)))
        for n, start, end in zip(counts.tolist(), edges, edges[1:], strict=False):
            order = falling[start:end].argsort()[:n] + start
            rankings.append(list(zip(found.items[order].tolist(), scores[order].tolist(), strict=True)))
        return rankings

    def corrections(self, features: Floats, own: Bools) -> Floats:
        """Overwrites the features."""
        for_others, for_own = self._layers
        of_own = for_own.corrections(features.compress(own, axis=1)) if own.any() else 0
        corrections = for_others.corrections(features)
        corrections[own] = of_own
        return corrections

    @cached_property
    def _layers(self) -> list[Layers]:
        return [Layers(*(self.arrays[prefix + name] for name in Layers._fields)) for prefix in _KINDS]

    def _boost(self, scores: Floats, items: Ints, of_known: Floats | None, of_unknown: Floats | None) -> None:
        first_unknown = items.searchsorted(self.finder.known)
        if of_known is not None:
            scores[:first_unknown] += of_known[items[:first_unknown]]
        if of_unknown is not None:
            scores[first_unknown:] += of_unknown[items[first_unknown:] - self.finder.known]

    def _lift(self, items: Ints, start: Floats, corrections: Floats) -> None:
        """A new item has had no chance to collect events, so it gets no less than the network's best items do."""
        is_added = self._lifted.take(items, mode="clip")
        trained = np.flatnonzero(self._is_peer.take(items, mode="clip") & np.isfinite(start))
        if is_added.any():
            peers = trained[np.argsort(-start[trained], kind="stable")[:_PEERS]]
            floor = corrections[peers].mean() if len(peers) else -np.inf
            corrections[is_added] = np.maximum(corrections[is_added], floor) + self._bonus
