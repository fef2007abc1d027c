"""Delimited text. DuckDB finds the delimiter; which row is the header is decided here."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.columns import Role, named
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import DATE, MAX_LINE_BYTES, Column, Source, literal, looks_like_a_time

_ROWS_ABOVE_HEADER = 20
_MOVIELENS_RATINGS = re.compile(r"\S+ \S+ [0-5](\.\d)? \d{9,10}")
_WHOLLY_QUOTED = r'"((?:[^"]|"")*)"'
NEVER_CLOSED = "a double quote that is never closed"
INVALID_STATE = "invalid state"
_ROWS_IN_QUOTES = (
    "has a double quote that encloses the rows after it. Remove the quote. "
    "If those lines are really one value, save the file as JSON Lines or Parquet."
)


class Quotes(Enum):
    """The ways to read a file's double quotes."""

    ON_ONE_LINE = auto()  # The quick way.
    OVER_LINES = auto()
    AS_TEXT = auto()  # Each line is a row, and must have every field.
    ANY_LINE_ENDS = auto()  # As OVER_LINES, but DuckDB checks less.


def delimited_source(
    db: duckdb.DuckDBPyConnection, file: str, roles: Sequence[Role], options: LogOptions, quotes: Quotes
) -> Source:
    """`file` is the first arguments of DuckDB's reader."""
    mark, strict = literal("" if quotes is Quotes.AS_TEXT else '"'), quotes in (Quotes.ON_ONE_LINE, Quotes.OVER_LINES)
    file += (
        f", max_line_size={MAX_LINE_BYTES}, header=false, comment='', quote={mark}, escape={mark}, null_padding=true"
    ) + (f", skip={options.skip_rows}" if options.skip_rows else "")

    def dialect(delimiter: str | None) -> tuple[str, int, str]:
        delimiter, width = _sniff(db, file + (f", delim={literal(delimiter)}" if delimiter else ""), strict)
        # Nothing else is left to the sniffer, which would drop rows that it takes for a preamble.
        # More columns than it saw show up any row that is too wide. Only a missing field is NULL.
        columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width + spare))
        reading = f"{file}, auto_detect=false, delim={literal(delimiter)}, nullstr=chr(1), columns={{{columns}}}"
        return delimiter, width, f"{reading}, strict_mode={strict}"

    def cell(position: int) -> str:
        name = f"c{position}"
        bare = f"""if(regexp_full_match({name}, '{_WHOLLY_QUOTED}'), replace({name}[2:-2], '""', '"'), {name})"""
        return bare if quotes is Quotes.AS_TEXT else name

    def head() -> list[list[str]]:
        cells = ", ".join(map(cell, range(width + 1)))
        query = f"SELECT {cells} FROM read_csv({reading}, parallel=false) LIMIT {_ROWS_ABOVE_HEADER}"
        return [_cells(row) for row in db.execute(query).fetchall()]

    spare = 1 if strict else 16  # Only the strict reader refuses a row that is wider still.
    delimiter, width, reading = dialect(options.delimiter)
    rows = head()
    if not any(rows):
        raise NownextError("the file is empty.")
    if not options.delimiter and rows[0] and re.match(r"\d+::", rows[0][0]):
        delimiter, width, reading = dialect("::")
        rows = head()
    if not options.delimiter and width == 1 and rows[0] and re.search(r"[,;\t|]", rows[0][0]):
        raise NownextError(f"no delimiter fits every row. Look for {NEVER_CLOSED}, or pass --delimiter.")
    positions = _known_layout(rows, delimiter)
    header, rows_above = _find_header(rows, [role for role in roles if role.name not in positions])
    fields = [f"c{position}" for position in range(width + spare)]
    ids = [fields[at] for role in roles if role.required for at in role.matches(header)]
    times = [at for role in roles if role.name == "time" for at in role.matches(header)]
    marks = _marks(fields[: len(header)], fields[len(header) :], ids, times, delimiter, quotes)
    if len(header) > 1 and not any(role.name == "time" for role in roles):
        marks["lone"] = "if(c1 IS NULL AND regexp_matches(trim(c0), '^```| '), 'yes', NULL)"  # A fence or a footer.
        marks["short"] = f"if({fields[len(header) - 1]} IS NULL, 'yes', NULL)"
    return Source(
        db,
        f"read_csv({reading}, parallel={quotes in (Quotes.ON_ONE_LINE, Quotes.AS_TEXT)})",
        [Column(name, cell(position), untyped=True) for position, name in enumerate(header)],
        first_row=(options.skip_rows or 0) + 1,
        rows_above=rows_above,
        has_header=rows_above > 0,
        positions=positions,
        marks=marks,
        empty=f"trim(concat({', '.join(fields)})) = ''",
    )


def has_mixed_line_ends(db: duckdb.DuckDBPyConnection, file: str) -> bool:
    """The strict reader refuses those even where it reads each line whole."""
    whole = "auto_detect=false, header=false, quote='', escape='', delim=chr(1), columns={line: 'VARCHAR'}"
    try:
        db.execute(f"SELECT count(line) FROM read_csv({file}, {whole})")
    except duckdb.Error as error:
        return INVALID_STATE in str(error)
    return False


