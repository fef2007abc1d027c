import gzip
import re

import duckdb
import pytest

from nownext_core.data.catalogue import Item
from nownext_core.data.times import parse_time
from nownext_core.errors import NownextError
from nownext_core.logs.items import read_items
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.logs import ODD_IDS, events_of, write_csv

HEADER = "user_id,item_id,timestamp\n"
ROWS = "1,007,1710374400\n1,7,1710460800\n"
CLEAN = HEADER + ROWS
EVENTS = [("1", "007", 1710374400000), ("1", "7", 1710460800000)]


def read(folder, content, name="log.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log(folder / name, LogOptions(**options))


def times(folder, *values, **options):
    return read(folder, HEADER + "".join(f'{n},a,"{v}"\n' for n, v in enumerate(values)), **options).times.tolist()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (
            "\ufeffOrders, March;;\r\n;;\r\n\r\nUser ID;Item ID;Timestamp\r\n"
            + ROWS.replace(",", ";").replace("\n", "\r\n")
            + ";;\r\n",
            {},
        ),
        ("Report\n\n" + CLEAN + "\n  \n", {}),
        (CLEAN.replace(",", ", ").replace("\n", " \n"), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (",customer_id,SessionId,sku,created_at\n0,1,s,007,1710374400\n1,1,s,7,1710460800", {}),
        ('user,item,time,note\n1,007,1710374400,"a,\nb ""c"""\n1,7,1710460800,12" pan\n', {}),
        ("user,item,time,note\n1,007,1710374400\n1,7,1710460800,x\n", {}),
        (HEADER + "1.0,007,1710374400.0\n1.0,7,1710460800.0\n", {}),
        ("1::007::5::1710374400\n1::7::3.5::1710460800\n", {}),
        ("1\t007\t5\t1710374400\n1\t7\t3\t1710460800\n", {}),
        (ROWS, {"user_col": "1", "item_col": "2", "time_col": "3"}),
        ("a1,b2,c3\n" + ROWS, {"user_col": "1", "item_col": "2", "time_col": "3"}),
        ("who,WHAT,when\n" + ROWS, {"user_col": "who", "item_col": "what", "time_col": "3"}),
        ("x\n" * 30 + CLEAN, {"skip_rows": 30}),
        (CLEAN.replace(",", " "), {"delimiter": " "}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {"charset": "utf-16"}),
        (b"Caf\xe9\n" + CLEAN.encode(), {"charset": "latin-1"}),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, options):
    log = read(tmp_path, content, **options)
    assert (events_of(log), log.reading.skipped) == (EVENTS, {})


def test_gzip_and_a_name_that_looks_like_a_pattern(tmp_path):
    assert events_of(read(tmp_path, gzip.compress(CLEAN.encode()), "log [1]'s.csv.gz")) == EVENTS


def test_a_folder_or_a_glob_is_read_in_name_order(tmp_path):
    for name, content in {
        "b.csv": "item,user,time\nB,u,5\n",
        "a.csv": HEADER + "u,C,5\n",
        "_SUCCESS": "x",
        "c.csv": "",
    }.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "day=2").mkdir()
    (tmp_path / "day=2" / "a.jsonl").write_text('{"user": "u", "item": "A", "time": 5}\n')
    assert [item for _, item, _ in events_of(read_log(tmp_path, LogOptions()))] == ["C", "B", "A"]
    assert [item for _, item, _ in events_of(read_log(tmp_path / "*.csv", LogOptions()))] == ["C", "B"]
    (tmp_path / "b.csv").write_text("item,user,time\nB,u,5\nB,u,never\n")
    with pytest.raises(NownextError, match=r"b\.csv: row 3"):
        read_log(tmp_path, LogOptions())


def test_ids_stay_text(tmp_path):
    ids = [*ODD_IDS, "17850.0", "NA", "nullable", "1e5"]
    log = read_log(write_csv(tmp_path / "log.csv", [(odd, odd, 5) for odd in ids]), LogOptions())
    assert sorted(events_of(log)) == sorted((odd, odd, 5000) for odd in ids)


def test_only_text_files_and_floats_are_cleaned_and_it_is_said(tmp_path):
    rows = '{"user": 17850.0, "item": " 1.0", "time": 5.5}\n{"user": null, "item": "2.0", "time": 6}\n'
    log = read(tmp_path, rows, "log.jsonl")
    assert (events_of(log), log.reading.skipped) == ([("17850", " 1.0", 5500)], {"with no user": 1})
    assert log.reading.notes[0] == "Column 'user': whole numbers like 17850.0 are read as 17850."
    big = 2**70 + 1
    assert events_of(read(tmp_path, f'[{{"user": {big}, "item": 7, "time": 5}}]', "log.json")) == [
        (str(big), "7", 5000)
    ]


