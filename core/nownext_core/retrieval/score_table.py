"""The network's scores for a batch, as the second stage asks for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from nownext_core.retrieval.constraints import Constraints, mask_rows
from nownext_core.retrieval.top_k import Ranking, best_cells
from nownext_core.util.arrays import Floats, Ints

Cells = tuple[Ints, Ints]  # Rows, in rising order, and item numbers.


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
        mask_rows(scores, constraints)
        boosted = [(row, own.bonus) for row, own in enumerate(constraints) if own.bonus is not None]
        self._with_bonus = scores.copy() if boosted else scores
        for number, bonus in boosted:
            self._with_bonus[number] += bonus

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        if skipped is None:
            return best_cells(self._with_bonus, n)
        kept = self._with_bonus[skipped]
        self._with_bonus[skipped] = -np.inf
        found = best_cells(self._with_bonus, n)
        self._with_bonus[skipped] = kept
        return found

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores: Floats = self._scores.take(rows * self._scores.shape[1] + items)
        return scores
