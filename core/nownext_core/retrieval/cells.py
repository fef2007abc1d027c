"""The best cells of a table of scores, which has a row for each request and a column for each item."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, inlined

_ITEMS_IN_A_GROUP = 16
_GROUPS_FOR_A_PLACE = 8
_MOST_HALVINGS = 40
_LOWEST = np.finfo(np.float32).min
_NO_KEY = -(2**63)
_LAST_ITEM = 2**32 - 1
_SIGN = -(2**31)

# Each row's best cells, best first: their rows, items and scores, and how many each row has.
Best = tuple[Ints, Ints, Floats, Ints]


class Rounding(NamedTuple):
    """For a table whose scores are only near the exact ones."""

    errors: Floats  # For each row, the most by which a score is off.
    exact: Callable[[Ints, Ints], Floats]  # Of some rows, which rise, and items.


def best_cells(scores: Floats, counts: Ints, rounding: Rounding | None = None) -> Best:
    """Return so many of each row's best finite scores. With `rounding`, the result is that of the exact scores."""
    errors = rounding.errors if rounding else np.zeros(len(counts), dtype=np.float32)
    rows, items, found = _contenders(scores, counts, errors)
    return best_of(rows, items, rounding.exact(rows, items) if rounding else found, counts)


@compiled
def best_of(rows: Ints, items: Ints, scores: Floats, counts: Ints) -> Best:
    """Return the best of some cells, whose rows rise. Of equal scores, the lower item number comes first."""
    bits = scores.view(np.int32)
    keys = np.empty(len(rows), dtype=np.int64)  # Each row has a heap here, which ends as its sorted list.
    best_rows = np.empty(len(rows), dtype=np.int64)
    lengths = np.empty(len(counts), dtype=np.int64)
    size = 0
    end = 0
    for row, count in enumerate(counts):
        start = end
        finite = 0
        while end < len(rows) and rows[end] == row:
            finite += scores[end] > -np.inf
            end += 1
        length = lengths[row] = min(count, finite)
        for place in range(size, size + length):
            keys[place] = _NO_KEY
            best_rows[place] = row
        for cell in range(start, end if length else start):
            in_order = bits[cell] if bits[cell] >= 0 else _SIGN - bits[cell]  # It sorts as the score does.
            key = (np.int64(in_order) << 32) + _LAST_ITEM - items[cell]
            if key > keys[size] and scores[cell] > -np.inf:
                _replace_least(keys, size, length, key)
        for last in range(length - 1, 0, -1):
            least = keys[size]
            _replace_least(keys, size, last, keys[size + last])
            keys[size + last] = least
        size += length
    best_bits = np.empty(size, dtype=np.int32)
    for place in range(size):
        in_order = keys[place] >> 32
        best_bits[place] = in_order if in_order >= 0 else _SIGN - in_order
        keys[place] = _LAST_ITEM - (keys[place] & _LAST_ITEM)
    return best_rows[:size], keys[:size], best_bits.view(np.float32), lengths


@inlined
def _replace_least(keys: Ints, first: int, length: int, key: int) -> None:
    """Put a key in the place of the least one, in the heap keys[first : first + length]."""
    at = 0
    child = 1
    while child < length:
        child += (child + 1 < length) & (keys[first + min(child + 1, length - 1)] < keys[first + child])
        if keys[first + child] >= key:
            break
        keys[first + at] = keys[first + child]
        at = child
        child = 2 * at + 1
    keys[first + at] = key


@compiled
def _contenders(scores: Floats, counts: Ints, errors: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the rows, items and scores of all cells that may be among the best, and of a few more.

    An item's group is its number modulo the number of groups. The n-th best of the groups' best scores is a floor for
    the n-th best of all. So most scores are read only once, and many at a time.
    """
    requests, size = scores.shape
    groups = size // _ITEMS_IN_A_GROUP + 1
    for count in counts:
        groups = max(groups, min(_GROUPS_FOR_A_PLACE * count, size))
    highest = np.empty((requests, groups), dtype=np.float32)
    floors = np.empty(requests, dtype=np.float32)
    room = 1
    for row in range(requests):
        highest[row] = -np.inf
        for start in range(0, size, groups):
            _raise(highest[row], scores[row, start : start + groups])
        floors[row] = max(floor_of_best(highest[row], counts[row]) - 2 * errors[row], _LOWEST)
        room += _count_from(highest[row], floors[row]) * (size // groups + 1)
    rows = np.empty(room, dtype=np.int64)
    items = np.empty(room, dtype=np.int64)
    found = np.empty(room, dtype=np.float32)
    end = 0
    for row, floor in enumerate(floors):
        start = end
        for group in range(groups):
            if highest[row, group] >= floor:
                for item in range(group, size, groups):
                    items[end] = item
                    end += scores[row, item] >= floor
        for cell in range(start, end):
            rows[cell] = row
            found[cell] = scores[row, items[cell]]
    return rows[:end], items[:end], found[:end]


@inlined
def _raise(highest: Floats, scores: Floats) -> None:
    for place in range(len(scores)):
        highest[place] = scores[place] if scores[place] > highest[place] else highest[place]


@inlined
def _count_from(values: Floats, floor: np.float32) -> int:
    count = np.int32(0)
    for place in range(len(values)):
        count = np.int32(count + (values[place] >= floor))
    return int(count)


@inlined
def floor_of_best(values: Floats, count: int) -> np.float32:
    """Return a value that `count` of them reach, and not many more. Counting is far quicker than sorting."""
    low = _LOWEST
    if _count_from(values, low) <= count:
        return low
    # First widen, until the floor is between the two. Then halve.
    low = high = np.float32(0)
    step = np.float32(4)
    while _count_from(values, low) < count:
        high = low
        low = max(low - step, _LOWEST)
        step *= np.float32(4)
    while high < np.inf and _count_from(values, high) >= count:
        low = high
        high += step
        step *= np.float32(4)
    for _ in range(_MOST_HALVINGS):
        middle = np.float32(low / 2 + high / 2)
        reached = _count_from(values, middle)
        if reached < count:
            high = middle
        else:
            low = middle
            if reached <= count + count // 8:
                break
    return low
