"""Logs in the layouts of shops and analytics tools. All values are made up."""

import csv
import gzip
import io
import json
import random
import re
import shlex

import duckdb
import pandas as pd
import polars as pl
import pytest

from nownext_core.data.times import HOUR, format_time, parse_time
from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.logs import events_of

START = parse_time("2024-05-13T06:00:00Z")
EVENTS = [(f"u{n // 2}", f"p{n % 3}", START + 25 * HOUR * n) for n in range(6)]
ROWS = [(user, item, format_time(time)) for user, item, time in EVENTS]
KINDS = ["view", "buy"] * 3
HEADER = "user_id,item_id,timestamp"


def text(header, row, end="\n"):
    return header + end + "".join(row(n, *cells) + end for n, cells in enumerate(ROWS))


def lines(record):
    return "".join(json.dumps(record(n, *cells)) + "\n" for n, cells in enumerate(ROWS))


def read(folder, content, name="log.csv", **options):
    (folder / name).parent.mkdir(exist_ok=True, parents=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log(folder / name, LogOptions(**options))


def types_of(log):
    return [log.type_names[kind] for kind in log.types]


CLEAN = text(HEADER, lambda _, *cells: ",".join(cells))


@pytest.mark.parametrize(
    ("delimiter", "titles"),
    [
        ("\t", ["a", '"Open', "b, c", "d", '12"', "e"]),
        ("\t", ['"Word" more', 'Pan 10"', '"Whole"', "a", "b", "c"]),
        ("\t", ["a", '"Never closed', "b", "c", "d", "e"]),
        (",", ["a", '"Never closed', "b", "c", "d", "e"]),
        (";", ['"Word" more', "a", "b", "c", "d", "e"]),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_stray_quote_loses_no_row(tmp_path, delimiter, titles, end):
    header = f"{HEADER},title".replace(",", delimiter)
    log = read(tmp_path, text(header, lambda n, *cells: delimiter.join([*cells, titles[n]]), end))
    assert (events_of(log), log.reading.skipped) == (EVENTS, {})


@pytest.mark.parametrize("titles", [[",a", ',"Open', ",b", ",c", ',12"', ",d"], [",a", ',"Open', "", "", ',12"', ",b"]])
def test_two_stray_quotes_that_enclose_rows_stop_the_reading(tmp_path, titles):
    with pytest.raises(NownextError, match="row 3 has a double quote that encloses the rows after it"):
        read(tmp_path, text(f"{HEADER},title", lambda n, *cells: ",".join(cells) + titles[n]))


def test_lines_inside_quotes_that_may_be_prose_are_read_as_prose_and_named(tmp_path):
    titles = ["a", '"Colours:\nred, green, blue, white\nblack, grey, pink, brown"', "b", "c", "d", "e"]
    log = read(tmp_path, text(f"{HEADER},title", lambda n, *cells: ",".join([*cells, titles[n]])))
    assert events_of(log) == EVENTS
    assert "row 3 has a quoted value that spans 3 lines" in log.reading.notes[0]


def test_with_positions_no_row_of_data_becomes_the_header(tmp_path):
    content, positions = "a,x,Mar 01 24,\nb,y,Mar 02 24,item\n", {"user_col": "1", "item_col": "2", "time_col": "3"}
    assert len(read(tmp_path, content, **positions, time_format="%b %d %y")) == 2


def test_a_users_own_file_with_the_columns_of_a_dump_keeps_its_recorded_flags(tmp_path):
    record = {"user_id": "u", "item_id": "i", "timestamp": "03/04/2024 10:00", "type": "buy", "value": -1}
    (tmp_path / "log.json").write_text(json.dumps(record))
    log = read_log(tmp_path / "log.json", LogOptions(), LogOptions(time_format="%m/%d/%Y %H:%M", returns_col="value"))
    assert (format_time(int(log.times[0])), log.type_names) == ("2024-03-04T10:00:00Z", ["return"])


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_line_ends(tmp_path, seed):
    chance, out = random.Random(seed), io.StringIO()
    notes = ["x", *chance.sample(["a,b", 'a "b"', "a\nb", "a\tb"], 2)]
    delimiter = chance.choice(",\t")
    for row in [(*HEADER.split(","), "note"), *((*cells, chance.choice(notes)) for cells in ROWS)]:
        csv.writer(out, delimiter=delimiter, lineterminator=chance.choice(["\n", "\r\n"])).writerow(row)
    log = read(tmp_path, out.getvalue())
    assert (events_of(log), log.reading.skipped) == (EVENTS, {})


def test_a_row_with_only_other_columns_is_counted(tmp_path):
    content = text(f"{HEADER},note", lambda _, *cells: ",".join([*cells, ""])) + ",,,total\n,,,\n"
    assert read(tmp_path, content).reading.skipped == {"with no user": 1}
    content = lines(lambda _, user, item, time: {"user": user, "item": item, "time": time}) + '{"page": "/"}\n'
    assert read(tmp_path, content, "log.jsonl").reading.skipped == {"with no user": 1}


def test_a_partition_folder_gives_only_the_columns_that_the_file_lacks(tmp_path):
    assert events_of(read(tmp_path, CLEAN, "dt=2024-01-01/log.csv")) == EVENTS
    folder = tmp_path / "_exports" / "date=2024-01-01" / "event_type=add%20to%20cart"
    folder.mkdir(parents=True)
    pl.DataFrame(ROWS, ["user", "item", "date"], orient="row").write_parquet(folder / "bucket-00000")
    (folder / "_SUCCESS").write_text("x")
    for path in (tmp_path / "_exports", tmp_path / "_exports" / "*" / "*" / "*"):
        log = read_log(path, LogOptions())
        assert (events_of(log), log.type_names) == (EVENTS, ["add to cart"])
    assert events_of(read_log((tmp_path / "_exports").rename(tmp_path / ".exports"), LogOptions())) == EVENTS


@pytest.mark.parametrize("name", ["log.csv.zst", "log.jsonl.zstd", "part-0"])
def test_zstd(tmp_path, name):
    (tmp_path / "clean.csv").write_text(CLEAN)
    form = "csv" if "csv" in name else "json"
    rows = f"FROM read_csv('{tmp_path}/clean.csv', all_varchar=true)"
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path / name}' (FORMAT {form}, COMPRESSION zstd)")
    assert events_of(read_log(tmp_path / name, LogOptions())) == EVENTS


def segment(n, user, item, time):
    return {"type": "track", "event": KINDS[n], "userId": user, "properties": {"product_id": item}, "timestamp": time}


@pytest.mark.parametrize(
    "record",
    [
        segment,
        lambda n, u, i, t: {"event": "interaction", "type": KINDS[n], "user": u, "item": i, "timestamp": t},
        lambda n, u, i, t: {"FeedbackType": KINDS[n], "UserId": u, "ItemId": i, "Timestamp": t},
        lambda n, u, i, t: {"event_name": KINDS[n], "user_pseudo_id": u, "items": [{"item_id": i}], "ts": t},
        lambda n, u, i, t: {"action": KINDS[n], "user": {"id": u}, "product": {"id": i, "type": "tea"}, "time": t},
        lambda n, u, i, t: {"event": KINDS[n], "distinct_id": u, "properties": json.dumps({"sku": i}), "time": t},
    ],
)
def test_tools_need_no_flags(tmp_path, record):
    log = read(tmp_path, gzip.compress(lines(record).encode()), "1715580000.gz")
    assert (events_of(log), types_of(log)) == (EVENTS, KINDS)


VISITS = [
    {
        "who": f"u{visit}",
        "orders": [{"when": ROWS[n][2], "lines": [{"code": ROWS[n][1], "n": 2}]} for n in (2 * visit, 2 * visit + 1)],
    }
    for visit in range(3)
] + [{"who": "u9", "orders": []}]
PATHS = {"user_col": "who", "item_col": "orders.lines.code", "time_col": "orders.when", "value_col": "orders.lines.n"}


def test_lists_on_a_path_give_an_event_for_each_element_in_every_format(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps(VISITS))
    pl.DataFrame(VISITS).write_parquet(tmp_path / "log.parquet")
    pd.DataFrame(VISITS).assign(orders=lambda frame: frame.orders.map(json.dumps)).to_csv(tmp_path / "log.csv")
    files = [tmp_path / f"log.{suffix}" for suffix in ("json", "parquet", "csv")]
    for data in (*files, pl.DataFrame(VISITS), pd.DataFrame(VISITS)):
        log = read_log(data, LogOptions(**PATHS))
        assert (events_of(log), log.values.tolist(), log.reading.skipped) == (EVENTS, [2] * 6, {"with no item": 1})


def test_a_mistake_inside_a_list_names_the_row_of_the_file(tmp_path):
    content = json.dumps(VISITS).replace(ROWS[5][2], "never")
    with pytest.raises(NownextError, match=r"row 3, column 'orders\.when': 'never'"):
        read(tmp_path, content, "log.json", **PATHS)
    with pytest.raises(NownextError, match=r"no row has a value at 'orders\.kind'"):
        read(tmp_path, json.dumps(VISITS), "log.json", **PATHS, type_col="orders.kind")


def test_lists_side_by_side_are_paired_and_keep_their_order(tmp_path):
    log = read(tmp_path, '{"user": 1, "item": ["z", "a", "m"], "time": [5, 5, 5]}', "log.json")
    assert [item for _, item, _ in events_of(log)] == ["z", "a", "m"]
    with pytest.raises(NownextError, match="row 1 has lists of different lengths"):
        read(tmp_path, '{"user": 1, "item": ["z", "a"], "time": [5]}', "log.json")


@pytest.mark.parametrize(
    ("names", "cells", "options"),
    [
        ("date,time", lambda t: f"{t[:10]},{t[11:19]}", {}),
        ("event_date,event_time", lambda t: f"{t[8:10]}.{t[5:7]}.{t[:4]},{int(t[11:13])}:00 AM", {}),
        ("order_date,order_time", lambda t: f"{t[:10]},{t[11:19]}", {}),
        ("date,created_at", lambda t: f"{t[:10]},{t}", {}),
        ("event_date,shipped,at", lambda t: f"{t[:10].replace('-', '')},{t[:10]} 23:00,{parse_time(t)}", {}),
        ("d,c", lambda t: f"{t[:10].replace('-', '')},{t[11:16]}", {"time_col": "d+c"}),
        ("d,c", lambda t: f"{t[:10]},{int(t[11:13]) + 2}:00", {"time_col": "3+4", "timezone": "Europe/Berlin"}),
        ("d,c", lambda t: f"{t[:10]},{t[11:13]}00", {"time_col": "d+c", "time_format": "%Y-%m-%d %H%M"}),
        ("date,hour", lambda t: f"{t[:10]},{int(t[11:13])}", {"time_col": "date+hour"}),
        ("date,timeframe", lambda t: f"{t[:10]},{int(t[11:13]) * HOUR}", {"time_col": "date+timeframe"}),
        ("date,seconds", lambda t: f"{t[:10]},{int(t[11:13]) * 3600}", {"time_col": "date+seconds"}),
        ("a+b,b", lambda t: f"{t},1", {"time_col": "a+b"}),
    ],
)
def test_a_time_in_two_columns(tmp_path, names, cells, options):
    content = text(f"user,item,{names}", lambda _, user, item, time: f"{user},{item},{cells(time)}")
    assert events_of(read(tmp_path, content, **options)) == EVENTS


def test_a_time_that_does_not_fit_the_date_in_every_row_leaves_the_date_in_use(tmp_path):
    content = "user,item,date,paid\n1,2,2024-05-13,2024-05-13 06:00\n1,2,2024-05-14,\n"
    assert read(tmp_path, content).reading.columns["time"] == "date"


@pytest.mark.parametrize(
    ("busiest", "events", "kept", "is_named"),
    [("0", 40, False, True), ("Guest", 40, False, True), ("till-1", 40, True, True), ("0", 8, True, False)],
)
def test_one_id_for_all_guests(tmp_path, busiest, events, kept, is_named):
    log = read(tmp_path, CLEAN + "".join(f"{busiest},p1,{START + n}\n" for n in range(events)))
    assert (busiest in log.user_ids, len(log)) == (kept, len(EVENTS) + kept * events)
    assert ("probably stands for all guests" in "".join(log.reading.notes)) == is_named


@pytest.mark.parametrize(("busiest", "kept"), [("0", True), ("till 1", False)])
def test_the_note_on_guests_offers_a_flag_that_does_the_opposite(tmp_path, busiest, kept):
    content = CLEAN + "".join(f"{busiest},p1,{START + n}\n" for n in range(40))
    (offered,) = shlex.split(re.search("--guest-id ('.*')", "".join(read(tmp_path, content).reading.notes))[1])
    log = read(tmp_path, content, guest_id=offered)
    assert (len(log), "guests" in "".join(log.reading.notes)) == (len(EVENTS) + 40 * kept, False)
    with pytest.raises(NownextError, match="every row has the id of --guest-id"):
        read(tmp_path, f"{HEADER}\n{busiest},p1,{START}\n", guest_id=busiest)


def test_an_apostrophe_before_a_sign_is_dropped(tmp_path):
    log = read(tmp_path, "user,item,time,qty,value,timezone\n1,'007,5,'-1,'-2.50,'+05:30\n")
    assert (log.item_ids, log.type_names, log.values.tolist()) == (["007"], ["return"], [-2.5])
    assert log.timezone_labels.names == ["", "+05:30"]


def test_a_bad_clock_is_named(tmp_path):
    with pytest.raises(NownextError, match="row 3, column 'time': an empty value is not a time of day"):
        read(tmp_path, "user,item,date,time\n1,2,2024-05-13,06:00\n1,2,2024-05-14,\n")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("user_id,user_pseudo_id,item,time\nm,a,1,5\n,a,2,6\n,b,1,7\n", "empty in 67%.*--user-col user_pseudo_id"),
        ("user,item,time,product_type,click type\n1,2,5,tea,buy\n", "pass --type-col 'click type'\\.$"),
        ("user,item,order_date,paid_time\n1,2,2024-05-13,06:00\n", r"--time-col order_date\+paid_time"),
        ("user,item,eventdate,timeframe\n1,2,2024-05-13,900\n", r"--time-col eventdate\+timeframe"),
        ("user,item,date,paid\n1,2,2024-05-13,2024-05-16 06:00\n", "--time-col paid"),
        ("user,item,time,qty,total\n1,2,5,3,4\n1,2,6,3,($4.00)\n", "--returns-col total"),
        ("user,item,time,type,value\n1,2,5,buy,4\n1,2,6,refund,-4\n", "with --negative-types refund"),
    ],
)
def test_what_was_left_unused_is_said(tmp_path, content, note):
    (found,) = read(tmp_path, content).reading.notes
    assert re.search(note, found)


