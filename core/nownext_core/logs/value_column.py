"""Reading a column of amounts, as programs and spreadsheets write them."""

from nownext_core.data.fields import OptionalField
from nownext_core.logs.id_column import MISSING_MARKS
from nownext_core.logs.names import CURRENCIES
from nownext_core.logs.table import RowError, Table
from nownext_core.util.progress import counted

SPREADSHEET_ERROR = r"#[\w/]+[!?]|#N/A|#NV"  # Such as #REF!, in any language.
_SPACE, _CURRENCY = r"[\s\p{Zs}]", rf"\p{{Sc}}|{CURRENCIES}"
_ASCII = "0123456789.,+-"
_FULL_WIDTH = "".join(chr(ord(character) + 0xFEE0) for character in _ASCII)  # As East Asian keyboards write them.
# Each is replaced in turn, which leaves digits, points, commas, and any minus in front.
_CLEANING = (
    (rf"^{_SPACE}+|{_SPACE}*({_CURRENCY}){_SPACE}*|{_SPACE}+$", ""),  # Outer spaces, and a currency.
    (r"[\p{Zs}''\x{2019}](\d{3})\b", r"\1"),  # A space or an apostrophe between thousands.
    (r"\x{2212}", "-"),
    (r"^(?:\((.+)\)|(.+)-)$", r"-\1\2"),  # Brackets, or a minus at the end.
)
_WITH_POINT = r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_WITH_COMMA = r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?"
_NOT_A_NUMBER = "NOT coalesce(isfinite(coalesce(amount, by_comma)), false)"


def read_guessed_values(table: Table, rows: str, field: OptionalField) -> bool:
    """Do as `read_values` for a column that only has a field's name, and return whether it holds that field.

    It loses its role if it mostly holds something else. A word in place of a number is no value. A number that cannot
    be read stops the reading.
    """
    name = field.name
    _clean(table, rows, name)
    cells = f'FROM raw JOIN amounts ON raw."{name}" = written WHERE {rows}'
    is_word = r"(NOT regexp_matches(written, '\p{Nd}') OR trim(written) = '#DIV/0!')"
    numbers, words, total = table.one(
        f"SELECT count(coalesce(amount, by_comma)), count_if({is_word}), count(*) {cells}"
    )
    if total and (not numbers or 2 * numbers < total - words):
        table.note(f"Column {table.labels.pop(name)!r} is not used as the {name}: it does not hold numbers.")
        return False
    _leave_out(table, rows, name, is_word, noun=name)
    try:
        _settle(table, rows, name)
    except RowError as error:
        raise RowError(f"{error} If the column does not hold the events' {name}s, pass {field.flag} ''.") from None
    return True


def read_item_numbers(table: Table, column: str, noun: str, *, is_lenient: bool) -> None:
    """As `read_values`, but a spreadsheet's error costs only its own item's number. If lenient, any bad cell does."""
    _clean(table, "true", column)
    is_error = f"regexp_full_match(trim(written), '{SPREADSHEET_ERROR}')"
    _leave_out(table, "true", column, _NOT_A_NUMBER if is_lenient else is_error, noun)
    _settle(table, "true", column)


def read_values(table: Table, rows: str, column: str) -> None:
    """Make the table `amounts` (written, amount) from the rows that meet a condition. A missing value has no row."""
    _clean(table, rows, column)
    _settle(table, rows, column)


def _clean(table: Table, rows: str, column: str) -> None:
    """Make `amounts`, with each spelling read both by a decimal point and by a decimal comma."""
    bare = f"translate(written, '{_FULL_WIDTH}', '{_ASCII}')"
    for pattern, replacement in _CLEANING:
        bare = f"regexp_replace({bare}, '{pattern}', '{replacement}', 'g')"
    table.db.execute(
        rf"""CREATE OR REPLACE TABLE amounts AS
             SELECT written, contains(bare, ',') AS has_comma, regexp_extract(written, '{_CURRENCY}') AS currency,
                    if(regexp_full_match(bare, '{_WITH_POINT}'), replace(bare, ',', ''), NULL)::DOUBLE AS amount,
                    if(regexp_full_match(bare, '{_WITH_COMMA}'),
                       replace(replace(bare, '.', ''), ',', '.'), NULL)::DOUBLE AS by_comma
             FROM (SELECT written, {bare} AS bare FROM (SELECT DISTINCT "{column}" AS written FROM raw WHERE {rows}))
             WHERE bare NOT IN {MISSING_MARKS} AND bare NOT IN ('', 'n/a', '-nan')"""
    )


def _rows_with(rows: str, column: str, condition: str) -> str:
    """Return a condition for those of the rows whose amount meets a condition."""
    return f'{rows} AND "{column}" IN (SELECT written FROM amounts WHERE {condition})'


def _leave_out(table: Table, rows: str, column: str, condition: str, noun: str) -> None:
    cells = _rows_with(rows, column, condition)
    if cause := table.first_problem(column, cells, "is not a number."):
        (count,) = table.one(f"SELECT count(*) FROM raw WHERE {cells}")
        table.note(f"{cause} There is no {noun} in {counted(count, 'such row')}.")
        table.db.execute(f"DELETE FROM amounts WHERE {condition}")


def _settle(table: Table, rows: str, column: str) -> None:
    """Choose the decimal mark, and refuse what does not fit it."""

    def refuse(condition: str, problem: str) -> None:
        table.refuse_first(column, _rows_with(rows, column, condition), problem)

    def note(text: str) -> None:
        table.note(f"Column {table.labels[column]!r}: {text}")

    refuse(_NOT_A_NUMBER, "is not a finite number.")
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
