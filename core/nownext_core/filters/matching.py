"""Finding the items that meet a condition."""

from contextlib import suppress

import numpy as np
from cachetools import LRUCache

from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.columns import Column, NumberColumn
from nownext_core.filters.conditions import COMPARISONS, Condition, Leaf
from nownext_core.util.arrays import Bools

_CACHE_BYTES, _BYTES_OF_A_KEY = 2**25, 2**14
_MOST_VALUES_IN_A_KEY = 50


class Matcher:
    """Works out masks for one catalogue. It keeps those of single tests until their attribute changes.

    It holds the catalogue's lock only for moments, so a long filter in a thread keeps no other request waiting.
    """

    def __init__(self, catalogue: ColumnCatalogue) -> None:
        self._catalogue = catalogue
        self._kept: LRUCache[object, Bools] = LRUCache(_CACHE_BYTES, lambda mask: len(mask) + _BYTES_OF_A_KEY)

    def matches(self, condition: Condition, size: int) -> Bools:
        """Return a mask of the first `size` rows. Do not change it."""
        if isinstance(condition, bool):
            return np.full(size, condition)
        if isinstance(condition, Leaf):
            return self._of_leaf(condition, size)
        mask = np.full(size, condition.needs_all)
        for part in condition.parts:
            (np.logical_and if condition.needs_all else np.logical_or)(mask, self.matches(part, size), out=mask)
        return mask

    def _of_leaf(self, leaf: Leaf, size: int) -> Bools:
        catalogue = self._catalogue
        if leaf.kind == "set":
            members = catalogue.members(leaf.name)[:size]
            return ~members if leaf.negated else members
        if leaf.name not in catalogue.columns:
            return np.full(size, leaf.kind == "present" and leaf.negated)
        is_kept = leaf.kind != "versus" and len(leaf.argument) <= _MOST_VALUES_IN_A_KEY
        with catalogue.lock:
            column = catalogue.columns[leaf.name]
            key = leaf, column.revision, size
            if is_kept and (mask := self._kept.get(key)) is not None:
                return mask
        mask = catalogue.read(column, lambda: self._test(leaf, column, size))
        if is_kept:
            with catalogue.lock, suppress(ValueError):  # It is larger than the cache.
                self._kept[key] = mask
        return mask

    def _test(self, leaf: Leaf, column: Column, size: int) -> Bools:
        if leaf.kind == "present":
            return ~column.present(size) if leaf.negated else column.present(size)
        if leaf.kind == "among":
            mask = column.among(leaf.argument, size)
            return column.present(size) & ~mask if leaf.negated else mask
        sign, other = leaf.argument
        if leaf.kind == "ordered":
            return column.ordered(sign, other, size)
        other = self._catalogue.columns[other]
        assert isinstance(column, NumberColumn) and isinstance(other, NumberColumn)
        compared: Bools = COMPARISONS[sign](column.numbers[:size], other.numbers[:size])
        return compared
