"""From every item's score to a list: leave out what is not eligible, then take the best."""

import numpy as np

from nownext_core.ranking.constraints import Constraints
from nownext_core.util.arrays import Floats, Ints

Ranking = list[tuple[int, float]]  # (item number, score), best first


def top_k(scores: Floats, k: int, constraints: Constraints) -> Ranking:
    """Overwrites the scores. Of equal scores, the lower item number comes first."""
    constraints.mask(scores)
    if constraints.bonus is not None:
        scores += constraints.bonus
    best = best_numbers(scores, k)
    return list(zip(best.tolist(), scores[best].tolist(), strict=True))


def best_numbers(scores: Floats, k: int) -> Ints:
    # The k-th best of some groups' best scores is a floor for the k-th best of all, and far cheaper to find.
    groups = 16 * k
    floor = -np.inf
    if len(scores) >= 4 * groups:
        best_of_groups = scores[: len(scores) - len(scores) % groups].reshape(-1, groups).max(axis=0)
        best_of_groups.sort()
        floor = best_of_groups[-k]
    elif len(scores) >= 16 + 4 * k:
        floor = np.partition(scores, -k)[-k]
    contenders = np.flatnonzero(scores >= floor if floor > -np.inf else scores > floor)
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]