def _sniff(db: duckdb.DuckDBPyConnection, file: str, strict: bool) -> tuple[str, int]:
    query = f"SELECT Delimiter, len(Columns) FROM sniff_csv({file}, all_varchar=true, parallel=false, strict_mode="
    try:
        delimiter, width = db.execute(f"{query}{strict})").fetchall()[0]
    except duckdb.InvalidInputException:  # The reader then names the line and the cause, which the sniffer does not.
        delimiter, width = db.execute(f"{query}false)").fetchall()[0]
    return delimiter, width


def _marks(
    fields: list[str], surplus: list[str], ids: list[str], times: list[int], delimiter: str, quotes: Quotes
) -> dict[str, str]:
    beyond, between = ", ".join(surplus), literal(delimiter)
    line = f"concat_ws({between}, {', '.join(fields)})"
    checks = {
        f"coalesce({beyond}) IS NOT NULL AND trim(concat({beyond})) <> ''": (
            f"has more fields than the header's {len(fields)}. Put values that hold {delimiter!r} in double quotes."
        )
    }
    marks = {}
    if quotes is not Quotes.ON_ONE_LINE:
        # A quote left open may end its row there, and take the rest of the file with it.
        short = f"{fields[-1]} IS NULL AND trim(concat({', '.join(fields)})) <> '' AND NOT starts_with(c0, '```')"
        checks[f"c0 IS NULL OR ({short})"] = f"has fewer fields than the header, or {NEVER_CLOSED}."
    if quotes is Quotes.AS_TEXT:
        for name in ids:
            checks[f"""starts_with({name}, '"') AND NOT regexp_full_match({name}, '{_WHOLLY_QUOTED}')"""] = (
                f"has {NEVER_CLOSED}."
            )
    elif quotes is not Quotes.ON_ONE_LINE:
        lines = rf"string_split(rtrim({line}, e'\r\n'), chr(10))"
        cells = f"string_split(text, {between})"
        id_at = fields.index(ids[0]) if ids else 0
        has_time = (
            f"coalesce(regexp_matches({cells}[{times[0] + 1}], '^({DATE}|[0-9]{{9}})'), false)" if times else "false"
        )
        rows = f"list_transform({lines}, lambda text: len({cells}) >= {max(len(fields), 2)} OR {has_time})"
        mostly = f"{rows}[1] AND 2 * list_sum({rows}[2:]::INT[]) >= len({lines})"
        # A time where each line would have one leaves no doubt. In an item file, an id and every field do the same.
        is_item = f"len({cells}) = {len(fields)} AND regexp_full_match({cells}[{id_at + 1}], '\\S*\\d\\S*')"
        are_rows = f"list_bool_and(list_transform({lines}[2:], lambda text: {has_time if times else is_item}))"
        checks[f"if(contains({line}, chr(10)), {rows}[1] AND {are_rows}, false)"] = _ROWS_IN_QUOTES
        marks["swallowed"] = f"if(contains({line}, chr(10)), if({mostly}, len({lines}) - 1, NULL), NULL)"
    cases = " ".join(f"WHEN {condition} THEN {literal(problem)}" for condition, problem in checks.items())
    return {"malformed": f"CASE {cases} END", **marks}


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

    def score(row: list[str]) -> int:
        """A row of data has a time, and may have a value such as `event`."""
        if any(map(looks_like_a_time, row)) and not any(_is_named(role, row) for role in roles if role.required):
            return 0
        return sum(_is_named(role, row) for role in roles if not role.aside)

    required = [role for role in roles if role.required]
    if required[1:] and all(role.is_positional for role in required) and rows[0][2:] and _is_data(rows[0], roles):
        return _numbered(rows), 0
    best = max(range(len(rows)), key=lambda at: (score(rows[at]), len(rows[at]), -at))
    if not score(rows[best]):
        best = next(at for at, row in enumerate(rows) if len(row) > len(rows[best]) // 2)
        if _is_data(rows[best], roles):
            return _numbered(rows), 0
    return rows[best], best + 1


def _numbered(rows: list[list[str]]) -> list[str]:
    return [str(position + 1) for position in range(max(map(len, rows)))]


def _is_named(role: Role, row: list[str]) -> bool:
    if role.chosen is None or role.is_positional:
        return any(role.by_tier(row))
    return any(named(name, row) for name in (role.chosen, *re.split("[.+]", role.chosen)[:1]))


def _is_data(row: list[str], roles: Sequence[Role]) -> bool:
    """For a row that has none of the usual names."""
    required = [role for role in roles if role.required]
    for role in required:
        if role.name == "time" and role.is_positional:
            return all(re.search(r"\d\d|^\d", row[at]) for at in named(str(role.chosen).split("+")[0], row))
    return not required or any(looks_like_a_time(cell) or re.fullmatch(r"[A-Z]?\d[\d.]*", cell) for cell in row)