def test_a_plain_log_gets_no_advice(tmp_path):
    content = 'user,item,unixReviewTime,reviewTime,quantity,weekday\n1,2,1715558400,"05 13, 2024",-0,1\n'
    assert read(tmp_path, content).reading.notes == []


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a b.csv", text("buyer,the thing,when", lambda _, *cells: ",".join(cells)), "no user.*no item.*no time"),
        ("log.dat", text("", lambda _, user, item, time: f"{user},{time},{item},0").lstrip(), "there is no header"),
        ("log.tsv", text("", lambda _, u, i, t: f'{u}\t{t}\t{i}\t"A" b').lstrip(), "there is no header"),
        ("log.jsonl", lines(lambda _, u, i, t: {"user": u, "data": {"at": t, "article_no": i}}), "no item.*no time"),
    ],
    ids=range(4),
)
def test_one_message_is_enough(tmp_path, name, content, problem):
    with pytest.raises(NownextError, match=problem) as raised:
        read(tmp_path, content, name)
    assert all(f"such as {cell!r}" in str(raised.value) for cell in ROWS[0])
    _, _, path, *flags = shlex.split(str(raised.value).rpartition("Try: ")[2])
    options = {flag[2:].replace("-", "_"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    assert (path, events_of(read(tmp_path, content, name, **options))) == (str(tmp_path / name), EVENTS)
