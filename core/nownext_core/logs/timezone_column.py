"""Reading a column of users' time zones: IANA names, offsets, or whole minutes east of UTC."""

import re

from nownext_core.data.timezones import format_offset, parse_timezone
from nownext_core.logs.id_column import MISSING_MARKS, SPACES
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table

_MINUTES = re.compile(r"([+-]?[0-9]{1,3})(\.0*)?")
_OFFSET = re.compile(r"([+-])([0-9]{2}(?=[0-9]{2})|[0-9]{1,2}(?=:)):?([0-9]{2})")
_MOST_SPELLINGS = 10_000  # Far more than there are zones, so the column is something else.
_PROBLEM = "is not a time zone. Write a name such as Europe/Berlin, an offset such as +05:30, or minutes east of UTC."


def read_timezones(table: Table, rows: str) -> list[str]:
    """Returns the zones, after the empty text for none, and makes the table `timezones` (written, number)."""
    present = f"{rows} AND trim(timezone, {SPACES}) <> '' AND trim(timezone, {SPACES}) NOT IN {MISSING_MARKS}"
    query = f"SELECT timezone FROM raw WHERE {present} GROUP BY ALL ORDER BY min(rowid) LIMIT {_MOST_SPELLINGS + 1}"
    zones: dict[str, str] = {}
    for (written,) in table.db.execute(query).fetchall():
        if (zone := _zone(written.strip())) is None or len(zones) == _MOST_SPELLINGS:
            table.refuse_first("timezone", f"{rows} AND timezone = {literal(written)}", _PROBLEM)
        zones[written] = zone or ""
    _refuse_other_units(table, rows, [abs(int(m[1])) for text in zones if (m := _MINUTES.fullmatch(text.strip()))])
    names = ["", *sorted(set(zones.values()))]
    numbers = {name: number for number, name in enumerate(names)}
    table.db.execute(
        "CREATE TABLE timezones AS SELECT unnest(?::VARCHAR[]) AS written, unnest(?::SMALLINT[]) AS number",
        [list(zones), [numbers[zone] for zone in zones.values()]],
    )
    return names


def _refuse_other_units(table: Table, rows: str, numbers: list[int]) -> None:
    """Hours are one mistake. The other is +0530 after a spreadsheet has made it 530: no zone is 530 minutes off."""
    fix = "Write minutes east of UTC, or offsets such as +05:30."
    if 0 < max(numbers, default=0) <= 14:
        table.refuse_first("timezone", f"{rows} AND TRY_CAST(timezone AS DOUBLE) <> 0", f"looks like hours. {fix}")
    if all(number % 100 in (0, 30, 45) for number in numbers) and any(number % 15 for number in numbers):
        odd = f"{rows} AND TRY_CAST(timezone AS DOUBLE) % 15 <> 0"
        table.refuse_first("timezone", odd, f"looks like hours and minutes. {fix}")


def _zone(text: str) -> str | None:
    if minutes := _MINUTES.fullmatch(text):
        text = format_offset(int(minutes[1]))
    elif offset := _OFFSET.fullmatch(text):
        text = f"{offset[1]}{offset[2]:0>2}:{offset[3]}"
    try:
        return parse_timezone("UTC" if text == "Z" else text)
    except ValueError:
        return None
