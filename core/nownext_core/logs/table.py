"""Reading chosen columns of one or many files into DuckDB, as text, with no row left out."""

import glob
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import duckdb

from nownext_core.data.catalogue import AttributeType
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.columns import Role
from nownext_core.logs.delimited import delimited_source
from nownext_core.logs.frames import Data, frame_source, name_of
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import MAX_LINE_BYTES, Source
from nownext_core.logs.structured import json_source, parquet_source

_FILE_ERRORS = (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException, duckdb.ConversionException)


@dataclass
class Table:
    """The rows that were read. The table `raw` has a text column for each role, and its rowid is in file order."""

    db: duckdb.DuckDBPyConnection
    name: str  # Of the file, folder or table, for messages.
    labels: dict[str, str] = field(default_factory=dict)  # By role, the file's own name for the column.
    untyped: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # What was assumed or cleaned.
    not_others: Sequence[Role] | None = None  # If given, every column without one of these roles is read too.
    others: dict[str, tuple[str, AttributeType | None]] = field(default_factory=dict)  # By name: in `raw`, and type.
    _files: list[tuple[int, Path | str, int]] = field(default_factory=list)  # (first rowid, file, that row's number)

    def one(self, query: str) -> tuple[Any, ...]:
        return next(iter(self.db.execute(query).fetchall()), ())

    def refuse(self, problem: str) -> NoReturn:
        raise NownextError(f"{self.name}: {problem}")

    def refuse_first(self, role: str, condition: str, problem: str) -> None:
        """Stop at the first row that meets the condition, and say where it is."""
        if found := self.one(f'SELECT rowid, "{role}" FROM raw WHERE {condition} ORDER BY rowid LIMIT 1'):
            value = repr(found[1][:60]) if found[1] else "an empty value"
            raise NownextError(f"{self._place(found[0])}, column {self.labels[role]!r}: {value} {problem}")

    def _place(self, rowid: int) -> str:
        first, file, number = self._files[bisect_right(self._files, rowid, key=lambda entry: entry[0]) - 1]
        return f"{file}: row {rowid - first + number}"

    def append(self, file: Path | str, source: Source, roles: Sequence[Role]) -> None:
        try:
            positions = {
                role.name: source.positions[role.name]
                if role.name in source.positions and role.chosen is None
                else role.find(source.header)
                for role in roles
            }
        except NownextError as error:
            raise NownextError(f"{file}: {error}") from None
        guessed = [role for role in roles if role.is_guessed and role.matches(source.header)]
        for role in roles:
            at = positions[role.name]
            if role in guessed and (at is None or at in source.nested or list(positions.values()).count(at) > 1):
                positions[role.name] = None
                fix = f" Name one with {role.flag}." if role.flag else ""
                self.note(f"No column is used as the {role.name}: none clearly holds it.{fix}")
            elif at in source.nested and role.name not in ("categories", "vector"):
                raise NownextError(
                    f"{file}: column {source.header[at]!r} holds lists or objects. Give each its own row."
                )
        first = self.one("SELECT count(*) FROM raw")[0]
        others = self._add_others(source, positions)
        positions |= others
        try:
            self._insert(source, positions)
        except _FILE_ERRORS:
            if not ((guessed or others) and isinstance(file, Path)):  # A table's stream may not be readable twice.
                raise
            positions |= dict.fromkeys([*(role.name for role in guessed), *others])
            self._insert(source, positions)
            self.others = {name: other for name, other in self.others.items() if other[0] not in others}
            unused = " or the ".join([*(role.name for role in guessed), *(["attributes"] if others else [])])
            self.note(f"No column is used as the {unused}: it is not valid text. Check --charset.")
        self._files.append((first, file, source.first_row))
        # Rows above the data are blanked, not deleted, so that rowid goes on counting rows.
        blanks = ", ".join(f'"{name}" = NULL' for name in (*positions, "malformed"))
        self.db.execute(f"UPDATE raw SET {blanks} WHERE rowid >= {first} AND rowid < {first + source.rows_above}")
        if bad := self.one(f"SELECT rowid, malformed FROM raw WHERE rowid >= {first} AND malformed NOTNULL LIMIT 1"):
            raise NownextError(f"{self._place(bad[0])} {bad[1]}")
        self.labels |= {name: source.header[at] for name, at in positions.items() if at is not None}
        self.untyped |= {name for name, at in positions.items() if at in source.untyped}
        if source.positions:
            self.note("There is no header, so the columns are taken to be in MovieLens's order.")
        if source.rows_above > 1:
            self.note(f"The header is row {source.first_row + source.rows_above - 1}; what is above it is left out.")

    def _add_others(self, source: Source, positions: dict[str, int | None]) -> dict[str, int]:
        """By the name of its column in `raw`, the position of each."""
        if self.not_others is None:
            return {}
        taken = {positions.get(role.name, next(iter(role.matches(source.header)), None)) for role in self.not_others}
        found = {}
        for at, name in enumerate(source.header):
            if at in taken or not name or source.positions:
                continue
            if source.header.count(name) > 1 or source.types.get(at, "text") is None:
                cause = "another has its name" if source.header.count(name) > 1 else "it holds objects or bytes"
                self.note(f"Column {quoted(name)} is not an attribute: {cause}.")
                continue
            if name not in self.others:
                column = f"other_{len(self._files)}_{at}"
                self.db.execute(f"ALTER TABLE raw ADD COLUMN {column} VARCHAR")
                self.others[name] = column, source.types.get(at)
            found[self.others[name][0]] = at
        return found

    def _insert(self, source: Source, positions: dict[str, int | None]) -> None:
        picked = ", ".join("NULL" if at is None else source.columns[at] for at in positions.values())
        names = ", ".join(f'"{name}"' for name in positions)
        self.db.execute(
            f"INSERT INTO raw ({names}, malformed) SELECT {picked}, {source.malformed} FROM {source.relation}"
        )

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@contextmanager
def open_table(
    data: Data, roles: Sequence[Role], options: LogOptions, not_others: Sequence[Role] | None = None
) -> Iterator[Table]:
    files = _files_of(data) if isinstance(data, Path) else []
    with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""}) as db:
        db.execute("SET enable_progress_bar = false")
        try:
            db.execute("SET TimeZone = ?", [options.timezone or "UTC"])
        except duckdb.Error:
            raise NownextError(f"--timezone {options.timezone} is unknown. Use a name like Europe/Berlin.") from None
        columns = ", ".join(f'"{role.name}" VARCHAR' for role in roles)
        db.execute(f"CREATE TABLE raw ({columns}, malformed VARCHAR)")
        table = Table(db, name_of(data), not_others=not_others)
        if not isinstance(data, Path):
            try:
                table.append(table.name, frame_source(db, data, roles, not_others is not None), roles)
            except duckdb.Error as error:
                raise NownextError(f"The table cannot be read ({str(error).splitlines()[0]}).") from None
        for file in files:
            try:
                _append(table, file, roles, options)
            except _FILE_ERRORS as error:
                raise NownextError(f"{file}: {_explain(error)}") from None
        yield table


