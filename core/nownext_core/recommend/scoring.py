"""Stage 4, score: turn each candidate's features into a score, and put the candidates in order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nownext_core.model.reranker import Reranker
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.links import CELLS
from nownext_core.recommend.features import Features
from nownext_core.recommend.items import Scored
from nownext_core.recommend.plan import Strategy
from nownext_core.recommend.ranker_inputs import ranker_inputs
from nownext_core.retrieval.cells import best_of
from nownext_core.util.arrays import Floats, Ints, split_list

_PEERS = 10
_BEHIND_THE_HISTORY = 20.0  # It is the same for every candidate, so that a filter changes no score.


def score(batch: Batch, candidates: Candidates, features: Features) -> Floats:
    """Return each candidate's first score, plus the layers' correction and the bonus of boosts."""
    if not (features and len(candidates.items)):
        return candidates.base_scores
    reranker = batch.reranker
    has_network = batch.strategy is Strategy.SECOND_STAGE
    scores = first_scores(batch, candidates, features)
    if has_network or not reranker.rank:
        scores = scores + reranker.corrections(layer_inputs(batch, features, scores), candidates.own_places)
    if reranker.has_lifted_items:
        for start, end in pairwise(candidates.edges.tolist()):
            _lift(reranker, candidates.items[start:end], candidates.base_scores[start:end], scores[start:end])
    if not (has_network or reranker.rank) and batch.has_habits:
        # The layers cannot weigh bestsellers against unknown items, if their log had few. Bestsellers come last.
        is_linked = candidates.totals(batch.links.found, CELLS, batch.scratch()).any(axis=(1, 2))
        scores[~(candidates.is_own | is_linked)] -= _BEHIND_THE_HISTORY
    if len(candidates.own_places):  # Only those can be ineligible.
        scores[np.isinf(candidates.base_scores)] = -np.inf
    return scores if candidates.bonus is None else scores + candidates.bonus


def first_scores(batch: Batch, candidates: Candidates, features: Features) -> Floats:
    """Return the ranker's scores, or without a ranker the network's."""
    if not batch.reranker.rank:
        return candidates.base_scores
    inputs, places = ranker_inputs(batch, candidates, features)
    scores: Floats = batch.reranker.rank(inputs).take(places)
    return scores


def layer_inputs(batch: Batch, features: Features, first: Floats) -> Floats:
    """Return [columns, candidates]: the layers' features, and last the ranker's score if there is one."""
    card = batch.reranker.card
    return np.concatenate([*(features[name] for name in card.features), *([first[None]] if card.ranker else ())])


def best_first(batch: Batch, candidates: Candidates, scores: Floats) -> Sequence[Scored]:
    """Return each request's best eligible candidates. Of equal scores, the lower item number comes first."""
    if candidates.rankings is not None:
        return candidates.rankings
    _, items, best, lengths = best_of(candidates.rows, candidates.items, scores, np.array(batch.ranking_lengths))
    return split_list(list(zip(batch.items.ids(items.tolist()), best.tolist(), strict=True)), lengths)


def _lift(reranker: Reranker, items: Ints, base_scores: Floats, scores: Floats) -> None:
    """Give one request's lifted items at least the mean correction of the network's best items, and their boost.

    A new item has had no chance to collect events, so its features would hold it down.
    """
    is_lifted = reranker.is_lifted.take(items, mode="clip")
    if not is_lifted.any():
        return
    trained = np.flatnonzero(reranker.is_peer.take(items, mode="clip") & np.isfinite(base_scores))
    peers = trained[np.argsort(-base_scores[trained], kind="stable")[:_PEERS]]
    floor = (scores[peers] - base_scores[peers]).mean() if len(peers) else -np.inf
    scores[is_lifted] = np.maximum(scores[is_lifted], base_scores[is_lifted] + floor) + reranker.lift_bonus
