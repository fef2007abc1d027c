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
        ["\uff11\uff12\uff13\uff14\uff0e\uff15", "\uff0d\uff12", "", "\uff10"],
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
    ("cells", "cause"),
    [
        (["1", "1e999"], "row 3, column 'value': '1e999' is not a finite number"),
        (["1.5", "2.5", "2,5"], "'2,5' has another decimal mark"),
        (["1", "12 50"], "'12 50' is not a finite number"),
        (["$1", "$2", "50¢"], "'50¢' has another currency"),
        (["1", "1,234"], "'1,234' could have a decimal comma or a thousands comma"),
    ],
)
def test_a_number_that_cannot_be_read_stops_the_reading_and_never_costs_the_column(tmp_path, cells, cause):
    with pytest.raises(NownextError, match=re.escape(cause)):
        read(tmp_path, "value", cells, value_col="value")
    with pytest.raises(NownextError, match=re.escape(cause) + ".*--value-col ''"):
        read(tmp_path, "value", cells)
    assert values(read(tmp_path, "value", cells, value_col="")) == [None] * len(cells)


def test_a_word_among_values_costs_no_number(tmp_path):
    log = read(tmp_path, "value", ["1", "free", "#DIV/0!", "2.5"])
    assert values(log) == [1, None, None, 2.5]
    assert "row 3, column 'value': 'free' is not a number. There is no value in 2 such rows." in log.reading.notes[0]
    with pytest.raises(NownextError, match="'free' is not a finite number"):
        read(tmp_path, "value", ["1", "free"], value_col="value")


@pytest.mark.parametrize("named", [{}, {"timezone_col": "timezone"}])
@pytest.mark.parametrize("unknown", ["Etc/Unknown", "Pacific Time", "90.5", "3600", "5", "530"])
def test_an_unknown_zone_costs_only_its_cell(tmp_path, unknown, named):
    log = read(tmp_path, "timezone", ["Asia/Calcutta", "Europe/Kyiv", unknown, "Europe/Berlin"], **named)
    assert zones(log) == ["Asia/Calcutta", "Europe/Kyiv", "", "Europe/Berlin"]
    assert re.search(f"row 4, column 'timezone': '{unknown}'.* left out in 1 row", log.reading.notes[0])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["-300", "100", "530"], "'100' looks like hours and minutes"),
        (["0", "-5", "1"], "'-5' looks like hours"),
        (["Berlin", "Paris"], "'Berlin' is not a time zone"),
    ],
)
def test_a_column_without_any_zone_is_refused_if_it_was_named(tmp_path, cells, cause):
    with pytest.raises(NownextError, match=cause):
        read(tmp_path, "timezone", cells, timezone_col="timezone")
    log = read(tmp_path, "timezone", cells)
    assert zones(log) == [""] * len(cells)
    assert cause in log.reading.notes[0]


def test_a_column_that_only_has_the_name_is_not_the_value(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"user": 1, "item": 2, "time": 3, "value": {"a": 1}, "timezone": [1]}\n')
    (tmp_path / "b.csv").write_text("user,item,time,value,Value\n1,2,3,4,5\n")
    (tmp_path / "c.csv").write_text("user,value,time\n1,2,3\n")
    (tmp_path / "d.csv").write_text("user,item,time,value\n1,2,3,page-1\n1,2,3,page-2\n1,2,3,404\n")
    duckdb.sql(rf"COPY (SELECT 1 AS user, 2 AS item, 3 AS time, '\xFF'::BLOB AS value) TO '{tmp_path}/e.parquet'")
    for path in tmp_path.iterdir():
        log = read_log(path, LogOptions(item_col="value" if path.name == "c.csv" else None))
        assert (log.item_ids, values(log)) == (["2"], [None])
        assert "used as the value" in log.reading.notes[0]


def test_every_option_is_recorded_and_reads_the_log_again(tmp_path):
    path = write_csv(tmp_path / "log.csv", [("u", "a", START, 3, 60, "k", -1)], ("user", "item", "time", *"vzkn"))
    options = LogOptions(value_col="v", timezone_col="z", event_id_col="k", returns_col="n")
    assert options.model_dump().keys() == LogOptions.model_fields.keys()
    log = read_log(path, LogOptions(), LogOptions.model_validate_json(options.model_dump_json()))
    assert (values(log), zones(log), log.type_names) == ([-3], ["+01:00"], ["return"])
    assert log.reading.columns["event_id"] == "k"


def test_a_later_log_may_lack_an_optional_column_of_training(tmp_path):
    path = write_csv(tmp_path / "log.csv", [("u", "a", START, "Asia/Tokyo")], ("user", "item", "time", "timezone"))
    log = read_log(path, LogOptions(), LogOptions(value_col="paid", timezone_col="where_from"))
    assert zones(log) == ["Asia/Tokyo"]
    assert "There is no column 'paid'" in log.reading.notes[0]


def test_a_point_that_could_separate_thousands_gets_a_note(tmp_path):
    log = read(tmp_path, "value", ["1.234 €", "12 €"])
    assert (values(log), "If it separates thousands" in log.reading.notes[0]) == ([1.234, 12], True)
    assert read(tmp_path, "value", ["1.234", "12.5"]).reading.notes == []


def test_they_stay_with_their_events(tmp_path):
    rows = "v,a,5,buy,1,60\nu,b,9,buy,2,120\nu,b,9,buy,2,180\nu,c,7,view,4,240\n,x,1,buy,junk,junk\n"
    (tmp_path / "log.csv").write_text("user,item,time,type,value,timezone\n" + rows)
    log = read_log(tmp_path / "log.csv", LogOptions())
    assert (values(log), zones(log)) == ([4, 2, 1], ["+04:00", "+02:00", "+01:00"])
    assert (values(log.of_types(["buy"])), zones(log.of_types(["buy"]))) == ([2, 1], ["+02:00", "+01:00"])
    assert (log.reading.skipped, log.reading.notes) == ({"with no user": 1, "duplicate": 1}, [])
