"""Choosing a file's column for each role."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from nownext_core.errors import quoted
from nownext_core.logs.columns import Role, named, plain
from nownext_core.logs.finer_times import clock_beside, is_date, time_beside
from nownext_core.logs.missing import MissingColumnsError
from nownext_core.logs.names import LIKELY
from nownext_core.logs.nested import Rows, field_of, find_fields
from nownext_core.logs.records import EVENT_COLUMNS
from nownext_core.logs.source import CLOCK, DATE, Column, Source

_ITEM_ROLES = ("item", "item_id")
_EMPTY = r"('', '[]', 'NULL', '\N')"
_DUMPED_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:\d\d)?)"


def is_dump(source: Source) -> bool:
    """Whether `nownext dump` wrote it."""
    header = set(source.header)
    return (
        set(list(EVENT_COLUMNS)[:4]) <= header <= EVENT_COLUMNS.keys()
        and source.empty is None
        and bool(re.fullmatch(_DUMPED_TIME, source.samples.get("timestamp", "")))
    )


class Chooser:
    """Finds the columns of one source. What it assumes goes into the source's notes."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._chosen: dict[str, Column] = {}
        self.named: set[str] = set()  # The roles whose column a flag has named.

    def choose(self, roles: Sequence[Role]) -> dict[str, Column]:
        """By role. A time in two columns also gives `clock`, and a second column of types `other_type`."""
        if any(role.recorded for role in roles) and is_dump(self._source):
            roles = [replace(role, chosen=None) if role.recorded else role for role in roles]
        roles = [self._if_present(role) for role in roles]
        self.named = {role.name for role in roles if role.chosen is not None}
        unclear: list[tuple[Role, list[Column]]] = []
        for role in sorted(roles, key=lambda role: role.name not in _ITEM_ROLES):  # Others may lie beside the item.
            found = self._candidates(role)
            if role.name == "time":
                found = self._finest(role, self._with_clock(role, found))
            if role.chosen is None and role.aside:
                if found and (found[0].is_one_value or self._is_beside_items(role, found[0])):
                    self._chosen[role.name] = found[0]
            elif role.is_guessed and found and not (len(found) == 1 and self._is_free(found[0])):
                fix = f" Name one with {role.flag}." if role.flag else ""
                self._source.notes.append(f"No column is used as the {role.name}: none clearly holds it.{fix}")
            elif len(found) == 1:
                self._chosen[role.name] = found[0]
            elif found or role.required or role.chosen is not None:
                unclear.append((role, found))
        if unclear:
            unclear.sort(key=lambda pair: roles.index(pair[0]))
            flat = [column for column in self._source.columns if not (column.kind == "objects" and self._fields)]
            columns = [*flat, *self._fields, *self._source.folders]
            raise MissingColumnsError(self._source, columns, unclear, list(self._chosen.values()))
        self._add_other_type(roles)
        return {
            name: self._chosen[name] for name in (*(role.name for role in roles), *self._chosen) if name in self._chosen
        }

    @cached_property
    def _fields(self) -> list[Column]:
        return find_fields(self._source)

    def _is_free(self, column: Column) -> bool:
        return column.is_one_value and column not in self._chosen.values()

    def _is_beside_items(self, role: Role, column: Column) -> bool:
        """Return whether this is a list of quantities, with one for each item of a list."""
        return role.name == "quantity" and column.is_list and "item" in self._chosen and self._chosen["item"].is_list

    def _if_present(self, role: Role) -> Role:
        """A later log need not have the optional columns of a model's training."""
        if not (role.recorded and role.extra and role.chosen) or self._named(role.chosen):
            return role
        self._source.notes.append(f"There is no column {quoted(role.chosen)}, which training read with {role.flag}.")
        return replace(role, chosen=None)

    def _candidates(self, role: Role) -> list[Column]:
        source = self._source
        if role.chosen is not None:
            return self._named(role.chosen)
        if role.name in source.positions:
            return [source.columns[source.positions[role.name]]]
        own = [
            c
            for c in source.columns
            if not (c.kind == "objects" and c.whole and role.lists == "rows" and not role.extra)
        ]
        if role.known and (best := self._with_most_known(role, own)):
            return [best]
        if role.by_content and role.name != "time":
            own = self._without_sparse(role, own)
        beside = self._beside_item(role)
        found = (
            _matching(role, [*own, *beside]) if role.name == "time" else _matching(role, own) or _matching(role, beside)
        )
        if not found and role.required:
            found = _matching(role, [*(column for column in own if "." in column.name), *self._fields], by_end=True)
            depth = min((column.name.count(".") for column in found), default=0)
            for other in (column for column in found if column.name.count(".") > depth):
                source.notes.append(f"Column {quoted(other.name)} is not used. To use it, name it with {role.flag}.")
            found = [column for column in found if column.name.count(".") == depth]
        return found or _matching(role, source.folders)

    def _beside_item(self, role: Role) -> list[Column]:
        item = next((self._chosen[name] for name in _ITEM_ROLES if name in self._chosen), None)
        if not (item and item.keys):
            return []
        if role.name == "type" and re.search(LIKELY["item"], plain(item.name.split(".")[-2])):
            return []  # That would be the product's type.
        return [field for field in self._fields if (field.text, field.keys[:-1]) == (item.text, item.keys[:-1])]

    def _named(self, text: str) -> list[Column]:
        source = self._source
        if found := [source.columns[at] for at in named(text, source.header)]:
            return found
        if text.isdecimal():
            return []
        others = [*source.folders, *(self._fields if "." in text else ())]
        if found := [others[at] for at in named(text, [column.name for column in others])]:
            return found
        parts = text.split(".")  # The field may first appear in a late row.
        for length in range(len(parts) - 1, 0, -1):
            if len(roots := named(".".join(parts[:length]), source.header)) == 1:
                return [field_of(source.columns[roots[0]], parts[length:])]
        return []

    def _with_clock(self, role: Role, found: list[Column]) -> list[Column]:
        """The date, if the time is in two columns."""
        source = self._source
        if role.chosen is not None:
            dates, clocks = (self._named(part.strip()) for part in role.chosen.partition("+")[::2])
            if "+" not in role.chosen or named(role.chosen, source.header):
                return found
        else:
            dates = [c for c in (*source.columns, *source.folders) if re.search("date|day|^dt$", plain(c.name))]
            if not any(date != column for date in dates for column in found):
                return found
            clocks = [column for column in found if source.looks_like(CLOCK, column)]
            dates = [column for column in dates if source.looks_like(f"({DATE})([T ]00:00.*)?", column)]
            dates = [column for column in dates if column in found] or dates
        if not len(dates) == len(clocks) == 1:
            return found if role.chosen is None else []
        self._chosen["clock"] = clocks[0]
        return dates

    def _finest(self, role: Role, found: list[Column]) -> list[Column]:
        """Return the real time in place of a date, if the file has it."""
        source = self._source
        dates = [column for column in found if role.by_content and role.chosen is None and is_date(source, column)]
        if len(dates) != 1 or "clock" in self._chosen:
            return found
        if time := time_beside(source, dates[0], role):
            source.notes.append(
                f"Column {quoted(time.name)} is the time, as {quoted(dates[0].name)} has only its days."
            )
            return [time]
        if found == dates and (clock := clock_beside(source, dates[0])):
            self._chosen["clock"] = clock
        return found

    def _without_sparse(self, role: Role, columns: list[Column]) -> list[Column]:
        """Leave out the role's columns that have under half as many values as its fullest."""
        source = self._source
        candidates = _in_any_tier(role, columns)
        if len(candidates) < 2:
            return columns
        cells = ", ".join(f"trim({column.whole or column.text}) NOT IN {_EMPTY} OR NULL" for column in candidates)
        rows = f"SELECT {cells} FROM {source.relation} OFFSET {source.rows_above}"
        names = ", ".join(f"cell_{at}" for at in range(len(candidates)))
        (counts,) = source.db.execute(f"SELECT count(COLUMNS(*)) FROM ({rows}) cells({names})").fetchall()
        sparse = [column for column, count in zip(candidates, counts, strict=True) if 2 * count < max(counts)]
        return [column for column in columns if column not in sparse]

    def _with_most_known(self, role: Role, columns: list[Column]) -> Column | None:
        candidates = _in_any_tier(role, columns)
        if len(candidates) < 2:
            return None
        counts = []
        for column in candidates:
            rows = Rows(self._source, [column])
            names, query = rows.select({"id": rf"regexp_replace(trim({rows.text(column)}), '^''|\.0+$', '', 'g')"})
            ids = self._source.db.sql(f"SELECT DISTINCT id FROM ({query}) ids({', '.join(names)}) WHERE id NOTNULL")
            counts.append(sum(map(role.known.__contains__, ids.fetchnumpy()["id"])))
        return candidates[counts.index(max(counts))] if any(counts) else None

    def _add_other_type(self, roles: Sequence[Role]) -> None:
        for role in roles:
            if role.name == "type" and role.name in self._chosen and role.chosen is None:
                free = [column for column in (*self._source.columns, *self._beside_item(role)) if self._is_free(column)]
                if found := _matching(role, free):
                    self._chosen["other_type"] = found[0]


def _in_any_tier(role: Role, columns: Sequence[Column]) -> list[Column]:
    by_tier = role.by_tier([column.name for column in columns])
    return [columns[at] for at in dict.fromkeys(at for tier in by_tier for at in tier)]


def _matching(role: Role, columns: Sequence[Column], by_end: bool = False) -> list[Column]:
    """A field goes by its last key. With `by_end`, any dotted name does, and `items.id` also goes as `item_id`."""
    if not by_end:
        return [columns[at] for at in role.matches([c.keys[-1] if c.keys else c.name for c in columns])]
    ends = [column.name.split(".")[-2:] for column in columns]
    for names in ([last for _, last in ends], [parent.removesuffix("s") + last for parent, last in ends]):
        if found := role.matches(names):
            return [columns[at] for at in found]
    return []
