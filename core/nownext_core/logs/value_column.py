"""Reading a column of amounts, as programs and spreadsheets write them."""

from nownext_core.logs.id_column import MISSING_MARKS
from nownext_core.logs.table import Table

# Without spaces, currency signs and Swiss thousands marks. A typeset minus, a minus at the end and brackets all
# become a plain minus in front.
_SIGNS_GONE = r"regexp_replace(replace(value, chr(8722), '-'), '[\s\p{Zs}\p{Sc}''\x{2019}]', '', 'g')"
_BARE = rf"regexp_replace({_SIGNS_GONE}, '^(?:\((.+)\)|(.+)-)$', '-\1\2')"
_WITH_POINT = r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_WITH_COMMA = r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?"


def read_values(table: Table, rows: str) -> None:
    """Make the table `amounts` (written, amount) from the rows that meet a condition. A missing value has no row."""
    table.db.execute(
        f"""CREATE TABLE amounts AS
            SELECT written, contains(bare, ',') AS has_comma,
                   if(regexp_full_match(bare, '{_WITH_POINT}'), replace(bare, ',', ''), NULL)::DOUBLE AS amount,
                   if(regexp_full_match(bare, '{_WITH_COMMA}'),
                      replace(replace(bare, '.', ''), ',', '.'), NULL)::DOUBLE AS by_comma
            FROM (SELECT value AS written, {_BARE} AS bare FROM (SELECT DISTINCT value FROM raw WHERE {rows}))
            WHERE bare <> '' AND bare NOT IN {MISSING_MARKS} AND bare NOT IN ('n/a', '-nan')"""
    )

    def refuse(condition: str, problem: str) -> None:
        table.refuse_first("value", f"{rows} AND value IN (SELECT written FROM amounts WHERE {condition})", problem)

    by_point, by_comma = table.one("SELECT count(amount), count(by_comma) FROM amounts")
    if by_comma > by_point:
        table.db.execute("UPDATE amounts SET amount = by_comma")
    refuse("amount IS NULL OR NOT isfinite(amount)", "is not a finite number.")
    if by_comma == by_point:
        refuse("has_comma", "could have a decimal comma or a thousands comma. Write the values with a decimal point.")
    if by_comma > by_point:
        table.note(f"Column {table.labels['value']!r}: the comma is read as the decimal mark.")
