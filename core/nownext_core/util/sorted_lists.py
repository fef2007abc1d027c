"""Many growing lists of (key, value) pairs in one array, for compiled loops to read."""

from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Ints, starts_run
from nownext_core.util.compiled import compiled, compiled_without_gil, inlined

START, END, LIMIT = range(3)
KEY, VALUE = range(2)


class Lists(NamedTuple):
    """List n is rows[spans[n, START] : spans[n, END]]. It is sorted by key, and equal keys are in order of arrival."""

    spans: Ints  # [lists, 3]. A list can grow up to its LIMIT.
    rows: Ints  # [pairs, 2]


class SortedLists:
    """Changes lists in place. One thread may write, while others read `lists` in compiled loops."""

    def __init__(self) -> None:
        self.lists = Lists(np.zeros((1, 3), dtype=np.int64), np.zeros((1, 2), dtype=np.int64))
        self._used = 0

    def lengths(self) -> Ints:
        spans = self.lists.spans
        lengths: Ints = spans[:, END] - spans[:, START]
        return lengths

    def extend_to(self, count: int) -> None:
        """Make sure that there are so many lists."""
        if count > len(self.lists.spans):
            # The rows are copied too. A reader with the earlier spans would not see that a list has moved.
            self._pack(self._sizes(), count + count // 4)

    def insert(self, numbers: Ints, keys: Ints, values: Ints) -> None:
        """Put each pair into the list of that number."""
        if not len(numbers):
            return
        touched, edges, pairs = _grouped(numbers, keys, values)
        self.extend_to(touched[-1] + 1)
        self.reserve(touched, np.diff(edges))
        _merge(self.lists, touched, edges, pairs)

    def remove(self, numbers: Ints, keys: Ints, values: Ints) -> None:
        """Take each pair out of its list once, if it is there."""
        if len(numbers):
            self.extend_to(numbers.max() + 1)
            _remove(self.lists, *_grouped(numbers, keys, values))

    def clear(self, numbers: Ints) -> None:
        spans, rows = self.lists
        for start, end, _ in spans[numbers].tolist():
            rows[start:end] = 0
        spans[numbers, END] = spans[numbers, START]

    def reserve(self, numbers: Ints, counts: Ints) -> None:
        """Move the lists that have no room for so many more pairs to the end of the array."""
        spans, rows = self.lists
        is_full = spans[numbers, END] + counts > spans[numbers, LIMIT]
        numbers = numbers[is_full]
        lengths = spans[numbers, END] - spans[numbers, START]
        sizes = np.maximum(lengths + counts[is_full], lengths + lengths // 2)
        needed = self._used + int(sizes.sum())
        if needed <= len(rows):
            _move(self.lists, numbers, sizes, self._used)
            self._used = needed
        else:
            all_sizes = self._sizes()
            all_sizes[numbers] = sizes
            self._pack(all_sizes, len(spans))

    def _sizes(self) -> Ints:
        spans = self.lists.spans
        sizes: Ints = spans[:, LIMIT] - spans[:, START]
        return sizes

    def _pack(self, sizes: Ints, count: int) -> None:
        """Copy every list to new arrays for `count` lists, with these sizes and without the holes that moves left."""
        self._used = int(sizes.sum())
        # Memory that is never written to costs nothing, so the spare half is free until it is needed.
        rows = np.zeros((1 + self._used + self._used // 2, 2), dtype=np.int64)
        packed = Lists(np.zeros((count, 3), dtype=np.int64), rows)
        _copy(self.lists, sizes, packed)
        self.lists = packed


@inlined
def first_from(rows: Ints, start: int, end: int, key: int) -> int:
    """Return the first place from `start` up to `end` whose key is at least this one, or else `end`."""
    if start == end or rows[end - 1, KEY] < key:
        return end
    while start < end:
        middle = (start + end) // 2
        if rows[middle, KEY] < key:
            start = middle + 1
        else:
            end = middle
    return start


def _grouped(numbers: Ints, keys: Ints, values: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the distinct lists, where each one's pairs begin, and the pairs in that order."""
    order = np.lexsort((keys, numbers))
    firsts = np.flatnonzero(starts_run(numbers[order]))
    return numbers[order[firsts]], np.append(firsts, len(order)), np.stack([keys[order], values[order]], axis=1)


@compiled
def _move(lists: Lists, numbers: Ints, sizes: Ints, free: int) -> None:
    spans, rows = lists
    for place, number in enumerate(numbers):
        start = spans[number, START]
        length = spans[number, END] - start
        for offset in range(length):
            for column in range(2):
                rows[free + offset, column] = rows[start + offset, column]
                rows[start + offset, column] = 0  # An erasure would miss this copy.
        spans[number, START] = free
        spans[number, END] = free + length
        free += sizes[place]
        spans[number, LIMIT] = free


@compiled_without_gil
def _copy(lists: Lists, sizes: Ints, to: Lists) -> None:
    spans, rows = lists
    free = 0
    for number, size in enumerate(sizes):
        start = spans[number, START]
        length = spans[number, END] - start
        for offset in range(length):
            for column in range(2):
                to.rows[free + offset, column] = rows[start + offset, column]
        to.spans[number, START] = free
        to.spans[number, END] = free + length
        free += size
        to.spans[number, LIMIT] = free


@compiled
def _merge(lists: Lists, numbers: Ints, edges: Ints, pairs: Ints) -> None:
    """Merge from the back, so that pairs with the highest keys move nothing."""
    spans, rows = lists
    for place, number in enumerate(numbers):
        old = spans[number, END] - 1
        spans[number, END] += edges[place + 1] - edges[place]
        to = spans[number, END] - 1
        for new in range(edges[place + 1] - 1, edges[place] - 1, -1):
            while old >= spans[number, START] and rows[old, KEY] > pairs[new, KEY]:
                rows[to, KEY] = rows[old, KEY]
                rows[to, VALUE] = rows[old, VALUE]
                old -= 1
                to -= 1
            rows[to, KEY] = pairs[new, KEY]
            rows[to, VALUE] = pairs[new, VALUE]
            to -= 1


@compiled
def _remove(lists: Lists, numbers: Ints, edges: Ints, pairs: Ints) -> None:
    """Values are never negative, so -1 marks a pair until the gaps are closed."""
    spans, rows = lists
    for place, number in enumerate(numbers):
        end = spans[number, END]
        first = first_from(rows, spans[number, START], end, pairs[edges[place], KEY])
        for gone in range(edges[place], edges[place + 1]):
            for at in range(first_from(rows, first, end, pairs[gone, KEY]), end):
                if rows[at, KEY] > pairs[gone, KEY]:
                    break
                if rows[at, VALUE] == pairs[gone, VALUE]:
                    rows[at, VALUE] = -1
                    break
        to = first
        for at in range(first, end):
            if rows[at, VALUE] >= 0:
                rows[to, KEY] = rows[at, KEY]
                rows[to, VALUE] = rows[at, VALUE]
                to += 1
        for at in range(to, end):
            rows[at, KEY] = 0
            rows[at, VALUE] = 0
        spans[number, END] = to
