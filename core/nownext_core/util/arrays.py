"""Array types, and index arithmetic on rows of unequal length."""

from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Value = TypeVar("Value")
ITEM_BITS = 28


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """For every member of the given ranges: which range it is in, and its value.

    starts [10, 20] with lengths [2, 1] give ([0, 0, 1], [10, 11, 20]).
    """
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners]


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of small numbers that are not negative. It is several times quicker than NumPy's."""
    bits = len(keys).bit_length()
    order: Ints = np.sort((keys << bits) + np.arange(len(keys))) & ((1 << bits) - 1)
    return order


def split_list(values: list[Value], lengths: Ints) -> list[list[Value]]:
    """Cut a list into parts of these lengths."""
    return [values[start:end] for start, end in pairwise([0, *accumulate(lengths.tolist())])]


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """np.unique with return_inverse, for the keys that stable_order takes."""
    order, places = stable_order(keys), np.empty(len(keys), dtype=np.int64)
    ordered = keys[order]
    is_first = starts_run(ordered)
    places[order] = is_first.cumsum() - 1
    return ordered[is_first], places


def starts_run(*columns: Ints) -> Bools:
    """Which rows differ from the row before, in any column."""
    starts = np.zeros(len(columns[0]), dtype=bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def places_in_runs(starts: Bools) -> Ints:
    """Each row's distance from the start of its run."""
    positions = np.arange(len(starts))
    places: Ints = positions - np.maximum.accumulate(np.where(starts, positions, 0))
    return places


def pair_keys(rows: Ints, items: Ints) -> Ints:
    """Return one number for each (row, item), which sorts as the pair does."""
    return (rows << ITEM_BITS) + items


def split_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the rows and the items that pair_keys has joined."""
    return keys >> ITEM_BITS, keys & ((1 << ITEM_BITS) - 1)
