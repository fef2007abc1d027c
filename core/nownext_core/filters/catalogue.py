"""One model's view of the catalogue: records and item sets, in the form that filters read."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.catalogue import (
    OWN_FIELDS,
    TYPE_OF,
    AttributeType,
    Catalogue,
    by_field,
    covers,
    in_pages,
    require_fitting,
)
from nownext_core.data.events import is_placeholder
from nownext_core.data.families import PARENT, parse_parent
from nownext_core.filters.categories import CategoryColumn
from nownext_core.filters.columns import (
    CodedColumn,
    Column,
    IdColumn,
    NumberColumn,
    TextColumn,
    grown,
    new_column,
    next_revision,
)
from nownext_core.filters.families import Families, Kinship
from nownext_core.filters.item_sets import EMPTY, ItemSet, count_with
from nownext_core.filters.tokens import ItemTokens, TokenArrays, token_columns
from nownext_core.logs import names
from nownext_core.logs.columns import Role
from nownext_core.util.arrays import Bools, Floats, Ints

Found = TypeVar("Found")
_RECORDS_AT_ONCE = 250  # Under the lock, for which requests wait.
_IDS_AT_ONCE = 2000
_PRICE = Role("price", names.PRICE)


class ColumnCatalogue:
    """Has a row for each item. The model's items come first, so a mask for them is the start of a mask for all.

    Another thread may be changing it. So hold `lock` for a short read of the columns, and use `read` for a long one.
    """

    def __init__(self, ids: Sequence[str], numbers: Mapping[bytes, int], popularity: Floats | None = None) -> None:
        """`ids` are the model's items, `numbers` their positions, and `popularity` their recent events."""
        self._popularity = popularity
        self.lock, self.revision = threading.RLock(), 0
        self.ids, self.known = list(ids), len(ids)
        self._known, self._others = numbers, dict[bytes, int]()
        self._recorded = np.zeros(0, dtype=bool)
        self.has_item_file = False
        self.has_titles = False
        self.tokens = ItemTokens()
        self.placeholders: list[int] = []  # The rows after the model's, of ids such as `undefined`.
        self._price = NumberColumn()
        self._sets: dict[str, ItemSet] = {}
        self._kinship = Kinship()
        self._families = Families()
        self._are_families_stale = False
        self._is_settled = True
        self.id_column = IdColumn(self.ids, numbers, self._others)
        self._titles = TextColumn()
        self.categories = CategoryColumn()
        self.columns: dict[str, Column] = {
            "item_id": self.id_column,
            "title": self._titles,
            "categories": self.categories,
            "available": CodedColumn("boolean", default=True),
        }
        self._grow()

    def __len__(self) -> int:
        return len(self.ids)

    def row(self, item_id: bytes) -> int | None:
        row = self._known.get(item_id)
        return self._others.get(item_id) if row is None else row

    def add_rows(self, item_ids: Sequence[bytes]) -> Ints:
        """Return the items' rows. Those that have none get one, without a record."""
        rows = []
        for start in range(0, len(item_ids), _IDS_AT_ONCE):  # So that requests get their turns.
            with self.lock:
                size = len(self)
                rows.append(self._rows(item_ids[start : start + _IDS_AT_ONCE]))
                if len(self) > size:
                    self.revision = next_revision()
        return np.concatenate(rows) if rows else np.empty(0, dtype=np.int64)

    def read(self, column: Column, work: Callable[[], Found]) -> Found:
        """Do long work on a column without the lock. If a write came between, do it again with the lock."""
        with self.lock:
            revision = column.revision
        with suppress(IndexError, TypeError, ValueError):  # A half-done write can cause these.
            found = work()
            with self.lock:
                if column.revision == revision:
                    return found
        with self.lock:
            return work()

    def unused(self, live_rows: Ints) -> int:
        """Return how many rows and texts it keeps that no record, set or recent event needs any more."""
        with self.lock:
            needed = self.recorded().copy()
            sets = list(self._sets.values())
            texts = self.tokens.unused() + sum(column.unused() for column in self.columns.values())
        needed[: self.known] = True
        needed[live_rows] = True
        return len(needed) - count_with(needed, sets) + texts

    def token_arrays(self) -> TokenArrays:
        """Hold the lock while they are read."""
        return self.tokens.arrays(self._price.numbers)

    def title(self, item_id: str) -> str | None:
        """Return an item's title, if it has one. It needs no lock."""
        row = self.row(item_id.encode())
        titles = self._titles.texts
        return None if row is None or row >= len(titles) else titles.item(row)

    def titles(self) -> NDArray[Any]:
        """One for each row, or None."""
        with self.lock:
            return self._titles.texts[: len(self)]

    def values(self, item_id: str, names: Iterable[str]) -> dict[str, Any]:
        row, columns = self.row(item_id.encode()), self.columns
        with self.lock:
            if row is None:
                return {name: {"item_id": item_id, "available": True}.get(name) for name in names}
            return {name: columns[name].value(row) for name in names}

    def recorded(self) -> Bools:
        """Return which items have a record, or are the parent of one that has."""
        with self.lock:
            recorded = self._recorded[: len(self)]
            if len(stand_ins := self.families().stand_ins):
                recorded = recorded.copy()
                recorded[stand_ins] = True
            return recorded

    def families(self) -> Families:
        """A family's head is the member that the model knows best. Of equal ones, it is the parent."""
        with self.lock:
            if self._are_families_stale and self._is_settled:
                self._families = self._find_families()
                self._are_families_stale = False
            return self._families

    def without_own_price(self, rows: Ints) -> list[int]:
        """Hold the lock. A parent without one is not for sale itself."""
        name = next((name for name, column in self.columns.items() if column is self._price), None)
        if name is None:
            return list(map(int, rows))
        return [row for row in rows.tolist() if self._price.value(row) is None or self._kinship.is_filled(name, row)]

    def family_of(self, item_id: str) -> str:
        """Return the id that stands for an item's family, or its own."""
        row = self.row(item_id.encode())
        return item_id if row is None else self.ids[self.families().head(row)]

    def family_ids(self) -> dict[str, str]:
        """Return the same for every member of a family."""
        families = self.families()
        pairs = zip(families.rows.tolist(), families.heads(families.rows).tolist(), strict=True)
        return {self.ids[row]: self.ids[head] for row, head in pairs}

    def settle(self) -> None:
        """End a run of updates, and work out the families without the lock. Only the writer calls it."""
        families = self._find_families() if self._are_families_stale and not self._is_settled else None
        with self.lock:
            if families is not None:
                self._families = families
                self._are_families_stale = False
                self.revision = next_revision()
            self._is_settled = True

    @property
    def is_settled(self) -> bool:
        return self._is_settled

    def _find_families(self) -> Families:
        merits = np.zeros(self.known, dtype=np.float32) if self._popularity is None else self._popularity
        return self._kinship.families(self._recorded, merits)

    def note_item_file(self) -> None:
        """Take the records for the shop's whole range, because an item file was loaded or trained with."""
        with self.lock:
            if not self.has_item_file:
                self.has_item_file = True
                self.revision = next_revision()

    def is_whole_range(self) -> bool:
        """Return whether the shop has only the items with a record."""
        if not self.has_item_file:
            return False
        return self._popularity is None or covers(self.recorded()[: self.known], self._popularity)

    def attributes(self) -> dict[str, tuple[AttributeType, int]]:
        """Each one's type, and how many items have it."""
        with self.lock:
            columns = {name: column for name, column in self.columns.items() if name not in OWN_FIELDS}
            return {n: (c.type, int(np.count_nonzero(c.present(len(self))))) for n, c in sorted(columns.items())}

    def require_fitting(self, types: Mapping[str, AttributeType]) -> None:
        with self.lock:
            if any(name not in self.columns or self.columns[name].type != kind for name, kind in types.items()):
                require_fitting(types, self.attributes())

    def declare(self, name: str, kind: AttributeType) -> None:
        """So that filters can name an attribute that no item has at the moment."""
        with self.lock:
            if name not in self.columns:
                self._put_column(name, new_column(kind))

    def update(self, changes: Catalogue, *, settles_later: bool = False) -> None:
        """Values of another type replace the whole attribute. That happens where a store and a bundle disagree.

        With `settles_later`, readers keep the earlier families until `settle`, and so need not work them out.
        """
        with self.lock:
            self._is_settled = not settles_later
        for page in in_pages(changes, _RECORDS_AT_ONCE):
            fields = by_field(list(page.values()))
            with self.lock:
                rows = self._rows([item_id.encode() for item_id in page])
                if not self._are_families_stale and not self._recorded[rows].all():
                    self._are_families_stale = self._families.has_stand_in(rows)
                self._recorded[rows] = True
                changed = []
                parents = {}
                for name, (places, values) in fields.items():
                    own_rows = rows[places]
                    self._kinship.note_own(name, own_rows)
                    if self._write(name, own_rows, values):
                        changed.append(name)
                    if name == PARENT:
                        parents = dict(zip(own_rows.tolist(), map(parse_parent, values), strict=True))
                for name, shared in self._family_changes(rows, parents).items():
                    self._write(name, np.array(list(shared)), [*shared.values()])
                    changed.append(name)
                    rows = np.union1d(rows, list(shared))
                self.has_titles |= "title" in fields
                self.revision = next_revision()
            if any(self.columns[name].type in ("text", "list") for name in changed):
                self._write_tokens(rows)

    def _family_changes(self, rows: Ints, parents: Mapping[int, str | None]) -> dict[str, dict[int, Any]]:
        """Take some rows' new parents, and return the values that the rows' families fill their gaps with."""
        named = {row: parent.encode() for row, parent in parents.items() if parent is not None}
        parent_rows = dict(zip(named, self._rows(list(named.values())).tolist(), strict=True))
        if moved := self._kinship.link({row: parent_rows.get(row) for row in parents}):
            self._are_families_stale = True
        return self._kinship.gaps([*rows.tolist(), *moved], self.columns, self._price)

    def _write_tokens(self, rows: Ints) -> None:
        texts = {name: self.columns[name].values(rows) for name in token_columns(self.columns)}
        change = self.tokens.prepare(rows, texts)
        with self.lock:
            self.tokens.write(change)

    def set_names(self) -> list[str]:
        with self.lock:
            return sorted(self._sets)

    def set_revision(self, name: str) -> int | None:
        """None if there is no such set."""
        return own.revision if (own := self._sets.get(name)) else None

    def members(self, name: str) -> Bools:
        return self._sets.get(name, EMPTY).members(len(self))

    def change_set(self, name: str, changes: Iterable[tuple[bool, Sequence[bytes]]], replace: bool = False) -> None:
        """Each change says whether its items are members from now on."""
        located = [(self.add_rows(item_ids), is_member) for is_member, item_ids in changes]
        with self.lock:
            self.revision = next_revision()
            earlier = EMPTY if replace else self._sets.get(name, EMPTY)
            self._sets[name] = earlier.changed(located, len(self), self.revision)

    def delete_set(self, name: str) -> None:
        with self.lock:
            self._sets.pop(name, None)
            self.revision = next_revision()

    def _write(self, name: str, rows: Ints, values: list[Any]) -> bool:
        """Return whether anything changed."""
        kind = next((TYPE_OF[type(value)] for value in values if value is not None), None)
        if kind and (name not in self.columns or self.columns[name].type != kind):
            self._put_column(name, new_column(kind))
        if column := self.columns.get(name):
            if (roomy := column.with_room_for(len(values))) is not column:
                self._put_column(name, roomy)
            if roomy.write(rows, values):
                roomy.revision = next_revision()
                return True
        return False

    def _put_column(self, name: str, column: Column) -> None:
        column.grow(len(self))
        column.revision = self.revision = next_revision()
        self.columns[name] = column
        numbers = {name: column for name, column in sorted(self.columns.items()) if isinstance(column, NumberColumn)}
        self._price = next((list(numbers.values())[at] for at in _PRICE.matches(list(numbers))), NumberColumn())

    def _rows(self, item_ids: Sequence[bytes]) -> Ints:
        """Items that have no row get one."""
        rows = list(map(self._known.get, item_ids))
        if None in rows:
            others = self._others
            rows = [others.get(i) if row is None else row for i, row in zip(item_ids, rows, strict=True)]
            if None in rows:
                for item_id in dict.fromkeys(i for i, row in zip(item_ids, rows, strict=True) if row is None):
                    others[item_id] = len(self.ids)
                    self.ids.append(item_id.decode())
                    if is_placeholder(self.ids[-1]):
                        self.placeholders.append(others[item_id])
                self._grow()
                rows = [others[i] if row is None else row for i, row in zip(item_ids, rows, strict=True)]
        return np.array(rows, dtype=np.int64)

    def _grow(self) -> None:
        self._recorded = grown(self._recorded, len(self), False)
        for column in self.columns.values():
            column.grow(len(self))
