"""Times and durations. Inside nownext, both are whole milliseconds, and times count from 1970 UTC."""

import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
CLOCK_LEAD = 5 * MINUTE  # How far ahead of our clock an event may be.
END_OF_TIME = 10**14  # The year 5138, where Unix seconds would be read as milliseconds.

# A Unix number under the limit is in the unit that has this many nanoseconds.
UNIX_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (10**20, 1))

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
COMPACT_DATE = r"(19[7-9]\d|20\d\d)(0[1-9]|1[0-2])[0-3]\d(\d{4}|T?\d{6})?"  # In a log, 20260302 is a date.
_COMPACT_NUMBER = re.compile(rf"{COMPACT_DATE}(\.0+)?")
_DURATION_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_OUT_OF_RANGE = "must be between the years 1970 and 5138"


def now() -> int:
    return time.time_ns() // 10**6


def now_in_microseconds() -> int:
    return time.time_ns() // 10**3


def parse_time(value: object) -> int:
    """Read a Unix number in any unit, or ISO 8601 with an offset."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        if _COMPACT_NUMBER.fullmatch(text := str(value)):
            raise ValueError("could be a date or a Unix number. Write ISO 8601, such as 2026-03-02T08:00:00Z")
        return _from_unix(Decimal(text))
    try:
        moment = datetime.fromisoformat(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError("must be a Unix number or ISO 8601, such as 2026-03-01T08:00:00Z") from None
    if moment.tzinfo is None:
        raise ValueError("needs its offset from UTC, such as Z or +01:00")
    milliseconds = (moment - _EPOCH) // _MILLISECOND
    if not 0 <= milliseconds < END_OF_TIME:
        raise ValueError(_OUT_OF_RANGE)
    return milliseconds


def _from_unix(number: Decimal) -> int:
    if number.is_finite() and number >= 0:
        for limit, nanoseconds in UNIX_UNITS:
            if number < limit:
                return int(number * nanoseconds) // 10**6
    raise ValueError(_OUT_OF_RANGE)


def format_time(milliseconds: int) -> str:
    seconds, rest = divmod(milliseconds, SECOND)
    return f"{_format_second(seconds)}.{rest:03}Z" if rest else f"{_format_second(seconds)}Z"


@lru_cache(maxsize=8)  # Most replies are about the present second.
def _format_second(seconds: int) -> str:
    return (_EPOCH + seconds * SECOND * _MILLISECOND).isoformat()[:-6]


def parse_duration(text: str) -> int:
    """Read a duration such as 90s, 1.5h or 2w."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(ms|[smhdw])", text)
    if match is None:
        raise ValueError(f"{text!r} is not a duration; write a number and ms, s, m, h, d or w, such as 30m")
    return int(Decimal(match[1]) * _DURATION_UNITS[match[2]])


def format_duration(milliseconds: int) -> str:
    """The exact duration in the largest unit that divides it."""
    if milliseconds == 0:
        return "0s"
    name, unit = next(pair for pair in _DURATION_UNITS.items() if milliseconds % pair[1] == 0)
    return f"{milliseconds // unit}{name}"
