"""Finding the items that meet a condition."""

from contextlib import suppress

import numpy as np
from cachetools import LRUCache

from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.columns import NumberColumn
from nownext_core.filters.conditions import COMPARISONS, Condition, Leaf
from nownext_core.util.arrays import Bools

_CACHE_BYTES, _BYTES_OF_A_KEY = 2**25, 2**14
_MOST_VALUES_IN_A_KEY = 50


class Matcher:
    """Works out masks for one catalogue. It keeps those of single tests until their attribute changes."""

    def __init__(self, catalogue: ColumnCatalogue) -> None:
        self._catalogue = catalogue
        self._kept: LRUCache[object, Bools] = LRUCache(_CACHE_BYTES, lambda mask: len(mask) + _BYTES_OF_A_KEY)

    def matches(self, condition: Condition) -> Bools:
        """Hold the catalogue's lock, and do not change the result."""
        if isinstance(condition, bool):
            return np.full(len(self._catalogue), condition)
        if isinstance(condition, Leaf):
            return self._remembered(condition)
        mask = np.full(len(self._catalogue), condition.needs_all)
        for part in condition.parts:
            (np.logical_and if condition.needs_all else np.logical_or)(mask, self.matches(part), out=mask)
        return mask

    def _remembered(self, leaf: Leaf) -> Bools:
        column = self._catalogue.columns.get(leaf.name)
        if column is None or leaf.kind in ("set", "versus") or len(leaf.argument) > _MOST_VALUES_IN_A_KEY:
            return self._test(leaf)
        key = leaf, column.revision, len(self._catalogue)
        if (mask := self._kept.get(key)) is None:
            mask = self._test(leaf)
            with suppress(ValueError):  # It is larger than the cache.
                self._kept[key] = mask
        return mask

    def _test(self, leaf: Leaf) -> Bools:
        catalogue, size = self._catalogue, len(self._catalogue)
        if leaf.kind == "set":
            return ~catalogue.members(leaf.name) if leaf.negated else catalogue.members(leaf.name)
        if (column := catalogue.columns.get(leaf.name)) is None:
            return np.full(size, leaf.kind == "present" and leaf.negated)
        if leaf.kind == "present":
            return ~column.present(size) if leaf.negated else column.present(size)
        if leaf.kind == "among":
            mask = column.among(leaf.argument, size)
            return column.present(size) & ~mask if leaf.negated else mask
        sign, other = leaf.argument
        if leaf.kind == "ordered":
            return column.ordered(sign, other, size)
        other = catalogue.columns[other]
        assert isinstance(column, NumberColumn) and isinstance(other, NumberColumn)
        compared: Bools = COMPARISONS[sign](column.numbers[:size], other.numbers[:size])
        return compared
