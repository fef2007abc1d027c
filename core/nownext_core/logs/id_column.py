"""Numbering a column of ids, after undoing what a spreadsheet or a trip through floats did to them."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby

from nownext_core.data.events import MAX_ID_BYTES, PLACEHOLDERS
from nownext_core.errors import quoted
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table

SPACES = literal(" \t\u00a0")
NULL_MARKS = "('\\N', 'NULL')"  # The only ones that no one uses as an id.
MISSING_MARKS = "('\\N', 'NULL', 'NA', 'N/A', '#N/A', 'NaN', 'nan', '<NA>', 'null', 'None')"
_IDS_AT_ONCE = 10_000
_BLANK = r"[\s\v\x1c-\x1f\x85\p{Z}]*"  # What Python's strip removes.
_PLACEHOLDER = literal(f"(?i){_BLANK}({'|'.join(map(re.escape, sorted(PLACEHOLDERS)))}){_BLANK}")


def number_ids(table: Table, role: str, default: str | None = None) -> list[str]:
    """Return the ids in order, and make their table."""
    make_id_table(table, role, default)
    return list(ids_in_order(table, role))


def ids_in_order(table: Table, role: str) -> Iterator[str]:
    """Yield the ids of a role's table. No other query may run before the last one."""
    found = table.db.execute(f"SELECT name FROM {role}s ORDER BY number")
    rows = chain.from_iterable(iter(partial(found.fetchmany, _IDS_AT_ONCE), []))
    return (name for (name,), _ in groupby(rows))


def make_id_table(table: Table, role: str, default: str | None = None) -> None:
    """Make the table {role}s (written, name, number). A missing id has no row.

    The work is done on distinct values, which are often far fewer than rows.
    """
    names, label = f"{role}s", table.labels.get(role)
    table.db.execute(
        f"""CREATE TABLE written AS SELECT written, nullif(written, '') AS name
            FROM (SELECT DISTINCT coalesce("{role}", '') AS written FROM raw)"""
    )

    def change(value: str, condition: str, note: str) -> None:
        if table.one(f"UPDATE written SET name = {value} WHERE {condition}")[0]:
            table.note(f"Column {label!r}: {note}")

    def refuse(condition: str, problem: str) -> None:
        if table.one(f"SELECT 1 FROM written WHERE {condition} LIMIT 1"):
            table.refuse_first(role, f'"{role}" IN (SELECT written FROM written WHERE {condition})', problem)

    def all_match(pattern: str, others: str = "false") -> bool:
        return not table.one(
            f"SELECT 1 FROM written WHERE NOT regexp_full_match(name, '{pattern}') AND NOT {others} LIMIT 1"
        )

    if role in table.untyped:
        change(f"nullif(trim(name, {SPACES}), '')", f"name <> trim(name, {SPACES})", "spaces around ids are dropped.")
        change("NULL", f"name IN {NULL_MARKS}", "NULL and \\N are read as missing.")
        change("name[2:]", r"regexp_full_match(name, '''-?\d+')", "an apostrophe before a number is dropped.")
        is_mark = f"name IN {MISSING_MARKS}"
        if all_match(r"-?\d+(\.0+)?", is_mark):
            change("NULL", is_mark, "NA, NaN and the like are read as missing.")
        rounded = (
            r"regexp_full_match(name, '\d([.,]\d+)?[eE]\+\d\d') OR regexp_full_match(name, '(9\d{15}|\d{17,})\.0')"
        )
        refuse(f"({rounded})", "is an id that was rounded as a number. Export the column as text.")
        # pandas writes a column of integers this way as soon as one is missing.
        if all_match(r"-?\d+\.0+"):
            change("split_part(name, '.', 1)", "name NOTNULL", "whole numbers like 17850.0 are read as 17850.")
    is_placeholder = f"regexp_full_match(name, {_PLACEHOLDER})"
    if default is None and (found := table.one(f"SELECT name FROM written WHERE {is_placeholder} ORDER BY 1 LIMIT 1")):
        change("NULL", is_placeholder, f"placeholders such as {quoted(found[0])} are read as missing.")
    refuse(f"strlen(name) > {MAX_ID_BYTES}", f"is longer than {MAX_ID_BYTES} bytes.")
    table.db.execute(
        f"""CREATE TABLE {names} AS
            SELECT *, (dense_rank() OVER (ORDER BY name) - 1)::INTEGER AS number
            FROM (SELECT written, coalesce(name, {literal(default)}) AS name FROM written) WHERE name NOTNULL;
            DROP TABLE written"""
    )
