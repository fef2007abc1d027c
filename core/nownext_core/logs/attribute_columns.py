"""Reading an item file's other columns as attributes. Each column gets one type."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from nownext_core.data.catalogue import (
    MAX_ATTRIBUTES,
    MAX_TEXT_CHARACTERS,
    OWN_FIELDS,
    AttributeType,
    Catalogue,
    attribute_types,
    parse_attribute_name,
    parse_attribute_value,
)
from nownext_core.data.families import PARENT
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.columns import list_separator
from nownext_core.logs.family_column import read_parents
from nownext_core.logs.id_column import MISSING_MARKS, NULL_MARKS, SPACES
from nownext_core.logs.names import CURRENCIES
from nownext_core.logs.source import DATE
from nownext_core.logs.stored_types import correctable
from nownext_core.logs.table import Table
from nownext_core.logs.time_column import sortable_dates
from nownext_core.logs.value_column import SPREADSHEET_ERROR, read_item_numbers
from nownext_core.util.progress import counted

Values = dict[str, Any]  # By how each is written. A missing one has no entry.

_CODE = re.compile(r"0\d+|\+?\d{16,}(\.0)?")  # As a number, it would lose digits.
_LIKE_A_NUMBER = re.compile(rf"({CURRENCIES})?[^\w/]*\d[\d\W]*([eE][-+]?\d+|{CURRENCIES})?")
_LIKE_A_DATE = re.compile(rf"((?!\d{{8}}){DATE}|\d\d?/\d\d?/\d\d|[A-Z][a-z]+ \d\d?, \d{{4}})( \d\d?:.*)?")
_SORTABLE = re.compile(r"\d{4}-\d\d-\d\d|\d{8}")
_SHARE_OF_NUMBERS = 0.8  # In a column with fewer, words are no mistake.
_SHARE_OF_EXPECTED_NUMBERS = 0.5


def read_attributes(table: Table, stored: Catalogue, item_ids: Collection[str]) -> dict[str, list[Any]]:
    """Return a value for each row, by name. A column that could have several types gets that of the stored records."""
    known = attribute_types(stored)
    may_be_numbers = correctable(stored, item_ids)
    attributes: dict[str, list[Any]] = {}
    if (parents := read_parents(table)) is not None:
        attributes[PARENT] = parents
    for name, (column, stated) in table.others.items():
        if name == PARENT:
            continue
        if name == table.labels.get("value"):  # The price, which many shops export as text.
            stated = None
        try:
            if name in OWN_FIELDS:
                raise ValueError("is the name of a field of the item itself")
            if len(attributes) >= MAX_ATTRIBUTES:
                table.note(f"Only the first {MAX_ATTRIBUTES} other columns are attributes.")
                break
            values = _read(table, column, stated, known.get(parse_attribute_name(name)), name in may_be_numbers)
        except ValueError as error:
            table.note(f"Column {quoted(name)} is not an attribute: it {error}.")
            continue
        attributes[name] = list(map(values.get, table.cells(column)))
    return attributes


def _split_list(text: str, separator: str) -> list[str] | None:
    return [part.strip() for part in text.split(separator) if part.strip()] or None


def _read(
    table: Table, column: str, stated: AttributeType | None, known: AttributeType | None, may_be_numbers: bool
) -> Values:
    """`stated` is the file's own type for the column, if it has one."""
    rows = table.db.execute(
        f"""SELECT written, bare, bare IN {MISSING_MARKS} OR bare = 'n/a'
            FROM (SELECT DISTINCT {column} AS written, trim({column}, {SPACES}) AS bare FROM raw)
            WHERE bare <> '' {"" if stated else f"AND bare NOT IN {NULL_MARKS}"}"""
    ).fetchall()
    texts = {written: bare for written, bare, _ in rows}
    given = {written: bare for written, bare, may_be_missing in rows if not may_be_missing}
    separator = None if stated == "list" else list_separator(table.labels[column])
    kind = stated or known or ("list" if separator else None)
    if kind in (None, "boolean") and given and {text.lower() for text in given.values()} <= {"true", "false"}:
        return {written: text.lower() == "true" for written, text in given.items()}
    if kind in (None, "number") or (may_be_numbers and not stated):
        numbers = _numbers(table, column, given, is_expected=kind == "number")
        if numbers is not None:
            return numbers
    if kind == "list" or (kind is None and any("|" in text for text in texts.values())):
        with suppress(ValueError):
            lists = {written: _split_list(text, separator or "|") for written, text in texts.items()}
            return {written: parse_attribute_value(values) for written, values in lists.items()}
    return _dates(table, column, given) or _short_texts(table, column, texts)


def _dates(table: Table, column: str, given: Mapping[str, str]) -> Values | None:
    """Return a column of dates in the form that compares correctly as text, unless it has that form."""
    if not all(map(_LIKE_A_DATE.fullmatch, given.values())) or all(map(_SORTABLE.match, given.values())):
        return None
    label = quoted(table.labels[column])
    if dates := sortable_dates(table, column):
        first = min(given)
        table.note(f"Column {label}: dates such as {quoted(first)} are kept as {dates[first]}, so that they compare.")
    else:
        table.note(f"Column {label}: the dates are ambiguous, and do not compare correctly. Write them as 2024-03-01.")
    return dates


def _short_texts(table: Table, column: str, texts: Mapping[str, str]) -> Values:
    """A text that is too long costs only its own item. A column that mostly has such texts is no attribute."""
    too_long = f"length(trim({column}, {SPACES})) > {MAX_TEXT_CHARACTERS}"
    long, total = table.one(f"SELECT count(*) FILTER ({too_long}), count(*) FROM raw WHERE trim({column}) <> ''")
    if 0 < long <= total / 2:
        cause = table.first_problem(column, too_long, f"has over {MAX_TEXT_CHARACTERS:,} characters.")
        table.note(f"{cause} The attribute is left out in {counted(long, 'such row')}.")
        texts = {written: text for written, text in texts.items() if len(text) <= MAX_TEXT_CHARACTERS}
    return {written: parse_attribute_value(text) for written, text in texts.items()}


def _numbers(table: Table, column: str, given: Mapping[str, str], *, is_expected: bool) -> Values | None:
    """Where numbers are expected, a cell that is none costs only its own item's value."""
    is_price = table.labels[column] == table.labels.get("value")
    is_expected |= is_price
    texts = [text for text in given.values() if not re.fullmatch(SPREADSHEET_ERROR, text)]
    alike = sum(bool(_LIKE_A_NUMBER.fullmatch(text)) for text in texts)
    if alike < (_SHARE_OF_EXPECTED_NUMBERS if is_expected else _SHARE_OF_NUMBERS) * len(texts):
        return None
    if not is_expected and any(re.match(r"\d+[-/:]\d|\d\d?\.\d\d?\.\d{4}", text) for text in texts):
        return None
    if any(map(_CODE.fullmatch, texts)):
        return None
    try:
        read_item_numbers(table, column, "price" if is_price else "value", is_lenient=is_expected)
    except NownextError as error:
        table.note(f"Column {table.labels[column]!r} is read as text. {error}")
        return None
    return dict(table.db.execute("SELECT written, amount FROM amounts").fetchall())
