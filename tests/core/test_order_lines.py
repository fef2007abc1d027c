"""Which rows of a log are one event, and which are returns."""

import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nownext_core.data.events import Labels
from nownext_core.data.fields import EVENT_ID, VALUE
from nownext_core.data.log import Log, Reading
from nownext_core.logs.duplicates import find_duplicates
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.logs.records import EVENT_COLUMNS, record_file
from support.logs import START, write_csv


def read(folder, text, **options):
    (folder / "log.csv").write_text(text)
    return read_log(folder / "log.csv", LogOptions(**options))


def values(log):
    return [None if math.isnan(value) else value for value in log.values]


def texts(labels):
    return labels and [labels.names[number] for number in labels.numbers]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_table_keeps_order_lines_event_ids_and_returns(table):
    lines = {"value": [30, 45, 45, 45], "event_id": [None, None, "a", "b"], "quantity": [1, 1, 1, -1]}
    log = read_log(table({"user": ["u"] * 4, "item": ["tea"] * 4, "time": [5] * 4, **lines}), LogOptions())
    assert values(log) == [30, 45, -45]
    assert texts(log.labels(EVENT_ID)) == ["", "a", "b"]
    assert texts(log.type_labels) == ["interaction", "interaction", "return"]


def test_two_lines_of_one_order_are_both_kept(tmp_path):
    log = read(tmp_path, "user,item,time,value\nu,tea,5,\nu,tea,5,45\nu,tea,5,30\nu,tea,5,45.00\n")
    assert (values(log), log.reading.skipped) == ([45, 30], {"duplicate": 2})


def test_an_event_id_makes_rows_one_event_or_keeps_them_apart(tmp_path):
    rows = "u,tea,5,30,a\nu,tea,5,30,b\nu,tea,9,30,a\nv,tea,5,30,a\nv,jam,6,1,\nv,tea,7,1,undefined\n"
    log = read(tmp_path, "user,item,time,value,Event ID\n" + rows)
    assert texts(log.labels(EVENT_ID)) == ["a", "b", "a", "", ""]
    assert (log.times.tolist(), log.reading.skipped) == ([5000, 5000, 5000, 6000, 7000], {"duplicate": 1})


@pytest.mark.parametrize(
    "rows",
    [
        "u,tea,5,1,order-1\nu,jam,5,1,order-1\nv,tea,6,1,order-2\n",
        "u,tea,5,1,order-1\nu,tea,5,2,order-1\nv,tea,6,1,order-2\n",
        "u,seat,5,1,concert\nu,seat,6,1,concert\nv,seat,6,1,concert\nw,seat,7,1,concert\n",
    ],
)
def test_a_column_that_only_looks_like_event_ids_drops_no_row(tmp_path, rows):
    log = read(tmp_path, "user,item,time,value,event_id\n" + rows)
    assert (len(log), log.labels(EVENT_ID)) == (rows.count("\n"), None)
    assert "does not hold event ids" in log.reading.notes[0]


@pytest.mark.parametrize("options", [{}, {"event_id_col": "event_id"}])
def test_one_shared_id_costs_only_that_id(tmp_path, options):
    rows = "".join(f"u,tea,5,e{number:02}\n" for number in range(30)) + "v,tea,6,x\nv,jam,6,x\n"
    log = read(tmp_path, "user,item,time,event_id\n" + rows, **options)
    assert texts(log.labels(EVENT_ID)) == [*(f"e{number:02}" for number in range(30)), "", ""]


def test_row_numbers_are_no_ids_that_could_drop_the_rows_of_a_later_file(tmp_path):
    text = "event_id,user,item,time\n1,u,tea,5\n2,u,jam,6\n3,u,jam,6\n4,v,tea,7\n"
    assert texts(read(tmp_path, text).labels(EVENT_ID)) == ["", "2", "3", ""]
    assert texts(read(tmp_path, text, event_id_col="event_id").labels(EVENT_ID)) == ["1", "2", "3", "4"]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 1)] * 4, st.sampled_from([None, 1.0, 2.0]), st.integers(0, 3)), min_size=1))
