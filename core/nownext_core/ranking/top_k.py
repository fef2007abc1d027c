"""From scores to a list: leave out what is not eligible, then take the top k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nownext_core.util.arrays import Bools, Floats, Ints

Ranking = list[tuple[int, float]]  # (item number, score), best first


@dataclass(slots=True)
class Eligibility:
    blocked: Bools | None = None  # One for each item.
    excluded: Sequence[int] = ()
    candidates: Sequence[int] | None = None
    rejects: Callable[[int], bool] | None = None  # Too costly for every item, so top_k asks it of the best only.

    def among(self, numbers: Ints) -> Ints:
        if self.candidates is not None:
            numbers = numbers[np.isin(numbers, self.candidates)]
        if self.blocked is not None:
            numbers = numbers[~self.blocked[numbers]]
        return numbers[np.isin(numbers, self.excluded, invert=True)] if self.excluded else numbers

    def apply(self, scores: Floats) -> None:
        if self.candidates is not None:
            kept = scores[self.candidates]
            scores[:] = -np.inf
            scores[self.candidates] = kept
        if self.blocked is not None:
            scores[self.blocked] = -np.inf
        if self.excluded:
            scores[self.excluded] = -np.inf


def top_k(scores: Floats, k: int, eligibility: Eligibility) -> Ranking:
    """Overwrites the scores. Of equal scores, the lower item number comes first."""
    eligibility.apply(scores)
    if eligibility.rejects is None:
        return _best(scores, k)
    kept: Ranking = []
    wanted = 4 * k
    while ranking := _best(scores, wanted):
        for number, score in ranking:
            scores[number] = -np.inf
            if not eligibility.rejects(number):
                kept.append((number, score))
                if len(kept) == k:
                    return kept
        wanted *= 4
    return kept


def _best(scores: Floats, k: int) -> Ranking:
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
