"""Which items a list may hold."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import ITEM_BITS, Bools, Floats, Ints, pair_keys

_MOST_PAIRS_TO_COMPARE = 4096  # Up to here, comparing every pair is quicker than np.isin.


class Constraints(NamedTuple):
    """One request's filters and boosts, in item numbers. They are plain data, so that any device can apply them."""

    blocked: Bools | None = None  # One for each item.
    excluded: Sequence[int] = ()
    candidates: Sequence[int] | None = None  # If given, no other item is eligible.
    bonus: Floats | None = None  # For each item, what its boosts add to its score.

    def without(self, numbers: Iterable[int]) -> "Constraints":
        return self._replace(excluded=[*self.excluded, *numbers])

    def among(self, numbers: Ints) -> Ints:
        """The eligible ones of these items, in the same order."""
        return numbers[self.allows(numbers)] if self.restricts() else numbers

    def allows(self, numbers: Ints) -> Bools:
        allowed = ~_is_in(numbers, self.excluded)
        if self.candidates is not None:
            allowed &= _is_in(numbers, self.candidates)
        return allowed if self.blocked is None else allowed & ~self.blocked[numbers]

    def restricts(self) -> bool:
        return self.blocked is not None or self.candidates is not None or bool(self.excluded)

    def mask(self, scores: Floats) -> None:
        """Set the score of every item that is not eligible to minus infinity."""
        if self.candidates is not None:
            kept = scores[self.candidates]
            scores[:] = -np.inf
            scores[self.candidates] = kept
        if self.blocked is not None:
            ceilings = np.subtract(0.5, self.blocked, dtype=np.float32)  # Far quicker than scores[blocked] = -inf.
            ceilings *= np.inf
            np.minimum(scores, ceilings, out=scores)
        if self.excluded:
            scores[self.excluded] = -np.inf

    def open_share(self) -> float:
        """The share of all items that are not blocked."""
        return 1.0 if self.blocked is None else 1 - int(np.count_nonzero(self.blocked)) / len(self.blocked)


def mask_rows(scores: Floats, constraints: Sequence[Constraints]) -> None:
    """`mask` for each row. Most rows only exclude some items, and those share one step."""
    size, cells = scores.shape[1], list[int]()
    for row, own in enumerate(constraints):
        if own.blocked is None and own.candidates is None:
            cells += [row * size + item for item in own.excluded]
        else:
            own.mask(scores[row])
    scores.put(cells, -np.inf)


def allowed_cells(constraints: Sequence[Constraints], rows: Ints, items: Ints) -> Bools:
    """`allows` for cells, which are sorted and distinct. All rows exclude their items in one step."""
    allowed = np.ones(len(items), dtype=bool)
    excluded = [(row << ITEM_BITS) + item for row, own in enumerate(constraints) for item in own.excluded]
    if excluded and len(items):
        keys = pair_keys(rows, items)
        places = keys.searchsorted(excluded)
        allowed[places[keys.take(places, mode="clip") == excluded]] = False
    for own, cells in _by_row(constraints, rows):
        if own.candidates is not None:
            allowed[cells] &= _is_in(items[cells], own.candidates)
        if own.blocked is not None:
            allowed[cells] &= ~own.blocked[items[cells]]
    return allowed


def add_bonus_to_cells(constraints: Sequence[Constraints], rows: Ints, items: Ints, scores: Floats) -> None:
    """The rows must rise."""
    for own, cells in _by_row(constraints, rows):
        if own.bonus is not None:
            scores[cells] += own.bonus[items[cells]]


def _by_row(constraints: Sequence[Constraints], rows: Ints) -> Iterator[tuple[Constraints, slice]]:
    edges = rows.searchsorted(np.arange(len(constraints) + 1)).tolist()
    return zip(constraints, map(slice, edges, edges[1:]), strict=True)


def _is_in(numbers: Ints, members: Sequence[int]) -> Bools:
    if len(numbers) * len(members) > _MOST_PAIRS_TO_COMPARE:
        return np.isin(numbers, members)
    found: Bools = (numbers[:, None] == np.array(members, dtype=np.int64)).any(axis=1)
    return found
