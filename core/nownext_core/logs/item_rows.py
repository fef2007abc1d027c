"""Making one record of an item's rows: its corrections, its translations, its variants and its pictures."""

import re

from nownext_core.errors import quoted
from nownext_core.logs.columns import plain
from nownext_core.logs.names import SCOPES
from nownext_core.logs.table import Table

UNTITLED = "(trim(coalesce(title, '')) = '')"
_LANGUAGE = r"[a-z]{2}([-_][A-Za-z]{2})?|default|"


def join_rows(table: Table) -> dict[str, int]:
    """Return the row of each item, in file order, after filling its empty cells from the rows that add to it.

    Of rows for several languages or stores, the default one counts, and of a product's rows the one with the title.
    Otherwise the last row counts, and it replaces the earlier ones unless it is much emptier.
    """
    cells = [f'"{name}"' for name in table.labels if name != "item_id"]
    distinct = {table.labels[cell.strip('"')]: cell for cell in cells}.values()  # A column may have two roles.
    filled = " + ".join(f"(NOT {_is_empty(cell)})::INT" for cell in distinct) or "0"
    table.db.execute(
        f"""CREATE TABLE repeated AS
            SELECT raw.*, raw.rowid AS row, name AS item, {filled} AS filled,
                   {UNTITLED if "title" in table.labels else "false"} AS untitled
            FROM raw JOIN item_ids ON item_id = written QUALIFY count(*) OVER (PARTITION BY name) > 1"""
    )
    kept: dict[str, int] = {}
    if cells and table.one("SELECT 1 FROM repeated LIMIT 1"):
        kept = _fill_repeated(table, cells)
    _fill_variants(table, cells)
    if cells:  # A row that is no item, such as one of units, must not decide a column's type.
        blanks = ", ".join(f"{cell} = NULL" for cell in cells)
        table.db.execute(f"UPDATE raw SET {blanks} WHERE coalesce(item_id, '') NOT IN (SELECT written FROM item_ids)")
    rows = table.db.execute("SELECT name, raw.rowid FROM raw JOIN item_ids ON item_id = written ORDER BY raw.rowid")
    return dict(rows.fetchall()) | kept


def _is_empty(cell: str) -> str:
    return f"""trim(coalesce({cell}, ''), ' "') = ''"""  # Categories are kept as JSON.


def _fill_repeated(table: Table, cells: list[str]) -> dict[str, int]:
    column = _scope_column(table)
    scope = f"trim(coalesce({column}, ''))" if column else "''"
    is_variant = "untitled" if "product" in table.labels else "false"
    table.db.execute(
        f"""CREATE TABLE ranked AS
            SELECT *, row_number() OVER (PARTITION BY item ORDER BY scope NOT IN ('', 'default'), first_in_scope,
                                         {is_variant}, if({is_variant}, row, -row)) AS place
            FROM (SELECT *, {scope} AS scope, min(row) OVER (PARTITION BY {scope}) AS first_in_scope FROM repeated);
            CREATE TABLE donors AS
            SELECT other.*, kept.row AS kept FROM ranked other JOIN ranked kept USING (item)
            WHERE kept.place = 1 AND other.place > 1
                  AND (other.scope <> kept.scope OR (other.untitled AND other.row > kept.row)
                       OR kept.untitled OR other.filled >= greatest(2 * kept.filled, kept.filled + 2))"""
    )
    if cells := [cell for cell in cells if cell != f'"{column}"']:
        best = ", ".join(f"arg_min({cell}, place) FILTER (NOT {_is_empty(cell)}) AS {cell}" for cell in cells)
        _fill(table, cells, f"SELECT kept AS target, {best} FROM donors GROUP BY kept")
    (joined,) = table.one("SELECT count(*) FROM donors")
    table.skipped["joined with another row of the item"] = joined
    table.skipped["replaced by a later row"] = table.one("SELECT count(*) FROM ranked WHERE place > 1")[0] - joined
    if column:
        table.note(
            f"An item has a row for each value of column {quoted(table.labels[column])}. "
            "The default or first one counts, and the others only fill its empty cells."
        )
    return dict(table.db.execute("SELECT item, row FROM ranked WHERE place = 1").fetchall())


def _scope_column(table: Table) -> str | None:
    """Return the column of `raw` that gives each of an item's rows its language or store, by its name or its values."""
    for name, (column, _) in table.others.items():
        cell = f"trim(coalesce({column}, ''))"
        fits = "true" if re.fullmatch(SCOPES, plain(name)) else f"regexp_full_match({cell}, '{_LANGUAGE}')"
        by_item = f"SELECT bool_and({fits}) AS fits, count(DISTINCT {cell}) AS scopes FROM repeated GROUP BY item"
        if table.one(f"SELECT bool_and(fits) AND median(scopes) > 1 FROM ({by_item})")[0]:
            return column
    return None


def _fill_variants(table: Table, cells: list[str]) -> None:
    """Shops name a product in its first row only. A later row without a title gets its empty cells from there."""
    if {"product", "title"} <= table.labels.keys():
        _fill(
            table,
            cells,
            f"""SELECT variant.row AS target, titled.*
                FROM (SELECT rowid AS row, product FROM raw WHERE product <> '' AND {UNTITLED}) variant
                ASOF JOIN (SELECT rowid AS row, * FROM raw WHERE NOT {UNTITLED}) titled
                ON variant.product = titled.product AND variant.row > titled.row""",
        )


def _fill(table: Table, cells: list[str], donors: str) -> None:
    """Fill the empty cells of `raw` from a query, whose column `target` has the rowid."""
    changes = ", ".join(f"{cell} = if({_is_empty(f'raw.{cell}')}, donor.{cell}, raw.{cell})" for cell in cells)
    table.db.execute(f"UPDATE raw SET {changes} FROM ({donors}) donor WHERE raw.rowid = donor.target")
