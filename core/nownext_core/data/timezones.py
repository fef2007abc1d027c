"""A user's time zone: an IANA name, or a fixed offset from UTC such as +05:30."""

import re
from datetime import datetime
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np

from nownext_core.data.events import Labels
from nownext_core.data.times import MINUTE, SECOND
from nownext_core.util.arrays import Ints

LARGEST_OFFSET = 14 * 60  # Minutes.
_OFFSET = re.compile(r"[+-]([0-9]{2}):([0-5][0-9])")

_QUARTER = 15 * MINUTE  # Clocks change only at the start of a quarter of an hour.


def parse_timezone(value: object) -> str:
    """The same text, if it is a time zone."""
    if isinstance(value, str):
        offset = _OFFSET.fullmatch(value)
        if (int(offset[1]) * 60 + int(offset[2]) <= LARGEST_OFFSET) if offset else value in _zone_names():
            return value
    raise ValueError("must be an IANA name such as Europe/Berlin, or an offset from -14:00 to +14:00")


def format_offset(minutes_east: int) -> str:
    hours, minutes = divmod(abs(minutes_east), 60)
    return f"{'-' if minutes_east < 0 else '+'}{hours:02}:{minutes:02}"


def utc_offsets(times: Ints, zones: Labels, default: str) -> Ints:
    """How far each event's clock was ahead of UTC, in milliseconds. `default` is for events without a zone."""
    names = [name or default for name in zones.names]
    distinct, places = np.unique(times // _QUARTER * len(names) + zones.numbers, return_inverse=True)
    offsets = [_offset(names[key % len(names)], key // len(names)) for key in distinct.tolist()]
    return np.array(offsets, dtype=np.int64)[places]


def filled_timezones(zones: Labels, users: Ints) -> Labels:
    """An event without a zone takes that of its user's event before, or else that of their first that has one."""
    if "" not in zones.names:
        return zones
    positions, has_zone = np.arange(len(users)), zones.numbers != zones.names.index("")
    before = np.maximum.accumulate(np.where(has_zone, positions, 0))
    after = np.minimum.accumulate(np.where(has_zone, positions, len(users) - 1)[::-1])[::-1]
    source = np.where(has_zone[before] & (users[before] == users), before, after)
    return Labels(zones.names, zones.numbers[np.where(users[source] == users, source, positions)])


@lru_cache(maxsize=2**16)
def _offset(name: str, quarter: int) -> int:
    if fixed := _OFFSET.fullmatch(name):
        return (int(fixed[1]) * 60 + int(fixed[2])) * (-MINUTE if name[0] == "-" else MINUTE)
    offset = datetime.fromtimestamp(quarter * _QUARTER // SECOND, _zone(name)).utcoffset()
    return int(offset.total_seconds()) * SECOND if offset else 0


@cache
def _zone(name: str) -> ZoneInfo:
    """From the tzdata package, so that machines with the same packages agree."""
    with (files("tzdata") / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file, name)


@cache
def _zone_names() -> frozenset[str]:
    # The system's own list differs between machines, and has names such as "localtime".
    return frozenset((files("tzdata") / "zones").read_text(encoding="ascii").split())
