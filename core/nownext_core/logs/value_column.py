"""Reading a column of amounts, as programs and spreadsheets write them."""

from nownext_core.logs.id_column import MISSING_MARKS
from nownext_core.logs.names import CURRENCIES
from nownext_core.logs.table import Table

_SPACE, _CURRENCY = r"[\s\p{Zs}]", rf"\p{{Sc}}|{CURRENCIES}"
# Each is replaced in turn, which leaves digits, points, commas, and any minus in front.
_CLEANING = (
    (rf"^{_SPACE}+|{_SPACE}*({_CURRENCY}){_SPACE}*|{_SPACE}+$", ""),  # Outer spaces, and a currency.
    (r"[\p{Zs}''\x{2019}](\d{3})\b", r"\1"),  # A space or an apostrophe between thousands.
    (r"\x{2212}", "-"),
    (r"^(?:\((.+)\)|(.+)-)$", r"-\1\2"),  # Brackets, or a minus at the end.
)
_WITH_POINT = r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_WITH_COMMA = r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?"


def read_values(table: Table, rows: str, column: str = "value") -> None:
    """Make the table `amounts` (written, amount) from the rows that meet a condition. A missing value has no row."""
    bare = column
    for pattern, replacement in _CLEANING:
        bare = f"regexp_replace({bare}, '{pattern}', '{replacement}', 'g')"
    table.db.execute(
        rf"""CREATE OR REPLACE TABLE amounts AS
             SELECT written, contains(bare, ',') AS has_comma, regexp_extract(written, '{_CURRENCY}') AS currency,
                    if(regexp_full_match(bare, '{_WITH_POINT}'), replace(bare, ',', ''), NULL)::DOUBLE AS amount,
                    if(regexp_full_match(bare, '{_WITH_COMMA}'),
                       replace(replace(bare, '.', ''), ',', '.'), NULL)::DOUBLE AS by_comma
             FROM (SELECT {column} AS written, {bare} AS bare FROM (SELECT DISTINCT {column} FROM raw WHERE {rows}))
             WHERE bare NOT IN {MISSING_MARKS} AND bare NOT IN ('', 'n/a', '-nan')"""
    )

    def refuse(condition: str, problem: str) -> None:
        table.refuse_first(column, f"{rows} AND {column} IN (SELECT written FROM amounts WHERE {condition})", problem)

    def note(text: str) -> None:
        table.note(f"Column {table.labels[column]!r}: {text}")

    refuse("NOT coalesce(isfinite(coalesce(amount, by_comma)), false)", "is not a finite number.")
    usual_currency = "(SELECT mode(currency) FROM amounts WHERE currency <> '')"
    refuse(f"currency NOT IN ('', {usual_currency})", "has another currency than other rows. Use one for all.")
    counts = "count(amount), count(by_comma), count(*) FILTER (amount <> by_comma)"
    by_point, by_comma, either_way = table.one(f"SELECT {counts} FROM amounts")
    if by_comma > by_point:
        table.db.execute("UPDATE amounts SET amount = by_comma")
    refuse("amount IS NULL", "has another decimal mark than other rows. Use one for all.")
    if by_comma > by_point:
        note("the comma is read as the decimal mark.")
    elif by_comma == by_point and either_way:
        refuse("has_comma", "could have a decimal comma or a thousands comma. Write the values with a decimal point.")
        note("the point in numbers like 1.234 is read as the decimal mark. If it separates thousands, remove it.")
