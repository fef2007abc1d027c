"""A log's columns of values and of time zones."""

import math
import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.logs import START, write_csv


def read(folder, column, cells, **options):
    rows = [("u", "a", START + time, cell) for time, cell in enumerate(cells)]
    return read_log(write_csv(folder / "log.csv", rows, ("user", "item", "time", column)), LogOptions(**options))


def values(log):
    return [None if math.isnan(value) else value for value in log.values]


def zones(log):
    return [log.timezone_labels.names[number] for number in log.timezone_labels.numbers]


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "", "0"],
        [" 1.2345e3 ", "-2.00", "NULL", "0.0"],
        ["$1,234.50", "($2.00)", "N/A", "$0.00"],
        ["1.234,50 €", "\u22122,00 €", " ", "0,00 €"],
        ["1\u00a0234,5", "-2", "nan", "+0"],
        ["1'234.50", "-2", "\\N", "0"],
        ["1234,50", "2,00-", "n/a", "0"],
    ],
)
def test_values_as_people_write_them(tmp_path, cells):
    assert values(read(tmp_path, "Paid", cells, value_col="paid")) == [1234.5, -2, None, 0]


@settings(max_examples=5)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=30, max_size=30))
def test_every_bit_of_a_value_survives(tmp_path_factory, numbers):
    assert values(read(tmp_path_factory.mktemp("bits"), "value", map(repr, numbers))) == numbers


def test_time_zones_as_people_write_them(tmp_path):
    cells = [" Europe/Berlin", "+05:30", "+0530", "-3:30", "330", "-300.0", "0", "Z", "", "NULL"]
    expected = ["Europe/Berlin", "+05:30", "+05:30", "-03:30", "+05:30", "-05:00", "+00:00", "UTC", "", ""]
    assert zones(read(tmp_path, "utc_offset_minutes", cells)) == expected


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("value", ["1", "free"], "row 3, column 'value': 'free' is not a finite number"),
        ("value", ["1", "1e999"], "'1e999' is not a finite number"),
        ("value", ["1.5", "2.5", "2,5"], "'2,5' has another decimal mark"),
        ("value", ["1", "12 50"], "'12 50' is not a finite number"),
        ("value", ["$1", "$2", "50¢"], "'50¢' has another currency"),
        ("timezone", ["-300", "100", "530"], "'100' looks like hours and minutes"),
        ("value", ["1", "1,234"], "'1,234' could have a decimal comma or a thousands comma"),
        ("timezone", ["UTC", "Pacific Time"], "row 3, column 'timezone': 'Pacific Time' is not a time zone"),
        ("timezone", ["60", "90.5"], "'90.5' is not a time zone"),
        ("timezone", ["60", "3600"], "'3600' is not a time zone"),
        ("timezone", ["0", "-5", "1"], "'-5' looks like hours"),
    ],
)
def test_a_bad_cell_stops_a_named_column_and_only_drops_a_guessed_one(tmp_path, column, cells, cause):
    with pytest.raises(NownextError, match=re.escape(cause)):
        read(tmp_path, column, cells, **{f"{column}_col": column})
    log = read(tmp_path, column, cells)
    assert (len(log), log.given_values, log.given_timezones) == (len(cells), None, None)
    assert cause in log.reading.notes[0]


def test_logs_that_could_be_read_without_these_columns_still_can(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"user": 1, "item": 2, "time": 3, "value": {"a": 1}, "timezone": [1]}\n')
    (tmp_path / "b.csv").write_text("user,item,time,value,Value\n1,2,3,4,5\n")
    (tmp_path / "d.csv").write_bytes(b"user,item,time,value\n" + b"1,2,3,4\n" * 60_000 + b"1,2,3,\xa35\n")
    duckdb.sql(rf"COPY (SELECT 1 AS user, 2 AS item, 3 AS time, '\xFF'::BLOB AS value) TO '{tmp_path}/e.parquet'")
    (tmp_path / "c.csv").write_text("user,value,time\n1,2,3\n")
    for name, options in (
        ("a.jsonl", {}),
        ("b.csv", {}),
        ("c.csv", {"item_col": "value"}),
        ("d.csv", {}),
        ("e.parquet", {}),
    ):
        log = read_log(tmp_path / name, LogOptions(**options))
        assert (log.item_ids, values(log)) == (["2"], [None])
        assert "No column is used as the value" in log.reading.notes[0]


def test_a_point_that_could_separate_thousands_gets_a_note(tmp_path):
    log = read(tmp_path, "value", ["1.234 €", "12 €"])
    assert (values(log), "If it separates thousands" in log.reading.notes[0]) == ([1.234, 12], True)
    assert read(tmp_path, "value", ["1.234", "12.5"]).reading.notes == []


def test_they_stay_with_their_events_and_are_no_part_of_an_events_identity(tmp_path):
    rows = "v,a,5,buy,1,60\nu,b,9,buy,2,120\nu,b,9,buy,3,180\nu,c,7,view,4,240\n,x,1,buy,junk,junk\n"
    (tmp_path / "log.csv").write_text("user,item,time,type,value,timezone\n" + rows)
    log = read_log(tmp_path / "log.csv", LogOptions())
    assert (values(log), zones(log)) == ([4, 2, 1], ["+04:00", "+02:00", "+01:00"])
    assert (values(log.of_types(["buy"])), zones(log.of_types(["buy"]))) == ([2, 1], ["+02:00", "+01:00"])
    assert log.reading.skipped == {"with no user": 1, "duplicate": 1}
    assert "1 of the duplicates have a value" in log.reading.notes[0]
