"""The reader takes all of a file or stops, and takes nothing that is not an id."""

import re

import pandas as pd
import pytest

from nownext_core.data.events import PLACEHOLDERS
from nownext_core.errors import NownextError
from nownext_core.logs.items import read_items
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.logs.reader import read_log
from support.cli import nownext, refusal
from support.logs import events_of, write_csv


def written(folder, content, name="items.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("column", ["colour", "brand", "price", "available", "handle"])
def test_a_late_byte_of_another_charset_stops_an_item_file(tmp_path, column):
    items = written(tmp_path, f"id,title,{column}\n".encode() + b"a,T,1\n" * 60_000 + b"b,T,gr\xfcn\n")
    with pytest.raises(NownextError, match=r"line 60002 is not in the expected charset\. Pass --items-charset"):
        read_items(items)


def test_load_stores_nothing_of_such_a_file_and_its_advice_works(tmp_path):
    items = written(tmp_path, b"id,title,colour\n" + b"a,T,red\n" * 60_000 + b"b,T,gr\xfcn\n")
    log = write_csv(tmp_path / "log.csv", [("u", "b", 5)])
    command = ["load", log, "--items", items, "--store", f"sqlite:///{tmp_path}/store.db"]
    assert "--items-charset cp1252" in refusal(*command)
    assert "Loaded 1 event" in nownext(*command, "--items-charset", "cp1252").out
    assert read_items(items, ItemOptions(items_charset="latin-1"))[0].catalogue["b"].attributes == {"colour": "grün"}


@pytest.mark.parametrize("column", ["value", "timezone", "quantity", "event_id"])
def test_a_late_byte_of_another_charset_stops_a_log(tmp_path, column):
    log = written(tmp_path, f"user,item,time,{column}\n".encode() + b"1,2,3,60\n" * 60_000 + b"1,2,3,\xa35\n")
    with pytest.raises(NownextError, match=r"line 60002 is not in the expected charset\. Pass --charset"):
        read_log(log, LogOptions())


def test_one_bad_cell_of_an_item_file_costs_no_other_item(tmp_path):
    items = written(tmp_path, f"id,title,price,story\na,T,4.50,old\nb,T,#VALUE!,{'x' * 2001}\nc,T,3,new\n")
    file, reading = read_items(items)
    assert file.prices == {"a": 4.5, "c": 3}
    assert [item.attributes["story"] for item in file.catalogue.values()] == ["old", None, "new"]
    assert "row 3, column 'story'" in reading.notes[-1]


def test_two_stray_quotes_that_enclose_items_stop_the_reading(tmp_path):
    with pytest.raises(NownextError, match="row 2 has a double quote that encloses the rows after it"):
        read_items(written(tmp_path, 'id,title,price\np1,"Open,1\np2,Tea,2\np3,Pizza 12",3\np4,Jam,4\n'))


@pytest.mark.parametrize("in_memory", [False, True])
def test_placeholders_are_never_a_user_or_an_item(tmp_path, in_memory):
    junk = [*sorted(PLACEHOLDERS), "Undefined", " NULL\u00a0", "[object Object]"]

    def data(rows, header):
        return pd.DataFrame(rows, columns=header) if in_memory else write_csv(tmp_path / "file.csv", rows, header)

    rows = [("u", "a", 5), *((text, "a", 6) for text in junk), *(("u", text, 7) for text in junk)]
    log = read_log(data(rows, ["user", "item", "time"]), LogOptions())
    assert (events_of(log), log.user_ids, log.item_ids) == ([("u", "a", 5000)], ["u"], ["a"])
    assert log.reading.skipped == {"with no user": len(junk), "with no item": len(junk)}
    file, reading = read_items(data([(text, "Tea") for text in ("a", *junk)], ["id", "title"]))
    assert (list(file.catalogue), reading.skipped) == (["a"], {"with no item": len(junk)})


def test_an_item_file_is_measured_by_the_events_that_it_covers(tmp_path):
    rows = [("u", "abc"[time % 3], time) for time in range(1, 300)]
    rows += [(user, "hit", time) for time in range(1, 300) for user in "vwx"]
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())

    def notes(*ids):
        return read_items(write_csv(tmp_path / "items.csv", [(i, "T") for i in ids], ("id", "title")), known=log)[
            1
        ].notes

    (few,) = notes("a", "b", "c")
    assert re.match("Only 3 of the log's 4 items have a record, and they have 2[45]% of its recent events", few)
    assert "probably a mistake. The log has ids such as 'hit'" in few
    (most,) = notes("hit")
    assert most.endswith("have 299 events, and are never listed.")
    assert notes("hit", "a", "b", "c") == []
