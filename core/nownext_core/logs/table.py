"""Reading chosen columns of a delimited file into DuckDB, as text, with no row left out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.columns import Role
from nownext_core.logs.options import LogOptions

MAX_LINE_BYTES = 2_000_000
_ROWS_ABOVE_HEADER = 20
_LENIENT = "header=false, comment='', null_padding=true, strict_mode=false, parallel=false"


@dataclass
class Table:
    """The table `raw` has one text column for each role, and `line`, the row's number in the file."""

    db: duckdb.DuckDBPyConnection
    labels: dict[str, str]  # By role, the file's own name for the column.

    def one(self, query: str, parameters: object = None) -> tuple[Any, ...]:
        return next(iter(self.db.execute(query, parameters).fetchall()), ())

    def refuse_first(self, role: str, condition: str, problem: str, parameters: object = None) -> None:
        """Stop at the first row that meets the condition, and say where it is."""
        query = f'SELECT line, "{role}" FROM raw WHERE {condition} ORDER BY line LIMIT 1'
        if found := self.one(query, parameters):
            value = repr(found[1][:60]) if found[1] else "an empty value"
            raise NownextError(f"row {found[0]}, column {self.labels[role]!r}: {value} {problem}")


@contextmanager
def open_table(path: Path, roles: Sequence[Role], options: LogOptions) -> Iterator[Table]:
    """Errors raised inside the block get the file's name in front."""
    if not path.is_file():
        raise NownextError(f"{path} is a folder; give a file." if path.is_dir() else f"There is no file {path}.")
    settings = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=settings) as db:  # type: ignore[arg-type]
            db.execute("SET enable_progress_bar = false")
            yield _read(db, path, roles, options)
    except NownextError as error:
        raise NownextError(f"{path}: {error}") from None
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException) as error:
        raise NownextError(f"{path}: {_explain(error)}") from None


def _read(db: duckdb.DuckDBPyConnection, path: Path, roles: Sequence[Role], options: LogOptions) -> Table:
    source: dict[str, object] = {
        "path": re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve())),  # DuckDB takes every path for a glob.
        "charset": options.charset or "utf-8",
        "skip": options.skip_rows or 0,
    }
    file = f"$path, encoding=$charset, skip=$skip, max_line_size={MAX_LINE_BYTES}"
    sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv({file}, all_varchar=true, {_LENIENT}"
    if options.delimiter:
        sniffed = db.execute(f"{sniff}, delim=$delimiter)", {**source, "delimiter": options.delimiter})
    else:
        sniffed = db.execute(f"{sniff})", source)
    source["delimiter"], width = sniffed.fetchall()[0]
    # Nothing else is left to the sniffer, which would drop rows that it takes for a preamble.
    file += ", delim=$delimiter, quote='\"', escape='\"', auto_detect=false, columns=$columns"
    source["columns"] = {f"c{position}": "VARCHAR" for position in range(width + 1)}

    head = db.execute(f"FROM read_csv({file}, {_LENIENT}) LIMIT {_ROWS_ABOVE_HEADER}", source).fetchall()
    header, rows_before_data = _find_header([_cells(row) for row in head], roles)
    positions = {role.name: role.find(header) for role in roles}

    picked = ", ".join(
        f"nullif(trim(c{position}), '') AS \"{name}\"" if position is not None else f'NULL::VARCHAR AS "{name}"'
        for name, position in positions.items()
    )
    surplus = ", ".join(f"c{position}" for position in range(len(header), width + 1))
    strict = _LENIENT.replace("strict_mode=false", "strict_mode=true")
    db.execute(
        f"""CREATE TABLE raw AS
            SELECT row_number() OVER () + $skip AS line, {picked}, trim(concat({surplus})) <> '' AS too_wide
            FROM read_csv({file}, {strict}) OFFSET {rows_before_data}""",
        source,
    )
    table = Table(db, {name: header[position] for name, position in positions.items() if position is not None})
    if (line := table.one("SELECT min(line) FROM raw WHERE too_wide")[0]) is not None:
        raise NownextError(
            f"row {line} has more fields than the header's {len(header)}. "
            f"Put values that contain {source['delimiter']!r} in double quotes."
        )
    return table


def _cells(row: Sequence[str | None]) -> list[str]:
    cells = [(cell or "").strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(rows: list[list[str]], roles: Sequence[Role]) -> tuple[list[str], int]:
    """The column names, and the number of rows before the data."""
    if not any(rows):
        raise NownextError("the file is empty.")
    by_name = [role for role in roles if not (role.chosen or "").isdecimal()]
    named = [sum(bool(role.matches(row)) for role in by_name) for row in rows]
    if any(role.required for role in by_name):
        best = max(range(len(rows)), key=lambda row: (named[row], len(rows[row]), -row))
        return rows[best], best + 1
    # Columns were chosen by position. Every row of data has a time, so a first row with no digit is a header.
    if not re.search(r"\d", "".join(rows[0])):
        return rows[0], 1
    return [str(position + 1) for position in range(max(map(len, rows)))], 0


def _explain(error: duckdb.Error) -> str:
    text = str(error)
    line = re.search(r"on Line: (\d+)", text)
    where = f"line {line[1]}" if line else "the file"
    if re.search(r"Invalid unicode|not \S+ encoded", text):
        return f"{where} is not in the expected charset. Pass --charset latin-1 or utf-16, or save it as UTF-8."
    if "does not support the encoding" in text:
        return "--charset must be utf-8, utf-16 or latin-1."
    if "Maximum line size" in text:
        return f"{where} is longer than the limit of {MAX_LINE_BYTES:,} bytes."
    if "Expected Number of Columns" in text:
        return f"{where} has more fields than the header. Put values that contain the delimiter in double quotes."
    if "unterminated quote" in text:
        return f"{where} has a double quote that is never closed."
    return f"{where} is not readable as delimited text ({text.splitlines()[0]}). Check --delimiter and --charset."