@pytest.mark.parametrize(
    "time",
    [
        "TIMESTAMPTZ '2024-03-14 05:30:00+05:30'",
        "TIMESTAMP_NS '2024-03-14 00:00:00.000999999'",
        "DATE '2024-03-14'",
        "1710374400::DOUBLE",
        "1710374400e9::DOUBLE",
        "1710374400000000",
    ],
)
def test_parquet_types(tmp_path, time):
    rows = f"VALUES (1.0::DOUBLE, '007', {time}), ('nan'::DOUBLE, '7', {time})"
    duckdb.sql(f"COPY (FROM ({rows}) t(CustomerID, StockCode, InvoiceDate)) TO '{tmp_path}/log.parquet'")
    log = read_log(tmp_path / "log.parquet", LogOptions())
    assert (events_of(log), log.item_ids, log.reading.skipped) == (EVENTS[:1], ["007"], {"with no user": 1})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1709322505.1239", "2024-03-01T19:48:25.123Z"),
        ("1709322505,5", "2024-03-01T19:48:25.5Z"),
        ("1709322505123", "2024-03-01T19:48:25.123Z"),
        ("1709322505123456", "2024-03-01T19:48:25.123Z"),
        ("1709322505123456789", "2024-03-01T19:48:25.123Z"),
        ("1.709322505E9", "2024-03-01T19:48:25Z"),
        ("2024-03-01T19:48:25.9996Z", "2024-03-01T19:48:25.999Z"),
        ("2024-03-01 19:48:25+00", "2024-03-01T19:48:25Z"),
        ("2024-03-01 19:48:25.5 UTC", "2024-03-01T19:48:25.5Z"),
        ("2024-03-01 19:48:25 +0530", "2024-03-01T14:18:25Z"),
        ("2024-03-01 19:48:25 -08:00", "2024-03-02T03:48:25Z"),
        ("2024-03-01", "2024-03-01T00:00:00Z"),
        ("2024/3/1 7:48:25 PM", "2024-03-01T19:48:25Z"),
        ("20240301", "2024-03-01T00:00:00Z"),
        ("20240301194825", "2024-03-01T19:48:25Z"),
        ("Mar 1, 2024", "2024-03-01T00:00:00Z"),
        ("01.03.2024 19:48", "2024-03-01T19:48:00Z"),
    ],
)
def test_forms_of_time(tmp_path, text, expected):
    assert times(tmp_path, text) == [parse_time(expected)]


def test_the_data_settles_day_and_month_or_the_user_does(tmp_path):
    march, january = parse_time("2024-03-01T00:00Z"), parse_time("2024-01-03T00:00Z")
    assert times(tmp_path, "01/03/2024", "13/03/2024")[0] == march
    assert times(tmp_path, "1/3/2024", "3/13/2024")[0] == january
    assert times(tmp_path, "01/03/24", time_format="%d/%m/%y") == [march]
    assert times(tmp_path, "45352,25", time_format="spreadsheet") == [march + 6 * 3_600_000]
    assert times(tmp_path, "20240301", time_format="unix") == [20240301000]


def test_the_zone_follows_daylight_saving_and_an_offset_overrides_it(tmp_path):
    local = ["2024-03-31 01:30", "2024-03-31 03:30", "2024-07-01T12:00Z", "2024-07-01", "2024-10-27 02:30"]
    utc = ["2024-03-31T00:30Z", "2024-03-31T01:30Z", "2024-07-01T12:00Z", "2024-06-30T22:00Z", "2024-10-27T01:30Z"]
    assert times(tmp_path, *local, timezone="Europe/Berlin") == [parse_time(time) for time in utc]


def test_order_is_by_time_then_row_and_every_row_left_out_is_counted(tmp_path):
    kept = "u,z,1700000300\nu,B,1700000200\nu,A,1700000200\nu,x,1700000100\nu,C,1700000200\n"
    log = read(tmp_path, HEADER + kept + HEADER + "u,B,1700000200000\n,a,5\n\\N,a,never\nv,,5\n")
    assert [item for _, item, _ in events_of(log)] == ["x", "B", "A", "C", "z"]
    assert log.reading.skipped == {"repeated header": 1, "with no user": 2, "with no item": 1, "duplicate": 1}
    assert (log.user_ids, log.item_ids) == (["u"], ["A", "B", "C", "x", "z"])


