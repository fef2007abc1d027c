"""One numbering of all items: the rows of the catalogue, of which the model's own come first, then any others."""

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
        self.is_known: Bools = np.ones(len(ids), dtype=bool) if hidden is None else ~hidden
        self._hidden = hidden
        if hidden is not None:
            self.numbers = {item_id: row for item_id, row in self.rows.items() if not hidden[row]}

    def effect(self, selection: Selection) -> Effect:
        effect = selection.of_known
        if self._hidden is None:
            return effect
        return effect._replace(blocked=self._hidden if effect.blocked is None else effect.blocked | self._hidden)


class CatalogueItems(ItemTable):
    """The rows that a catalogue had at one moment. A selection on it must not be older."""

    def __init__(self, catalogue: ColumnCatalogue, size: int) -> None:
        self.ids = catalogue.ids
        self.placeholders = catalogue.placeholders
        self._row = catalogue.row
        self._size = size

    def find(self, item_ids: Iterable[bytes]) -> list[int]:
        return [row for row in map(self._row, item_ids) if row is not None and row < self._size]

    def effect(self, selection: Selection) -> Effect:
        return selection.of_all


_NO_ITEMS = ItemTable([])


class ItemNumbers:
    """The numbers of all items in one batch. Of two equal scores, the lower number comes first in a list."""

    def __init__(self, known: KnownItems, catalogue: ColumnCatalogue, size: int) -> None:
        """`size` is how many of the catalogue's rows count."""
        self._known = known
        self._row = catalogue.row
        self.rows = CatalogueItems(catalogue, size)
        self.others = _NO_ITEMS  # Items of the histories that have no row.
        self.first_new = len(known.ids)
        self.first_other = size

    def __len__(self) -> int:
        return self.first_other + len(self.others.ids)

    def is_known(self, numbers: Ints) -> Bools:
        """Return which items the network scores."""
        return self._known.is_known.take(numbers, mode="clip") & (numbers < self.first_new)

    def find_all(self, item_ids: Iterable[bytes]) -> Ints:
        """Return the numbers of those items that have one."""
        return np.array([number for number in map(self._find, item_ids) if number is not None], dtype=np.int64)

    def _find(self, item_id: bytes) -> int | None:
        if (row := self._row(item_id)) is not None and row < self.first_other:
            return row
        if (number := self.others.numbers.get(item_id)) is not None:
            return self.first_other + number
        return None

    def number(self, item_ids: Sequence[bytes]) -> Ints:
        """Return the items' numbers. Items that have none get one, in the order of their ids."""
        numbers = list(map(self._known.rows.get, item_ids))
        if None in numbers:
            unknown = {item_id for item_id, number in zip(item_ids, numbers, strict=True) if number is None}
            if missing := [item_id.decode() for item_id in unknown if self._find(item_id) is None]:
                self.others = ItemTable([*self.others.ids, *sorted(missing)])
            found = {item_id: self._find(item_id) for item_id in unknown}
            numbers = list(map(found.get, item_ids, numbers))
        return np.array(numbers, dtype=np.int64)

    def ids(self, numbers: Sequence[int]) -> list[str]:
        ids = self.rows.ids
        first_other = self.first_other
        return [ids[number] if number < first_other else self.others.ids[number - first_other] for number in numbers]
