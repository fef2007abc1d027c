"""One numbering of all items: the model's own, then those in the live counts, then any that a batch brings."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nownext_core.data.events import is_placeholder
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Effect, Selection
from nownext_core.retrieval.top_k import Ranking
from nownext_core.util.arrays import Bools, Ints

Scored = list[tuple[str, float]]  # (item id, score), best first
_NO_EFFECT = Effect(blocked=None, bonus=None)


class ItemTable:
    """A fixed list of items, numbered from 0."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self.numbers = {item_id.encode(): number for number, item_id in enumerate(ids)}  # Histories hold bytes.
        self.placeholders = [number for number, item_id in enumerate(ids) if is_placeholder(item_id)]
        self._effects: WeakKeyDictionary[Selection, Effect] = WeakKeyDictionary()
        self._catalogue_rows: tuple[ColumnCatalogue, int, Ints] | None = None

    def find(self, item_ids: Iterable[bytes]) -> list[int]:
        """Return the numbers of those items that are in this table."""
        return [number for number in map(self.numbers.get, item_ids) if number is not None]

    def with_ids(self, ranking: Ranking) -> Scored:
        ids = self.ids
        return [(ids[number], score) for number, score in ranking]

    def effect(self, selection: Selection) -> Effect:
        """Return what filters and boosts do to each of these items."""
        if not (selection.has_effect and self.ids):
            return _NO_EFFECT
        if (effect := self._effects.get(selection)) is None:
            effect = self._effects[selection] = selection.of_items(self.ids, self._rows_in(selection))
        return effect

    def _rows_in(self, selection: Selection) -> Ints:
        """Return each item's row in the catalogue, or -1. They are looked up again when the catalogue has grown."""
        if self._catalogue_rows:
            catalogue, size, rows = self._catalogue_rows
            if catalogue is selection.catalogue and size >= selection.size:
                return rows
        found = map(selection.catalogue.row, map(str.encode, self.ids))
        rows = np.array([-1 if row is None else row for row in found])
        self._catalogue_rows = selection.catalogue, selection.size, rows
        return rows


class KnownItems(ItemTable):
    """A model's own items, which are the first rows of its catalogue."""

    def __init__(self, ids: Sequence[str], hidden: Bools | None = None) -> None:
        """`hidden` marks items that are to count as unknown, as those that the network has not learned yet."""
        super().__init__(ids)
        self.rows = self.numbers
        self._hidden = hidden
        if hidden is not None:
            self.numbers = {item_id: row for item_id, row in self.rows.items() if not hidden[row]}

    def effect(self, selection: Selection) -> Effect:
        effect = selection.of_known
        if self._hidden is None:
            return effect
        return effect._replace(blocked=self._hidden if effect.blocked is None else effect.blocked | self._hidden)


NO_ITEMS = ItemTable([])


class ItemNumbers:
    """The numbers of all items in one batch. Of two equal scores, the lower number comes first in a list."""

    def __init__(self, known: ItemTable, new: ItemTable) -> None:
        """`new` are the items in the live counts that the model does not know."""
        self._known = known
        self._new = new
        self._others = NO_ITEMS
        self.first_new = len(known.ids)
        self._first_other = self.first_new + len(new.ids)

    def unknown_tables(self) -> list[tuple[int, ItemTable]]:
        """Return the tables of the items that the model does not know, each after the number of its first item."""
        tables = (self.first_new, self._new), (self._first_other, self._others)
        return [(first, table) for first, table in tables if table.ids]

    def find_all(self, item_ids: Iterable[bytes]) -> Ints:
        """Return the numbers of those items that have one."""
        return np.array([number for number in map(self._find, item_ids) if number is not None], dtype=np.int64)

    def _find(self, item_id: bytes) -> int | None:
        if (number := self._known.numbers.get(item_id)) is not None:
            return number
        if (number := self._new.numbers.get(item_id)) is not None:
            return self.first_new + number
        if (number := self._others.numbers.get(item_id)) is not None:
            return self._first_other + number
        return None

    def number(self, item_ids: Sequence[bytes]) -> Ints:
        """Return the items' numbers. Items that have none get one, in the order of their ids."""
        numbers = list(map(self._known.numbers.get, item_ids))
        if None in numbers:
            unknown = {item_id for item_id, number in zip(item_ids, numbers, strict=True) if number is None}
            if missing := [item_id.decode() for item_id in unknown if self._find(item_id) is None]:
                self._others = ItemTable([*self._others.ids, *sorted(missing)])
            found = {item_id: self._find(item_id) for item_id in unknown}
            numbers = list(map(found.get, item_ids, numbers))
        return np.array(numbers, dtype=np.int64)

    def ids(self, numbers: Sequence[int]) -> list[str]:
        known = self._known.ids
        first_new = self.first_new
        return [known[number] if number < first_new else self._unknown_id(number) for number in numbers]

    def _unknown_id(self, number: int) -> str:
        if number < self._first_other:
            return self._new.ids[number - self.first_new]
        return self._others.ids[number - self._first_other]
