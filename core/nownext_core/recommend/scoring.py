"""Stage 4, score: turn each candidate's features into a score, and put the candidates in order."""

from itertools import accumulate, pairwise

import numpy as np

from nownext_core.model.reranker import Reranker
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.items import Scored
from nownext_core.recommend.plan import Strategy
from nownext_core.util.arrays import Floats, Ints

_PEERS = 10
_BEHIND_THE_HISTORY = 20.0  # It is the same for every candidate, so that a filter changes no score.


def score(batch: Batch, candidates: Candidates, features: Features) -> Floats:
    """Return each candidate's base score, plus the second stage's correction and the bonus of boosts."""
    if not features:
        return candidates.base_scores
    reranker = batch.reranker
    corrections = reranker.corrections(np.concatenate(list(features.values())), candidates.is_own)
    if reranker.has_lifted_items:
        for start, end in pairwise(candidates.edges):
            _lift(reranker, candidates.items[start:end], candidates.base_scores[start:end], corrections[start:end])
    if batch.strategy is Strategy.SECOND_STAGE_WITHOUT_NETWORK and batch.has_habits:
        # The layers cannot weigh bestsellers against unknown items, if their log had few. Bestsellers come last.
        is_filler = ~candidates.is_own
        if batch.links:
            _, linked = candidates.locate(batch.links.keys)
            is_filler[linked] = False
        corrections[is_filler] -= _BEHIND_THE_HISTORY
    scores = candidates.base_scores + corrections
    return scores if candidates.bonus is None else scores + candidates.bonus


def best_first(batch: Batch, candidates: Candidates, scores: Floats) -> list[Scored]:
    """Return each request's best eligible candidates. Of equal scores, the lower item number comes first."""
    if candidates.rankings is not None:
        return candidates.rankings
    falling = -scores
    eligible = np.bincount(candidates.rows[np.isfinite(scores)], minlength=len(batch))
    lengths = np.minimum(batch.ranking_lengths, eligible).tolist()
    bounds = zip(candidates.edges, candidates.edges[1:], lengths, strict=False)
    order = np.concatenate([falling[start:end].argsort(kind="stable")[:n] + start for start, end, n in bounds])
    pairs = list(zip(batch.items.ids(candidates.items[order].tolist()), scores[order].tolist(), strict=True))
    return [pairs[start:end] for start, end in pairwise([0, *accumulate(lengths)])]


def _lift(reranker: Reranker, items: Ints, base_scores: Floats, corrections: Floats) -> None:
    """Give one request's lifted items at least the mean correction of the network's best items, and their boost.

    A new item has had no chance to collect events, so its features would hold it down.
    """
    is_lifted = reranker.is_lifted.take(items, mode="clip")
    if not is_lifted.any():
        return
    trained = np.flatnonzero(reranker.is_peer.take(items, mode="clip") & np.isfinite(base_scores))
    peers = trained[np.argsort(-base_scores[trained], kind="stable")[:_PEERS]]
    floor = corrections[peers].mean() if len(peers) else -np.inf
    corrections[is_lifted] = np.maximum(corrections[is_lifted], floor) + reranker.lift_bonus
