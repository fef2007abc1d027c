"""Joining a column of dates with a column of clock times, or of the time that has passed."""

import re

from nownext_core.data.times import END_OF_TIME
from nownext_core.errors import quoted
from nownext_core.logs.columns import plain
from nownext_core.logs.id_column import SPACES
from nownext_core.logs.names import UNITS
from nownext_core.logs.source import CLOCK
from nownext_core.logs.table import Table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable

# A spreadsheet or pandas may have given the clock time a day of its own.
_BARE = rf"regexp_replace(trim(coalesce(clock, ''), {SPACES}), '^(\d{{4}}-\d\d-\d\d[T ]|0 days )', '')"


def join_clock(table: Table, time_format: str | None, rows: str) -> str | None:
    """Makes `time` the whole time, in the rows that meet a condition. Returns the format that it then has."""
    if time_format and re.search("%-?[HIMST]", time_format):
        table.db.execute(f"UPDATE raw SET time = concat(trim(time, {SPACES}), ' ', {_BARE}) WHERE {rows}")
        return time_format
    date, name = milliseconds(table, time_format, rows), plain(table.labels["clock"])
    if table.one(f"SELECT 1 FROM raw WHERE {rows} AND coalesce({date}, -1) NOT BETWEEN 0 AND {END_OF_TIME} LIMIT 1"):
        refuse_unreadable(table, date, time_format, rows)
    (first,) = table.one(f"SELECT {_BARE} FROM raw WHERE {rows} LIMIT 1")
    day = f"strftime(to_timestamp(({date}) / 1000), '%Y-%m-%d ')"
    if ":" in first:
        form, time, problem = CLOCK, f"{day} || {_BARE}", "is not a time of day, such as 08:30:00."
    elif re.search("hour|^hr?$", name):
        form, time, problem = r"([01]?\d|2[0-3])(\.0)?", f"{day} || {_BARE}::DOUBLE::INT || ':00'", "is not an hour."
    else:
        unit = next((size for pattern, size in UNITS.items() if re.search(pattern, name)), None)
        if unit is None:
            table.note(
                f"Column {quoted(table.labels['clock'])} is read as milliseconds after the date. "
                "If it is a clock, such as 1630, give both columns' pattern: --time-format '%Y-%m-%d %H%M'."
            )
        form, problem = r"\d{1,11}(\.\d+)?", "is neither a time of day nor a number that can be added to the date."
        time = f"(make_timestamp(1000 * (({date}) + ({_BARE}::DOUBLE * {unit or 1})::BIGINT))::VARCHAR || 'Z')"
    table.refuse_first("clock", f"{rows} AND NOT regexp_full_match({_BARE}, '{form}')", problem)
    table.db.execute(f"UPDATE raw SET time = {time} WHERE {rows}")
    return None
