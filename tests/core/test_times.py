import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from nownext_core.data.events import parse_id
from nownext_core.data.resolution import Resolution, find_resolution
from nownext_core.data.times import (
    COMPACT_DATE,
    DAY,
    END_OF_TIME,
    HOUR,
    MINUTE,
    SECOND,
    WEEK,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
)


@given(st.integers(10**11, 4 * 10**12))
def test_every_unit_names_the_same_instant(ms):
    assume(not any(re.fullmatch(COMPACT_DATE, str(number)) for number in (ms, ms / 1000, ms // 1000)))
    decimal = f"{ms // 1000}.{ms % 1000:03}"
    assert {parse_time(form) for form in (ms, ms * 1000 + 999, ms * 10**6, decimal, float(decimal))} == {ms}


@given(st.integers(0, END_OF_TIME - 1), st.integers(-14 * 60, 14 * 60))
def test_iso_times_come_back_whatever_their_offset(ms, offset_minutes):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms)
    assert parse_time(moment.astimezone(timezone(timedelta(minutes=offset_minutes))).isoformat()) == ms
    assert parse_time(format_time(ms)) == ms


@pytest.mark.parametrize("value", [20260302, "20260302", 20260302.0, 202603020830, "20260302083000"])
def test_what_a_log_would_read_as_a_date_is_not_taken_for_a_unix_number(value):
    with pytest.raises(ValueError, match="could be a date or a Unix number"):
        parse_time(value)


def test_times_go_out_as_utc():
    assert format_time(1772352000000) == "2026-03-01T08:00:00Z"
    assert format_time(1772352000050) == "2026-03-01T08:00:00.050Z"


@pytest.mark.parametrize(
    "value",
    [-1, True, None, [], "", "soon", "2026-03-01T08:00", "1969-12-31T23:59:59Z", float("nan"), float("inf"), 10**40],
)
def test_what_is_not_a_time_is_refused(value):
    with pytest.raises(ValueError, match=r"must be|needs"):
        parse_time(value)


@given(st.integers(0, 10**9 - 1), st.sampled_from([1, SECOND, MINUTE, HOUR, DAY]))
def test_durations_come_back(count, unit):
    assert parse_duration(format_duration(count * unit)) == count * unit


@given(st.integers(0, END_OF_TIME))
def test_the_span_of_any_log_can_be_written_down(ms):
    assert parse_duration(format_duration(ms)) == ms


@pytest.mark.parametrize("value", ["", "é" * 129, "\ud800", 1.0, True, None])
def test_what_is_not_an_id_is_refused(value):
    with pytest.raises(ValueError, match="must be"):
        parse_id(value)


def test_ids_are_kept_exactly():
    assert [parse_id(value) for value in ("007", " a", 9007199254740993)] == ["007", " a", "9007199254740993"]


@pytest.mark.parametrize("step", [1, SECOND, MINUTE, 15 * MINUTE, HOUR, DAY, WEEK])
def test_the_resolution_survives_stray_rows(step):
    random = np.random.default_rng(0)
    times = (10**12 // step + random.integers(10**6, size=1000)) * step
    times[:5] += random.integers(1000, size=5)
    assert find_resolution(times) == Resolution(step=step)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/New_York", "Europe/London", "Australia/Sydney"])
def test_days_that_start_at_local_midnight_stay_whole_days(zone):
    first = datetime(2023, 1, 1, tzinfo=ZoneInfo(zone))
    times = np.array([int((first + timedelta(days=day)).timestamp() * 1000) for day in range(730)])
    found = find_resolution(times)
    assert found.step == DAY
    assert set(np.diff((times - found.origin) // DAY)) == {1}
    assert set(((times + 14 * HOUR - found.origin) // DAY) - (times - found.origin) // DAY) == {0}
