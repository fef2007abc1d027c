"""The network's scores for a batch, as the second stage asks for them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from nownext_core.retrieval.cells import Rounding, best_cells
from nownext_core.retrieval.constraints import Constraints, mask_rows
from nownext_core.retrieval.top_k import Ranking, add_bonus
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
        """Each row's n best eligible items, by score and bonus, or all of them, without the skipped ones."""

    @abstractmethod
    def of(self, rows: Ints, items: Ints) -> Floats:
        """Their scores without the bonus, or minus infinity if not eligible. The cells are sorted and distinct."""


class DenseScores(ScoreTable):
    """A ScoreTable over every item's score. It overwrites the array that it is given."""

    def __init__(self, scores: Floats, constraints: Sequence[Constraints], rounding: Rounding | None = None) -> None:
        self.constraints = constraints
        self.highest = _highest(scores, rounding)
        self._scores = scores
        self._rounding = rounding
        mask_rows(scores, constraints)
        self._with_bonus = scores.copy() if any(own.bonus is not None for own in constraints) else scores
        self._rounding_with_bonus = add_bonus(self._with_bonus, constraints, rounding)

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        if skipped is None:
            return best_cells(self._with_bonus, np.array(n), self._rounding_with_bonus)[:2]
        kept = self._with_bonus[skipped]
        self._with_bonus[skipped] = -np.inf
        found = self.best(n)
        self._with_bonus[skipped] = kept
        return found

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores: Floats = self._scores[rows, items]
        if self._rounding:
            np.putmask(scores, scores > -np.inf, self._rounding.exact(rows, items))
        return scores


def _highest(scores: Floats, rounding: Rounding | None) -> Floats:
    if rounding is None:
        return np.asarray(scores.max(axis=1))
    rows, _, found, _ = best_cells(scores, np.ones(len(scores), dtype=np.int64), rounding)
    highest = np.full(len(scores), np.nan, dtype=np.float32)
    highest[rows] = found
    return highest
