"""A catalogue's families, by row: who belongs together, and what they take from each other."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, compress, pairwise
from typing import Any

import numpy as np

from nownext_core.data.families import MOST_MEMBERS, PARENT
from nownext_core.filters.columns import Column
from nownext_core.util.arrays import Bools, Floats, Ints, starts_run

_NO_ROWS = np.empty(0, dtype=np.int64)
_NEVER_SHARED = "item_id", "available", PARENT


class Families:
    """The families at one moment. In the pipeline, one member stands for a whole family: its *head*."""

    def __init__(self, rows: Ints = _NO_ROWS, heads: Ints = _NO_ROWS, stand_ins: Ints = _NO_ROWS) -> None:
        """Take each member's row and its head's, parents first. `stand_ins` are the parents without a record."""
        order = np.argsort(heads, kind="stable")
        self.rows = rows[order]
        self.stand_ins = stand_ins
        self._heads_of_rows = heads[order]
        size = int(rows.max(initial=-1)) + 1
        self._heads = np.arange(size)
        self._heads[rows] = heads
        # The head h has the members rows[edges[h] : edges[h + 1]].
        self.edges: Ints = np.append(0, np.bincount(heads, minlength=size).cumsum())

    def __bool__(self) -> bool:
        return bool(len(self.rows))

    def has_stand_in(self, rows: Ints) -> bool:
        """Return whether any of these rows is a parent without a record. `stand_ins` are sorted."""
        own = self.stand_ins
        return bool(len(own) and (own.take(own.searchsorted(rows), mode="clip") == rows).any())

    def head(self, row: int) -> int:
        return self._heads.item(row) if row < len(self._heads) else row

    def heads(self, rows: Ints) -> Ints:
        return np.where(rows < len(self._heads), self._heads.take(rows, mode="clip"), rows) if self else rows

    def members(self, head: int) -> Ints:
        """Return nothing for an item that has no family."""
        return self.rows[self.edges[head] : self.edges[head + 1]] if head < len(self._heads) else _NO_ROWS

    def any_of(self, marked: Bools) -> Bools:
        """Return marks that only heads have: those of which any member is marked."""
        folded = marked.copy()
        folded[self.rows] = False
        folded[self._heads_of_rows[marked[self.rows]]] = True
        return folded

    def parents_without(self, marked: Bools) -> Ints:
        """Return the parents of which no child is marked."""
        if not self:
            return _NO_ROWS
        firsts = np.flatnonzero(starts_run(self._heads_of_rows))
        of_children = marked[self.rows]
        of_children[firsts] = False
        return self.rows[firsts[~np.logical_or.reduceat(of_children, firsts)]]

    def highest_of(self, values: Floats, counted: Bools) -> Floats:
        """Return the values, in which each head has the highest of its counted members."""
        folded = values.copy()
        is_counted = counted[self.rows]
        heads = self._heads_of_rows[is_counted]
        folded[heads] = -np.inf
        np.maximum.at(folded, heads, values[self.rows[is_counted]])
        return folded


class Kinship:
    """Follows each row's parent, and fills the gaps in members' records. Only the catalogue's writer changes it."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._children: dict[int, set[int]] = {}
        self._filled: dict[str, set[int]] = {}  # By attribute, the rows whose value is not their own.

    def link(self, parents: Mapping[int, int | None]) -> set[int]:
        """Set some rows' parents, and return the rows whose families have changed."""
        changed = set()
        for row, new in parents.items():
            new = None if new == row else new
            if (old := self._parents.get(row)) == new:
                continue
            if old is not None:
                del self._parents[row]
                self._children[old].remove(row)
                if not self._children[old]:
                    del self._children[old]
            if new is not None:
                self._parents[row] = new
                self._children.setdefault(new, set()).add(row)
            changed.add(row)
            for parent in (old, new):
                if parent is not None:
                    changed.update((parent, self._parents.get(parent, parent)))
                    if len(self._children.get(parent, ())) - MOST_MEMBERS in (0, 1):  # It may begin or end.
                        changed.update(self._children[parent])
        return changed

    def is_filled(self, name: str, row: int) -> bool:
        return row in self._filled.get(name, ())

    def note_own(self, name: str, rows: Ints) -> None:
        if name in self._filled:
            self._filled[name].difference_update(rows.tolist())

    def gaps(self, rows: Sequence[int], columns: Mapping[str, Column], price: Column) -> dict[str, dict[int, Any]]:
        """Return, by attribute and row, what the families of these rows take from each other now."""
        if not (self._parents or any(self._filled.values())):
            return {}
        has_filled = [filled for filled in self._filled.values() if filled]
        related = (row for row in rows if row in self._parents or row in self._children)
        former = (row for filled in has_filled for row in filled.intersection(rows))
        families = list(map(self._family, set(map(self._parent_of, chain(related, former)))))
        every = list(chain.from_iterable(families))
        members = np.array(every, dtype=np.int64)
        edges = [0, *accumulate(map(len, families))]
        available = [value is not False for value in columns["available"].values(members)]
        changes: dict[str, dict[int, Any]] = {}
        for name, column in columns.items():
            if name in _NEVER_SHARED:
                continue
            filled = self._filled.setdefault(name, set())
            values = column.values(members)
            if values.count(None) in (0, len(values)) and filled.isdisjoint(every):  # No gap, or nothing to give.
                continue
            for family, (start, end) in zip(families, pairwise(edges), strict=True):
                present = values[start:end]
                own = [None if row in filled else value for row, value in zip(family, present, strict=True)]
                for row, old, new in _shared(
                    name, family, present, own, available[start:end], shares_numbers=column is price
                ):
                    (filled.discard if new is None else filled.add)(row)
                    if new != old:
                        changes.setdefault(name, {})[row] = new
        return changes

    def families(self, recorded: Bools, merits: Floats) -> Families:
        """Choose as each family's head the member of the highest merit. Rows after those of `merits` have none."""
        children = np.fromiter(self._parents, np.int64, len(self._parents))
        parents = np.fromiter(self._parents.values(), np.int64, len(children))
        sizes = np.bincount(parents, minlength=len(recorded))
        is_member = (sizes[parents] <= MOST_MEMBERS) & (sizes[children] == 0)
        own_parents = np.unique(parents[is_member])
        rows = np.append(own_parents, children[is_member])
        parents = np.append(own_parents, parents[is_member])
        merit = np.append(merits, -1).take(rows, mode="clip")
        order = np.lexsort((rows, rows != parents, -merit, parents))
        firsts = order[parents[order].searchsorted(own_parents)]
        heads = rows[firsts][own_parents.searchsorted(parents)]
        return Families(rows, heads, own_parents[~recorded[own_parents]])

    def _parent_of(self, row: int) -> int:
        parent = row if row in self._children else self._parents.get(row, row)
        return parent if len(self._children.get(parent, ())) <= MOST_MEMBERS else row

    def _family(self, parent: int) -> list[int]:
        children = self._children.get(parent, set())
        if len(children) > MOST_MEMBERS:
            return [parent]
        return [parent, *sorted(row for row in children if row not in self._children)]


def _shared(
    name: str, family: list[int], present: list[Any], own: list[Any], available: list[bool], *, shares_numbers: bool
) -> Iterable[tuple[int, Any, Any]]:
    """Yield (row, present value, new value) for each member without a value of its own. The parent is first."""
    if None not in own:
        return
    for_parent = for_children = own[0]
    if own[0] is None and (given := [value for value in own if value is not None]):
        offered = [value for value in compress(own, available) if value is not None]
        for_parent = given[0] if name == "title" else _common(given, offered or given)
        is_number = type(for_parent) in (int, float)  # One size's stock or sale price says nothing of another's.
        for_children = for_parent if shares_numbers or not is_number else None
    for place, (row, old, value) in enumerate(zip(family, present, own, strict=True)):
        if value is None:
            yield row, old, for_children if place else for_parent


def _common(values: Sequence[Any], offered: Sequence[Any]) -> Any:
    """Return the lowest number or all texts of the lists that are offered, or else the value on which all agree."""
    first = values[0]
    if isinstance(first, list):
        return list(dict.fromkeys(chain.from_iterable(offered)))
    if type(first) in (int, float):
        return min(offered)
    return first if values.count(first) == len(values) else None
