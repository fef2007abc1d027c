"""The network's scores for a batch, as the second stage asks for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.top_k import Ranking, best_numbers
from nownext_core.util.arrays import Floats, Ints

Cells = tuple[Ints, Ints]  # Rows, in rising order, and item numbers.
_GROUPS = 512


def cells_in(rankings: Sequence[Ranking]) -> Cells:
    items = np.array([number for ranking in rankings for number, _ in ranking], dtype=np.int64)
    return np.repeat(np.arange(len(rankings)), list(map(len, rankings))), items


class ScoreTable(ABC):
    """Has a row for each request, under that request's constraints."""

    highest: Floats  # Each row's best score, whatever its constraints.
    constraints: Sequence[Constraints]

    @abstractmethod
    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        """At least each row's n best eligible items, by score and bonus, or all of them, without the skipped ones."""

    @abstractmethod
    def of(self, rows: Ints, items: Ints) -> Floats:
        """Their scores without the bonus, or minus infinity if not eligible. The cells are sorted and distinct."""


class DenseScores(ScoreTable):
    """A ScoreTable over every item's score. It overwrites the array that it is given."""

    def __init__(self, scores: Floats, constraints: Sequence[Constraints]) -> None:
        self._scores, self.highest, self.constraints = scores, scores.max(axis=1), constraints
        for row, own in zip(scores, constraints, strict=True):
            own.mask(row)
        boosted = [(row, own.bonus) for row, own in enumerate(constraints) if own.bonus is not None]
        self._with_bonus = scores.copy() if boosted else scores
        for number, bonus in boosted:
            self._with_bonus[number] += bonus

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        if skipped is None:
            return self._best(n)
        kept = self._with_bonus[skipped]
        self._with_bonus[skipped] = -np.inf
        found = self._best(n)
        self._with_bonus[skipped] = kept
        return found

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores: Floats = self._scores.take(rows * self._scores.shape[1] + items)
        return scores

    def _best(self, n: Sequence[int]) -> Cells:
        scores, (batch, size) = self._with_bonus, self._scores.shape
        floors = np.full(batch, np.finfo(np.float32).min)
        by_groups = size >= 4 * _GROUPS
        if by_groups:
            # The n-th best of some groups' best scores is a floor for the n-th best of all, and far cheaper to find.
            best_of_groups = scores[:, : size - size % _GROUPS].reshape(batch, -1, _GROUPS).max(axis=1)
            best_of_groups.sort()
            np.maximum(floors, best_of_groups[np.arange(batch), -np.minimum(n, _GROUPS)], out=floors)
        for row, count in enumerate(n):
            if not by_groups or 4 * count > _GROUPS:
                floors[row] = scores[row, best_numbers(scores[row], count)].min(initial=np.inf)
        rows, items = np.divmod(np.flatnonzero(scores >= floors[:, None]), size)
        return rows, items
