"""Delimited text. DuckDB decodes it and finds the delimiter; which row is the header is decided here."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.columns import Role
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import MAX_LINE_BYTES, Source, literal, path_literal

_ROWS_ABOVE_HEADER = 20
_MOVIELENS_RATINGS = re.compile(r"\S+ \S+ [0-5](\.\d)? \d{9,10}")


def delimited_source(
    db: duckdb.DuckDBPyConnection, path: Path, roles: Sequence[Role], options: LogOptions, multiline: bool
) -> Source:
    """With `multiline`, quoted values may hold line breaks, and the file is read by one thread."""
    file = (
        f"{path_literal(path)}, encoding={literal(options.charset or 'utf-8')}, max_line_size={MAX_LINE_BYTES}, "
        """header=false, comment='', quote='"', escape='"', null_padding=true"""
    ) + (f", skip={options.skip_rows}" if options.skip_rows else "")

    def dialect(delimiter: str | None) -> tuple[str, int, str]:
        given = f", delim={literal(delimiter)}" if delimiter else ""
        sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv({file}, all_varchar=true, parallel=false{given})"
        delimiter, width = db.execute(sniff).fetchall()[0]
        # Nothing else is left to the sniffer, which would drop rows that it takes for a preamble.
        # One column more than it saw shows up any row that is too wide. Only a missing field is NULL.
        columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width + 1))
        reading = f"{file}, auto_detect=false, delim={literal(delimiter)}, nullstr=chr(1), columns={{{columns}}}"
        return str(delimiter), width, reading

    def head() -> list[list[str]]:
        rows = db.execute(f"FROM read_csv({reading}, parallel=false) LIMIT {_ROWS_ABOVE_HEADER}").fetchall()
        return [_cells(row) for row in rows]

    delimiter, width, reading = dialect(options.delimiter)
    rows = head()
    if not any(rows):
        raise NownextError("the file is empty.")
    if not options.delimiter and rows[0] and re.match(r"\d+::", rows[0][0]):
        delimiter, width, reading = dialect("::")
        rows = head()
    if not options.delimiter and width == 1 and rows[0] and re.search(r"[,;\t|]", rows[0][0]):
        raise NownextError(
            "no delimiter fits every row. Look for a double quote that is never closed, or pass --delimiter."
        )
    positions = _known_layout(rows, delimiter)
    header, rows_above = _find_header(rows, [role for role in roles if role.name not in positions])

    surplus = ", ".join(f"c{position}" for position in range(len(header), width + 1))
    too_wide = f"has more fields than the header's {len(header)}. Put values that hold {delimiter!r} in double quotes."
    checks = f"WHEN coalesce({surplus}) IS NOT NULL AND trim(concat({surplus})) <> '' THEN {literal(too_wide)}"
    if multiline:
        # Read this way, a quote left open ends its row there, and takes the rest of the file with it.
        fields = ", ".join(f"c{position}" for position in range(len(header)))
        cut = f"c0 IS NULL OR (c{len(header) - 1} IS NULL AND trim(concat({fields})) <> '')"
        checks += f" WHEN {cut} THEN 'has fewer fields than the header, or a double quote that is never closed.'"
    return Source(
        f"read_csv({reading}, parallel={not multiline})",
        header,
        [f"c{position}" for position in range(len(header))],
        first_row=(options.skip_rows or 0) + 1,
        rows_above=rows_above,
        untyped=set(range(len(header))),
        malformed=f"CASE {checks} END",
        positions=positions,
    )


def _cells(row: Sequence[str | None]) -> list[str]:
    cells = [(cell or "").strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _known_layout(rows: list[list[str]], delimiter: str) -> dict[str, int]:
    """MovieLens's older files have no header."""
    if delimiter in ("::", "\t") and all(_MOVIELENS_RATINGS.fullmatch(" ".join(row)) for row in rows if row):
        return {"user": 0, "item": 1, "time": 3}
    if delimiter == "::" and len(rows[0]) == 3 and rows[0][0].isdecimal():
        return {"item_id": 0, "title": 1, "categories": 2}
    return {}


def _find_header(rows: list[list[str]], roles: Sequence[Role]) -> tuple[list[str], int]:
    """The column names, and the number of rows before the data."""
    by_name = [role for role in roles if not (role.chosen or "").isdecimal()]
    if any(role.required for role in by_name):
        named = [sum(bool(role.matches(row)) for role in by_name) for row in rows]
        best = max(range(len(rows)), key=lambda row: (named[row], len(rows[row]), -row))
        return rows[best], best + 1
    # Columns were chosen by position. Every row of data has a time, so a first row without one is a header.
    times = [position for role in roles if role.name == "time" for position in role.matches(rows[0])]
    if times and not re.search(r"\d{4}|^\d", rows[0][times[0]]):
        return rows[0], 1
    return [str(position + 1) for position in range(max(map(len, rows)))], 0