def test_types_tell_events_apart(tmp_path):
    log = read(tmp_path, "user,item,time,EVENT_TYPE\nu,a,5,view\nu,a,5,buy\nu,a,5,\nu,a,5,interaction\nv,b,5,view\n")
    assert [log.type_names[kind] for kind in log.types] == ["view", "buy", "interaction", "view"]
    assert events_of(log.of_types(["buy"])) == [("u", "a", 5000)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("user_id,thing,timestamp\n1,2,3\n", "there is no item column"),
        ("CustomerID,visitorid,item,time\n1,2,3,4\n", "could be 'CustomerID' or 'visitorid'"),
        ("A1,B2,5.0,1710374400\n", "there is no header"),
        (CLEAN + "1,8,5\r\n1,9,5,,7\n", "row 5 has more fields"),
        (CLEAN + "1,8,yesterday\n", "row 4, column 'timestamp': 'yesterday' is not a time"),
        (CLEAN + "1,8,\n", "row 4, column 'timestamp': an empty value"),
        (CLEAN + "1,8,2024-02-30\n", "row 4, column 'timestamp'"),
        (CLEAN + "1,8,2024-03-01 10:00:00 BST\n", "row 4, column 'timestamp'"),
        (CLEAN + "1,8,-5\n", "is not between the years 1970"),
        (CLEAN + "1,8,1969-12-31\n", "is not between the years 1970"),
        (CLEAN + "1,8,1.71037E+12\n", "was rounded as a number"),
        (CLEAN + "1,9.0072E+15,5\n", "row 4, column 'item_id': '9.0072E+15' is an id that was rounded"),
        (HEADER + "1,8,01/03/2024\n", "could have the day or the month first. Give its pattern with --time-format"),
        (HEADER + "1,8,13/03/2024\n1,8,03/14/2024\n", "row 3"),
        (HEADER + "1,8,45352.8\n", "--time-format spreadsheet"),
        (CLEAN + "1,8,9,1710460800\n", "row 4 has more fields"),
        pytest.param(CLEAN + ROWS * 30_000 + "1,8,9,9,9,9\n", "60004 has more fields", id="past the sniffer"),
        (CLEAN + '1,"8,5\n' + ROWS, "never closed"),
        ('user,item,time,note\n1,2,3,"open\n4,5,6\n7,8,9,y\n', "never closed"),
        pytest.param(
            "user,item,time,note\n" + '1,2,3,"a\nb"\n' * 30_000 + '1,2,3,"open\n4,5,6,x\n',
            "never closed",
            id="late quote",
        ),
        pytest.param(CLEAN + ROWS * 30_000 + '"1,2,3\n' + ROWS, "never closed", id="late quote, no line breaks"),
        (CLEAN + f"1,{'x' * 257},5\n", "row 4, column 'item_id'"),
        pytest.param(CLEAN + f"1,{'x' * 3_000_000},5\n", "over the limit of 2,000,000 bytes", id="long line"),
        (CLEAN.encode() + b"1,caf\xe9,5\n", "--charset"),
        (CLEAN.encode("utf-16"), "--charset"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(NownextError, match=f"log.csv: .*{re.escape(cause)}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.jsonl", '{"user": 1, "item": 2, "time": 3}\n{"user": \n', "not valid JSON"),
        ("log.jsonl", '{"user": 1, "item": 2, "time": 3}\n[1, 2, 3]\n', "row 2 is not a JSON object"),
        ("log.jsonl", '{"user": 1, "item": [[2], 3], "time": 3}\n', "row 1 has an object or a list of lists"),
        ("log.jsonl", "", "no JSON objects"),
        ("log.parquet", "not really", "not readable"),
        ("log.xlsx", "PK", "save it as CSV"),
        pytest.param("log.csv.gz", gzip.compress((CLEAN + ROWS * 9999).encode(), mtime=0)[:-40], "cut short", id="gz"),
    ],
)
def test_bad_files_of_other_formats(tmp_path, name, content, cause):
    with pytest.raises(NownextError, match=f"{name}: .*{cause}"):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("movies.csv", 'movieId,title,genres\n007,"Tea, Green (1995)",Comedy|Drama\n7,,\n'),
        ("movies.dat", "007::Tea, Green (1995)::Comedy|Drama\n7::::\n"),
        ("items.jsonl", '{"id": "007", "name": "Tea, Green (1995)", "tags": ["Comedy", "Drama"]}\n{"id": 7}\n'),
    ],
)
def test_item_files(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    expected = {"007": Item(title="Tea, Green (1995)", categories=["Comedy", "Drama"]), "7": Item()}
    assert read_items(tmp_path / name)[0].catalogue == expected
