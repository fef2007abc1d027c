"""A user's time zone: an IANA name, or a fixed offset from UTC such as +05:30."""

import re
from functools import cache
from importlib.resources import files

LARGEST_OFFSET = 14 * 60  # Minutes.
_OFFSET = re.compile(r"[+-]([0-9]{2}):([0-5][0-9])")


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


@cache
def _zone_names() -> frozenset[str]:
    # The system's own list differs between machines, and has names such as "localtime".
    return frozenset((files("tzdata") / "zones").read_text(encoding="ascii").split())