def _files_of(path: Path) -> list[Path]:
    """A file, a folder or a glob. Marker and hidden files, as Spark leaves them, are not data."""
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path.expanduser())
    found = [Path(name) for name in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    files = [
        file
        for file in sorted(found)
        if file.is_file() and not any(part.startswith("_") for part in file.parts[len(path.parts) - 1 :])
    ]
    if not files:
        raise NownextError(f"The folder {path} has no files." if path.is_dir() else f"There is no file {path}.")
    return [file for file in files if file.stat().st_size] or files


def _append(table: Table, file: Path, roles: Sequence[Role], options: LogOptions) -> None:
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", ".7z"):
        raise NownextError(f"{file}: {suffix} files are not read. Unpack it, or save it as CSV, JSON Lines or Parquet.")

    def append(multiline: bool) -> None:
        try:
            if suffix in (".parquet", ".pq"):
                source = parquet_source(table.db, file)
            elif suffix in (".json", ".jsonl", ".ndjson"):
                source = json_source(table.db, file)
            else:
                source = delimited_source(table.db, file, roles, options, multiline)
        except NownextError as error:
            raise NownextError(f"{file}: {error}") from None
        table.append(file, source, roles)

    try:
        append(multiline=False)
    except duckdb.Error as error:
        if "quoted new lines" not in str(error):  # Its parallel scanner asks for this second way.
            raise
        append(multiline=True)


def _explain(error: duckdb.Error) -> str:
    text = str(error)
    line = re.search(r"(?:on Line:|in line|record/value) (\d+)", text)
    where = f"line {line[1]}" if line else "the file"
    if re.search(r"Invalid unicode|not \S+ encoded", text):
        return f"{where} is not in the expected charset. Pass --charset latin-1 or utf-16, or save it as UTF-8."
    if "does not support the encoding" in text:
        return "--charset must be utf-8, utf-16 or latin-1."
    if re.search(r"Maximum line size|maximum_object_size", text):
        return f"{where} has a line over the limit of {MAX_LINE_BYTES:,} bytes, or a double quote that is never closed."
    if "unterminated quote" in text:
        return f"{where} has a double quote that is never closed."
    if "Expected Number of Columns" in text:
        return f"{where} has more fields than the header. Put values that hold the delimiter in double quotes."
    if "when sniffing" in text or "invalid state" in text:
        return (
            "the rows follow no one form. Look for mixed Windows and Unix line endings, or a double quote that is "
            "never closed; or pass --charset or --delimiter."
        )
    if "end of GZIP" in text:
        return "the file is cut short. Copy it again."
    if "Malformed JSON" in text:
        return f"{where} is not valid JSON."
    return f"{where} is not readable ({text.splitlines()[0]}). Check its format, --delimiter and --charset."
