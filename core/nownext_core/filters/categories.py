"""Category paths. An item in `Clothes > Hats` is also in `Clothes`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, filterfalse
from typing import Any

import numpy as np

from nownext_core.filters.columns import ListColumn
from nownext_core.util.arrays import Bools, Ints

_ROWS_AT_ONCE = 10_000


@lru_cache(maxsize=8192)
def with_parents(category: str) -> Sequence[str]:
    """Return the category, and the paths that lead to it, longest first."""
    if ">" not in category:
        return [category]
    names = filter(None, map(str.strip, category.split(">")))
    return list(dict.fromkeys([category, *reversed(list(accumulate(names, "{} > {}".format)))]))


class CategoryColumn(ListColumn):
    """Keeps each item's categories as they were given. A test for a category also finds those below it."""

    def __init__(self) -> None:
        super().__init__()
        self._below: dict[str, set[str]] = {}

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        for category in filterfalse(self._dictionary.codes.__contains__, chain.from_iterable(filter(None, values))):
            for parent in with_parents(category)[1:]:
                self._below.setdefault(parent, set()).add(category)
        return super().write(rows, values)

    def among(self, values: Sequence[Any], size: int) -> Bools:
        wanted = set(values)
        return super().among(list(wanted.union(*(self._below.get(value, ()) for value in wanted))), size)

    def counts(self, size: int) -> dict[Any, int]:
        """An item counts once for a path, however many of its categories are below it."""
        if not self._below:
            return super().counts(size)
        found: Counter[str] = Counter()
        for start in range(0, size, _ROWS_AT_ONCE):  # In parts, so that the other threads get their turns.
            lists = self.values(np.arange(start, min(start + _ROWS_AT_ONCE, size)))
            for categories, count in Counter(map(tuple, filter(None, lists))).items():
                found.update(dict.fromkeys(chain.from_iterable(map(with_parents, categories)), count))
        return found

    def has(self, text: str) -> bool:
        return any(map(super().has, (text, *self._below.get(text, ()))))

    def texts(self) -> Iterator[str]:
        """A path may come more than once."""
        return chain.from_iterable(map(with_parents, super().texts()))
