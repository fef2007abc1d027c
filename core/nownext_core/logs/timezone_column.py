"""Reading a column of users' time zones: IANA names, offsets, or whole minutes east of UTC."""

import re

from nownext_core.data.timezones import format_offset, parse_timezone
from nownext_core.logs.id_column import MISSING_MARKS, SPACES
from nownext_core.logs.source import literal
from nownext_core.logs.table import RowError, Table
from nownext_core.util.progress import counted

_MINUTES = re.compile(r"([+-]?[0-9]{1,3})(\.0*)?")
_OFFSET = re.compile(r"([+-])([0-9]{2}(?=[0-9]{2})|[0-9]{1,2}(?=:)):?([0-9]{2})")
_FIX = "Write a name such as Europe/Berlin, an offset such as +05:30, or minutes east of UTC."


def read_timezones(table: Table, rows: str, *, is_named: bool) -> list[str]:
    """Return the zones, and make the table `timezones` (written, number).

    A cell that is no zone costs only that zone. A column that the user has named must have at least one.
    """
    present = f"{rows} AND trim(timezone, {SPACES}) <> '' AND trim(timezone, {SPACES}) NOT IN {MISSING_MARKS}"
    query = f"SELECT timezone, count(*) FROM raw WHERE {present} GROUP BY ALL ORDER BY min(rowid)"
    counts: dict[str, int] = dict(table.db.execute(query).fetchall())
    zones = {written: zone for written in counts if (zone := _zone(written.strip()))}
    numbers = {written: abs(int(found[1])) for written in zones if (found := _MINUTES.fullmatch(written.strip()))}
    first, problem = _other_unit(numbers)
    if first:
        zones = {written: zone for written, zone in zones.items() if written not in numbers}
    if unknown := [written for written in counts if written not in zones]:
        cause = table.first_problem("timezone", f"{rows} AND timezone = {literal(first or unknown[0])}", problem)
        if is_named and not zones:
            raise RowError(f"{cause} {_FIX}")
        lost = counted(sum(counts[written] for written in unknown), "row")
        table.note(f"{cause} The zone is left out in {lost}. {_FIX}")
    names = sorted(set(zones.values()))
    places = {name: place for place, name in enumerate(names)}
    table.db.execute(
        "CREATE TABLE timezones AS SELECT unnest(?::VARCHAR[]) AS written, unnest(?::SMALLINT[]) AS number",
        [list(zones), [places[zone] for zone in zones.values()]],
    )
    return names


def _other_unit(numbers: dict[str, int]) -> tuple[str | None, str]:
    """Return a cell which shows that the numbers are not minutes, if there is one, and what to say of a bad cell.

    Hours are one mistake. The other is +0530 after a spreadsheet has made it 530: no zone is 530 minutes off.
    """
    if 0 < max(numbers.values(), default=0) <= 14:
        return next(written for written, number in numbers.items() if number), "looks like hours."
    odd = [written for written, number in numbers.items() if number % 15]
    if odd and all(number % 100 in (0, 30, 45) for number in numbers.values()):
        return odd[0], "looks like hours and minutes."
    return None, "is not a time zone."


def _zone(text: str) -> str | None:
    if minutes := _MINUTES.fullmatch(text):
        text = format_offset(int(minutes[1]))
    elif offset := _OFFSET.fullmatch(text):
        text = f"{offset[1]}{offset[2]:0>2}:{offset[3]}"
    try:
        return parse_timezone("UTC" if text == "Z" else text)
    except ValueError:
        return None
