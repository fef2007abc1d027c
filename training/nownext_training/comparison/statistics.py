"""The paired difference between two encodings, with an interval that counts both users and seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nownext_core.util.arrays import Ints

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """The mean difference between two encodings, with its interval."""

    mean: float
    low: float | None  # None with one seed or one user, where there is no spread to judge by.
    high: float | None


def paired_difference(
    ours: NDArray[np.float64], control: NDArray[np.float64], users: Ints, comparisons: int = 1
) -> Difference:
    """Both are [seeds, cases]. The error rate is shared between the comparisons (Bonferroni).

    Users and seeds are crossed random effects. The variance of the mean is the part between users, whose cases
    go together, plus the part between seeds. Their interaction is in both, which errs on the wide side.
    """
    differences = ours - control
    mean = float(differences.mean()) if differences.size else 0.0
    _, owners = np.unique(users, return_inverse=True)
    seeds, user_count = len(differences), len(np.bincount(owners))
    if seeds < 2 or user_count < 2:
        return Difference(mean, None, None)
    residuals = np.bincount(owners, differences.mean(axis=0) - mean)
    between_users = float((residuals**2).sum()) * user_count / (user_count - 1) / len(users) ** 2
    between_seeds = float(differences.mean(axis=1).var(ddof=1)) / seeds
    # Each part takes its own t quantile (Banerjee): with a few seeds, pooled degrees of freedom cover too seldom.
    level = 1 - (1 - CONFIDENCE) / 2 / comparisons
    for_users, for_seeds = stats.t.ppf(level, [user_count - 1, seeds - 1]).tolist()
    half = (for_users**2 * between_users + for_seeds**2 * between_seeds) ** 0.5
    return Difference(mean, mean - half, mean + half)
