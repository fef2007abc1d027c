"""Reading an item file's other columns as attributes. Each column gets one type."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nownext_core.data.catalogue import (
    MAX_ATTRIBUTES,
    MAX_TEXT_CHARACTERS,
    OWN_FIELDS,
    AttributeType,
    parse_attribute_name,
    parse_attribute_value,
)
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.id_column import MISSING_MARKS, NULL_MARKS, SPACES
from nownext_core.logs.names import CURRENCIES
from nownext_core.logs.table import Table
from nownext_core.logs.value_column import read_values
from nownext_core.util.progress import counted

Values = dict[str, Any]  # By how each is written. A missing one has no entry.

_CODE = re.compile(r"0\d+|\+?\d{16,}(\.0)?")  # As a number, it would lose digits.
_LIKE_A_NUMBER = re.compile(rf"({CURRENCIES})?[^\w/]*\d[\d\W]*([eE][-+]?\d+|{CURRENCIES})?")
_SHARE_OF_NUMBERS_TO_MENTION = 0.8


def read_attributes(table: Table, known: Mapping[str, AttributeType]) -> dict[str, list[Any]]:
    """By name, a value for each row. Where a column could have several types, the `known` one is taken."""
    attributes: dict[str, list[Any]] = {}
    for name, (column, stated) in table.others.items():
        try:
            if name in OWN_FIELDS:
                raise ValueError("is the name of a field of the item itself")
            if len(attributes) >= MAX_ATTRIBUTES:
                table.note(f"Only the first {MAX_ATTRIBUTES} other columns are attributes.")
                break
            values = _read(table, column, stated, known.get(parse_attribute_name(name)))
        except ValueError as error:
            table.note(f"Column {quoted(name)} is not an attribute: it {error}.")
            continue
        cells = table.db.sql(f"SELECT coalesce({column}, '') AS cell FROM raw ORDER BY rowid").fetchnumpy()["cell"]
        attributes[name] = list(map(values.get, cells))
    return attributes


def _split_list(text: str | None) -> list[str] | None:
    return [part.strip() for part in (text or "").split("|") if part.strip()] or None


def _read(table: Table, column: str, stated: AttributeType | None, known: AttributeType | None) -> Values:
    """`stated` is the file's own type for the column, if it has one."""
    rows = table.db.execute(
        f"""SELECT written, bare, bare IN {MISSING_MARKS} OR bare = 'n/a'
            FROM (SELECT DISTINCT {column} AS written, trim({column}, {SPACES}) AS bare FROM raw)
            WHERE bare <> '' {"" if stated else f"AND bare NOT IN {NULL_MARKS}"}"""
    ).fetchall()
    texts = {written: bare for written, bare, _ in rows}
    given = {written: bare for written, bare, may_be_missing in rows if not may_be_missing}
    kind = stated or known
    if kind in (None, "boolean") and given and {text.lower() for text in given.values()} <= {"true", "false"}:
        return {written: text.lower() == "true" for written, text in given.items()}
    if kind in (None, "number") and (numbers := _numbers(table, column, given, kind is not None)) is not None:
        return numbers
    if kind == "list" or (kind is None and any("|" in text for text in texts.values())):
        with suppress(ValueError):
            return {written: parse_attribute_value(_split_list(text)) for written, text in texts.items()}
    return _short_texts(table, column, texts)


def _short_texts(table: Table, column: str, texts: Mapping[str, str]) -> Values:
    """A text that is too long costs only its own item. A column that mostly has such texts is no attribute."""
    too_long = f"length(trim({column}, {SPACES})) > {MAX_TEXT_CHARACTERS}"
    long, total = table.one(f"SELECT count(*) FILTER ({too_long}), count(*) FROM raw WHERE trim({column}) <> ''")
    if 0 < long <= total / 2:
        cause = table.first_problem(column, too_long, f"has over {MAX_TEXT_CHARACTERS:,} characters.")
        table.note(f"{cause} The attribute is left out in {counted(long, 'such row')}.")
        texts = {written: text for written, text in texts.items() if len(text) <= MAX_TEXT_CHARACTERS}
    return {written: parse_attribute_value(text) for written, text in texts.items()}


def _numbers(table: Table, column: str, given: Mapping[str, str], expected: bool) -> Values | None:
    if not expected:
        alike = sum(bool(_LIKE_A_NUMBER.fullmatch(text)) for text in given.values())
        dates = (re.match(r"\d+[-/:]\d", text) for text in given.values())
        if alike < _SHARE_OF_NUMBERS_TO_MENTION * len(given) or any(dates):
            return None
    if any(map(_CODE.fullmatch, given.values())):
        return None
    try:
        read_values(table, "true", column)
    except NownextError as error:
        table.note(f"Column {table.labels[column]!r} is read as text. {error}")
        return None
    return dict(table.db.execute("SELECT written, amount FROM amounts").fetchall())
