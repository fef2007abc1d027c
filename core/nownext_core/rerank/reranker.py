"""Ordering candidates by a small learned function of their features."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.card import ModelCard
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.score_table import DenseScores
from nownext_core.ranking.top_k import Ranking
from nownext_core.rerank.candidates import CandidateFinder, Candidates, Question
from nownext_core.util.arrays import Floats

Arrays = Mapping[str, NDArray[Any]]
PRIORS, CONTENT = "priors", "content"
WEIGHTS = ("bounds", "first", "first_bias", "second", "second_bias", "last", "direct")


class Reranker:
    """A model's second stage. A score is the network's, plus what two small layers make of the features."""

    def __init__(self, card: ModelCard, arrays: Arrays, added: int = 0, exposure: float = 1.0) -> None:
        """`added` items follow the trained ones. Their odds are multiplied by `exposure`."""
        self.arrays, priors = arrays, arrays[PRIORS]
        self._trained, self._bonus = priors.shape[1] - 1, math.log(exposure)
        self._added = added
        usual = np.median(priors[:, :-1], axis=1, keepdims=True)
        priors = np.concatenate([priors[:, :-1], usual.repeat(added, axis=1), priors[:, -1:]], axis=1)
        self.finder, self._popularity = CandidateFinder(card, priors, arrays.get(CONTENT)), priors[1, :-1]

    def popularity(self, constraints: Sequence[Constraints]) -> DenseScores:
        """Stands in for the network's scores, where it knows none of the history."""
        return DenseScores(np.tile(self._popularity, (len(constraints), 1)), constraints)

    def top(self, question: Question) -> list[Ranking]:
        """Each list has its n best items that the model knows, and every unknown item that beats one of those.

        The constraints say nothing of unknown items, so the caller has to check them.
        """
        found = self.finder.find(question)
        corrections = self.corrections(found.features)
        if self._added:
            self._place_added(found, corrections)
        scores, is_known, rankings = found.start + corrections, found.items < self.finder.known, []
        edges, falling = np.searchsorted(found.rows, np.arange(len(question.n) + 1)).tolist(), -scores
        for n, start, end in zip(question.n, edges, edges[1:], strict=False):
            order = falling[start:end].argsort(kind="stable") + start
            order = order[: is_known[order].cumsum().searchsorted(n) + 1]
            rankings.append(list(zip(found.items[order].tolist(), scores[order].tolist(), strict=True)))
        return rankings

    def corrections(self, features: Floats) -> Floats:
        """Overwrites the features. None goes beyond the range that training saw."""
        bounds, first, first_bias, second, second_bias, last, direct = map(self.arrays.__getitem__, WEIGHTS)
        features.clip(bounds[0], bounds[1], out=features)
        hidden = features
        for weights, bias in ((first, first_bias), (second, second_bias)):
            hidden = np.matmul(weights, hidden)
            hidden += bias
            np.maximum(hidden, 0, out=hidden)
        return np.asarray(last @ hidden + direct @ features, dtype=np.float32)

    def _place_added(self, found: Candidates, corrections: Floats) -> None:
        """An added item has had no chance to collect events, so it does no worse than the network's other choices."""
        is_added = (found.items >= self._trained) & (found.items < self.finder.known)
        peers, batch = found.proposed & ~is_added, int(found.rows.max(initial=0)) + 1
        sums, counts = (np.bincount(found.rows[peers], w, batch) for w in (corrections[peers], None))
        usual = np.where(counts > 0, sums / counts.clip(min=1), -np.inf)
        corrections[is_added] = np.maximum(corrections[is_added], usual[found.rows[is_added]]) + self._bonus