def test_duplicates_are_exactly_the_rows_that_add_nothing(rows):
    rows.sort(key=lambda row: row[:2])
    users, times, items, types, amounts, ids = map(list, zip(*rows, strict=True))
    columns = map(np.array, (users, items, times, types))
    extras = {VALUE: np.array(amounts, float), EVENT_ID: Labels(["", *"abc"], np.array(ids))}
    log = Log(["u", "v"], ["tea", "jam"], ["view", "buy"], *columns, Reading({}, {}, []), extras)

    def is_duplicate(at):
        if ids[at]:
            return (users[at], ids[at]) in zip(users[:at], ids[:at], strict=True)
        alike = [other for other, row in enumerate(rows) if other != at and row[:4] == rows[at][:4]]
        if amounts[at] is None:
            return any(other < at or ids[other] or amounts[other] for other in alike)
        return any(amounts[other] == amounts[at] and (other < at or ids[other]) for other in alike)

    assert find_duplicates(log).tolist() == [is_duplicate(at) for at in range(len(rows))]


def test_a_negative_quantity_is_a_return_and_no_income(tmp_path):
    rows = "u,tea,5,buy,3,12\nu,tea,5,buy,-3,12\nu,jam,6,buy,(1),-4\nu,pie,7,buy,2-,\nu,bun,8,view,,\n"
    log = read(tmp_path, "user,item,time,type,Quantity,value\n" + rows)
    assert texts(log.type_labels) == ["buy", "return", "return", "return", "view"]
    assert values(log) == [12, -12, -4, None, None]
    assert texts(log.returns) == ["", "buy", "buy", "buy", ""]
    assert read(tmp_path, "user,item,time,type,Quantity,value\n" + rows, returns_col="").type_names == ["buy", "view"]


def test_a_type_that_already_undoes_something_stays_unless_the_column_is_named(tmp_path):
    text = "user,item,time,type,qty,value\nu,a,5,buy,1,9\nu,a,6,Refund,-1,9\nu,b,7,remove_from_cart,-1,\n"
    log = read(tmp_path, text)
    assert (texts(log.type_labels), values(log)) == (["buy", "Refund", "remove_from_cart"], [9, -9, None])
    assert texts(read(tmp_path, text, returns_col="qty").type_labels) == ["buy", "return", "return"]


@pytest.mark.parametrize(
    "order",
    [
        {"item": ["tea", "jam"], "quantity": [-1, 2]},
        {"lines": [{"sku": "tea", "quantity": -1}, {"sku": "jam", "quantity": 2}]},
    ],
)
def test_each_line_of_a_nested_order_has_its_own_quantity(tmp_path, order):
    (tmp_path / "log.json").write_text(json.dumps({"user": "u", "time": 5, **order}))
    assert texts(read_log(tmp_path / "log.json", LogOptions()).type_labels) == ["return", "interaction"]


@pytest.mark.parametrize("name", ["dump.jsonl", "dump.parquet"])
def test_a_dump_keeps_its_types_values_and_ids(tmp_path, name):
    common = {"item_id": "tea", "timestamp": "2024-03-01T08:00:00Z"}
    events = [
        {"type": "buy", "value": 30, "event_id": "1"},
        {"type": "buy", "value": 30, "event_id": "2"},
        {"type": "refund", "value": -30},
        {"type": "buy", "value": -5},
    ]
    with record_file(tmp_path / name, EVENT_COLUMNS) as write:
        write({"user_id": user, **common, **event} for user in "uvw" for event in events)
    log = read_log(tmp_path / name, LogOptions(), LogOptions(returns_col="value", value_col="paid"))
    assert texts(log.type_labels) == ["buy", "buy", "refund", "buy"] * 3
    assert values(log) == [30, 30, -30, -5] * 3
    assert texts(log.labels(EVENT_ID)) == ["1", "2", "", ""] * 3


def test_order_lines_that_only_a_price_tells_apart_get_a_note_with_the_flag(tmp_path):
    rows = [("u", "tea", START, 1, 11.93), ("u", "tea", START, 2, 9.54)]
    file = write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "Quantity", "Price"))
    assert "--value-col Price" in read_log(file, LogOptions()).describe()
    assert read_log(file, LogOptions(value_col="Price")).values.tolist() == [11.93, 9.54]
