"""Ranking metrics, for one right answer a case."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nownext_core.util.arrays import Floats, Ints

CUTOFFS = (5, 10, 50)
MISS = 2**62  # The rank of a target that cannot be recommended at all.


def target_ranks(rows: Iterable[Floats], targets: Ints) -> Ints:
    """Each target's place, from 1. It loses every tie, so that equal or NaN scores never look good."""
    return np.array(
        [
            len(scores) - np.count_nonzero(scores < scores[target]) if math.isfinite(scores[target]) else MISS
            for scores, target in zip(rows, targets, strict=True)
        ]
    )


def ndcg(ranks: Ints, cutoff: int) -> NDArray[np.float64]:
    return np.where(ranks <= cutoff, 1 / np.log2(ranks + 1), 0.0)


def summarise(ranks: Ints) -> dict[str, float]:
    cases = max(len(ranks), 1)
    return {
        **{f"hr@{cutoff}": int((ranks <= cutoff).sum()) / cases for cutoff in CUTOFFS},
        **{f"ndcg@{cutoff}": float(ndcg(ranks, cutoff).sum()) / cases for cutoff in CUTOFFS},
        "cases": len(ranks),
    }
