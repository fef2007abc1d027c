"""Numbering items, and turning a request's rules into constraints on them."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.data.events import is_placeholder
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Effect, Selection
from nownext_core.retrieval.constraints import Constraints
from nownext_core.util.arrays import Ints

_NO_EFFECT = Effect(None, None)


class ItemTable:
    """A fixed list of items."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self.numbers = {item_id.encode(): number for number, item_id in enumerate(ids)}  # Histories hold bytes.
        self._placeholders = [number for number, item_id in enumerate(ids) if is_placeholder(item_id)]
        self._effects: WeakKeyDictionary[Selection, Effect] = WeakKeyDictionary()
        self._rows: tuple[ColumnCatalogue, int, Ints] | None = None

    def find(self, item_ids: Iterable[bytes]) -> list[int]:
        """The numbers of those that are in this table."""
        return [number for number in map(self.numbers.get, item_ids) if number is not None]

    def constraints(self, selection: Selection, options: RecommendOptions, seen: list[int]) -> Constraints:
        """`seen` are the user's own items that are to be left out."""
        blocked, bonus = self._effect(selection)
        seen = seen + self._placeholders
        return Constraints(
            blocked,
            seen + self.find(map(str.encode, options.exclude)) if options.exclude else seen,
            None if options.candidates is None else self.find(map(str.encode, options.candidates)),
            bonus,
        )

    def _effect(self, selection: Selection) -> Effect:
        if not (selection.has_effect and self.ids):
            return _NO_EFFECT
        if (effect := self._effects.get(selection)) is None:
            effect = self._effects[selection] = selection.of_items(self.ids, self._rows_in(selection))
        return effect

    def _rows_in(self, selection: Selection) -> Ints:
        catalogue, found = selection.catalogue, self._rows
        if found is None or found[0] is not catalogue or found[1] < selection.size:
            rows = np.array([-1 if row is None else row for row in map(catalogue.row, map(str.encode, self.ids))])
            found = self._rows = catalogue, selection.size, rows
        return found[2]


class KnownItems(ItemTable):
    """A model's own items, which are the first rows of its catalogue."""

    def _effect(self, selection: Selection) -> Effect:
        return selection.of_known
