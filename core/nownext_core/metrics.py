"""Ranking metrics, for one right answer a case."""

import numpy as np
from numpy.typing import NDArray

from nownext_core.arrays import Floats, Ints

CUTOFFS = (5, 10, 50)
MISS = 2**62  # The rank of a target that cannot be recommended at all.


def target_ranks(scores: Floats, targets: Ints) -> Ints:
    """Each target's place, from 1. It loses every tie, so that equal or NaN scores never look good."""
    target_scores = scores[np.arange(len(targets)), targets]
    behind = np.array([np.count_nonzero(row < score) for row, score in zip(scores, target_scores, strict=True)])
    return np.where(np.isfinite(target_scores), scores.shape[1] - behind, MISS)


def ndcg(ranks: Ints, cutoff: int) -> NDArray[np.float64]:
    return np.where(ranks <= cutoff, 1 / np.log2(ranks + 1), 0.0)


def summarise(ranks: Ints) -> dict[str, float]:
    cases = max(len(ranks), 1)
    return {
        **{f"hr@{cutoff}": int((ranks <= cutoff).sum()) / cases for cutoff in CUTOFFS},
        **{f"ndcg@{cutoff}": float(ndcg(ranks, cutoff).sum()) / cases for cutoff in CUTOFFS},
        "cases": len(ranks),
    }
