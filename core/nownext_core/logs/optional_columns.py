"""Reading the columns of an event's optional fields."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nownext_core.data.events import Labels
from nownext_core.data.fields import TIMEZONE, OptionalField
from nownext_core.data.log import Column
from nownext_core.logs.id_column import ids_in_order, make_id_table
from nownext_core.logs.table import RowError, Table
from nownext_core.logs.timezone_column import read_timezones
from nownext_core.logs.value_column import read_guessed_values, read_values
from nownext_core.util.packed_texts import PackedTexts


class Selection(NamedTuple):
    """The SQL that fetches one more column with the rows of `raw`."""

    expression: str
    join: str = ""
    texts: Sequence[str] | None = None  # For a field of texts: what the fetched numbers stand for.

    def as_column(self, fetched: NDArray[Any]) -> Column:
        return fetched if self.texts is None else Labels(self.texts, fetched)


def read_optional(table: Table, field: OptionalField, rows: str) -> Selection | None:
    """Parse a field's cells in the rows that meet a condition. Return None if the table has no column for it."""
    if field.name not in table.labels:
        return None
    return _read_numbers(table, field, rows) if field.is_number else _read_texts(table, field, rows)


def _read_numbers(table: Table, field: OptionalField, rows: str) -> Selection | None:
    if field.name in table.named:
        read_values(table, rows, field.name)
    elif not read_guessed_values(table, rows, field):
        return None
    parsed = f"{field.name}_amounts"
    table.db.execute(f"ALTER TABLE amounts RENAME TO {parsed}")
    return Selection(f"coalesce({parsed}.amount, 'nan')", _join(field, parsed))


def _read_texts(table: Table, field: OptionalField, rows: str) -> Selection:
    texts: Sequence[str]
    if field is TIMEZONE:
        texts = ["", *read_timezones(table, rows, is_named=field.name in table.named)]
    else:
        try:
            make_id_table(table, field.name)
        except RowError as error:
            plural = field.name.replace("_", " ") + "s"
            raise RowError(f"{error} To read the log without {plural}, pass {field.flag} ''.") from None
        texts = PackedTexts(chain([""], ids_in_order(table, field.name)))  # Each row may have its own.
    parsed = f"{field.name}s"
    return Selection(f"coalesce({parsed}.number + 1, 0)", _join(field, parsed), texts)


def _join(field: OptionalField, parsed: str) -> str:
    return f'LEFT JOIN {parsed} ON raw."{field.name}" = {parsed}.written'
