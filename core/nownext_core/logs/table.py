"""The chosen columns of one or many files in DuckDB, as text, with no row left out."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import duckdb

from nownext_core.data.catalogue import AttributeType
from nownext_core.data.log import Reading
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.choosing import Chooser
from nownext_core.logs.columns import Role
from nownext_core.logs.nested import Rows
from nownext_core.logs.source import Column, Source

FILE_ERRORS = (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException, duckdb.ConversionException)
_NOT_ESCAPED = {"user", "item", "item_id", "time", "type", "product", "parent"}


class RowError(NownextError):
    """Its message starts with the file and the row."""


class _Part(NamedTuple):
    first: int  # Its first rowid.
    file: str
    source: Source
    has_lists: bool  # Whether a row of the file may have become several.


class Table:
    """The rows that were read. The table `raw` has a text column for each role, and its rowid is in file order."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, name: str, roles: Sequence[Role], not_others: Sequence[Role] | None
    ) -> None:
        """With `not_others`, every column without one of those roles is read too."""
        self.db, self.name, self.roles, self._not_others = db, name, roles, not_others
        self.labels: dict[str, str] = {}  # By role, the file's own name for the column.
        self.named: set[str] = set()  # The roles whose column a flag has named.
        self.untyped: set[str] = set()
        self.keys: dict[str, tuple[str, ...]] = {}  # For a role that is read as JSON, the way to its values.
        self.notes: list[str] = []  # What was assumed or cleaned.
        self.skipped: dict[str, int] = {}
        self.others: dict[str, tuple[str, AttributeType | None]] = {}  # By name: in `raw`, and type.
        self.columns = [role.name for role in roles if not role.aside]  # Of `raw`. Others are added when needed.
        self._parts: list[_Part] = []
        db.execute(f"""CREATE TABLE raw ({", ".join(f'"{name}" VARCHAR' for name in self.columns)})""")

    @property
    def source(self) -> Source:
        """The first file's."""
        return self._parts[0].source

    @property
    def ends_line(self) -> bool | None:
        """Whether all files of delimited text end with a line end. None if there is no such file."""
        endings = {part.source.ends_line for part in self._parts} - {None}
        return all(endings) if endings else None

    def unused(self) -> list[Column]:
        used = {name for role, name in self.labels.items() if role in self._reported() or role == "clock"}
        return [column for column in self.source.columns if column.name not in used]

    def reading(self) -> Reading:
        columns = {role: self.labels[role] for role in self._reported()}
        if "clock" in self.labels:
            columns["time"] += "+" + self.labels["clock"]
        return Reading(columns, {reason: n for reason, n in self.skipped.items() if n}, self.notes, self.source.header)

    def _reported(self) -> list[str]:
        return [role.name for role in self.roles if role.name in self.labels and not role.aside]

    def one(self, query: str) -> tuple[Any, ...]:
        return next(iter(self.db.execute(query).fetchall()), ())

    def cells(self, column: str) -> list[str]:
        """Return a column of `raw` by rowid, with the empty text for NULL."""
        query = f"""SELECT coalesce("{column}", '') AS cell FROM raw ORDER BY rowid"""
        cells: list[str] = self.db.sql(query).fetchnumpy()["cell"].tolist()
        return cells

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refuse(self, problem: str) -> NoReturn:
        raise NownextError(f"{self.name}: {problem}")

    def refuse_first(self, role: str, condition: str, problem: str) -> None:
        """Stop at the first row that meets the condition, and say where it is."""
        if message := self.first_problem(role, condition, problem):
            raise RowError(message)

    def first_problem(self, role: str, condition: str, problem: str) -> str | None:
        """Return a sentence that names the first row that meets the condition, and its cell."""
        if not (found := self.one(f'SELECT rowid, "{role}" FROM raw WHERE {condition} ORDER BY rowid LIMIT 1')):
            return None
        value = repr(found[1][:60]) if found[1] else "an empty value"
        return f"{self.place(found[0])}, column {self.labels[role]!r}: {value} {problem}"

    def place(self, rowid: int) -> str:
        part = self._parts[bisect_right(self._parts, rowid, key=lambda part: part.first) - 1]
        row = self.one(f"SELECT record FROM raw WHERE rowid = {rowid}")[0] if part.has_lists else rowid - part.first
        return f"{part.file}: row {int(row) + part.source.first_row}"

    @property
    def rows_above(self) -> int:
        """Headers, and what is above them."""
        return sum(part.source.rows_above for part in self._parts)

    def empty_rows(self, *roles: str) -> int:
        """The rows that are not data. The files are read again only if some row is empty in all these roles."""
        count, cells = self.rows_above, ", ".join(f'"{role}"' for role in roles)
        if self.one(f"SELECT count(*) FROM raw WHERE trim(concat({cells})) = ''")[0] > count:
            for source in (part.source for part in self._parts if part.source.empty):
                rows = f"(FROM {source.relation} OFFSET {source.rows_above})"
                with suppress(*FILE_ERRORS):  # A column that no one needs may be in another charset.
                    count += self.one(f"SELECT count(*) FROM {rows} WHERE {source.empty}")[0]
        return count

    def append(self, file: str, source: Source) -> None:
        """If it fails, the table stays as it was."""
        chooser = Chooser(source)
        chosen = chooser.choose(self.roles)
        (first,) = self.one("SELECT count(*) FROM raw")
        others = self._others(source, chosen)
        names = self._insert(source, chosen | others)
        self._parts.append(_Part(first, file, source, "record" in names))
        self._check(first, source, names)
        self.labels |= {name: column.name for name, column in (chosen | others).items()}
        self.named |= chooser.named
        self.untyped |= {name for name, column in (chosen | others).items() if column.untyped}
        for name, column in others.items():
            self.others.setdefault(column.name, (name, None if column.kind == "objects" else column.kind))
        if source.positions:
            self.note("There is no header, so the columns are taken to be in MovieLens's order.")
        if source.rows_above > 1:
            self.note(f"The header is row {source.first_row + source.rows_above - 1}; what is above it is left out.")
        for text in source.notes:
            self.note(text)

    def _check(self, first: int, source: Source, names: list[str]) -> None:
        # Rows above the data are blanked, not deleted, so that rowid goes on counting rows.
        blanks = ", ".join(f'"{name}" = NULL' for name in names if name != "record")
        self.db.execute(f"UPDATE raw SET {blanks} WHERE rowid >= {first} AND rowid < {first + source.rows_above}")
        own = f"FROM raw WHERE rowid >= {first}"
        if "malformed" in names and (bad := self.one(f"SELECT rowid, malformed {own} AND malformed NOTNULL LIMIT 1")):
            error = RowError(f"{self.place(bad[0])} {bad[1]}")
            self._parts.pop()
            self.db.execute(f"CREATE OR REPLACE TABLE raw AS FROM raw WHERE rowid < {first}")
            raise error
        if "swallowed" in names and (
            found := self.one(f"SELECT rowid, swallowed::INT {own} AND swallowed NOTNULL LIMIT 1")
        ):
            reason, (lines,) = "inside another row's quotes", self.one(f"SELECT sum(swallowed::INT) {own}")
            self.skipped[reason] = self.skipped.get(reason, 0) + lines
            self.note(
                f"{self.place(found[0])} has a quoted value that spans {found[1] + 1} lines, and they look like rows. "
                "If its first double quote is a mistake, remove it."
            )

    def _others(self, source: Source, chosen: dict[str, Column]) -> dict[str, Column]:
        """By the name of each in `raw`."""
        if self._not_others is None or not source.has_header:
            return {}
        header, taken, found = source.header, set(), {}
        for role in self._not_others:
            taken |= {chosen[role.name].name} if role.name in chosen else {header[at] for at in role.matches(header)}
        for at, column in enumerate(source.columns):
            if column.name in taken or not column.name:
                continue
            if header.count(column.name) > 1 or column.kind == "objects":
                cause = "another has its name" if header.count(column.name) > 1 else "it holds objects or bytes"
                source.notes.append(f"Column {quoted(column.name)} is not an attribute: {cause}.")
            else:
                found[self.others.get(column.name, (f"other_{len(self._parts)}_{at}",))[0]] = column
        return found

    def _insert(self, source: Source, columns: dict[str, Column]) -> list[str]:
        """Returns the columns of `raw` that it has filled."""
        roles = [role for role in self.roles if role.name in columns]
        opened = [columns[role.name] for role in roles if role.lists == "rows" and not role.aside]
        if (quantities := columns.get("quantity")) and quantities.is_list and columns["item"].is_list:
            opened.append(quantities)
        rows = Rows(source, opened)
        as_json = {role.name: rows.json(columns[role.name]) for role in roles if role.lists == "json"}
        self.keys |= {name: keys for name, (_, keys) in as_json.items()}
        picked = {name: as_json[name][0] if name in as_json else rows.text(column) for name, column in columns.items()}
        for name in columns.keys() - as_json.keys() - _NOT_ESCAPED:
            if columns[name].untyped:
                picked[name] = _unescaped(picked[name])
        for role in (role for role in roles if role.marks):
            has_mark = " OR ".join(f"contains({picked[role.name]}, '{mark}')" for mark in role.marks)
            picked[role.name] = f"if({has_mark}, {picked[role.name]}, NULL)"
        names, query = rows.select(picked)
        for name in names:
            if name not in self.columns:
                self.db.execute(f'ALTER TABLE raw ADD COLUMN "{name}" VARCHAR')
                self.columns.append(name)
        self.db.execute(f"""INSERT INTO raw ({", ".join(f'"{name}"' for name in names)}) {query}""")
        return names


def _unescaped(text: str) -> str:
    """Exports write '-3 for -3, so that a spreadsheet does not take the cell for a formula."""
    return f"if(starts_with({text}, '''') AND ({text})[2] IN ('-', '+', '=', '@'), ({text})[2:], {text})"
