"""The journal's files: each record once, merges followed, erasures applied, and old lists gone."""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import duckdb
import pandas
import pyarrow.dataset
import pytest

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import DAY, now
from nownext_core.errors import NownextError
from nownext_core.util.disk import temporary_folder
from nownext_service.journal import publishing
from nownext_service.journal.publishing import publish
from nownext_service.journal.snapshot import opened, read
from nownext_service.journal.tables import EVENTS, LISTS
from nownext_service.journal.tidying import apply_erasures, tidy
from nownext_service.journal.training import write_log
from support.disks import little_room
from support.journals import Records, all_text, in_files

ODD = "o'dd \"\\\n\x00 é"


@pytest.fixture
def records(tmp_path):
    return Records(tmp_path / "it's")


def root_of(records):
    return records.journal.folder.parent


def count_lists(records):
    return read(
        records.journal,
        lambda snapshot: snapshot.run(
            f"SELECT count(*) FROM {snapshot.owned(LISTS, snapshot.records(LISTS))} WHERE NOT is_erased"
        ),
    )[0][0]


def test_other_readers_open_the_files(records):
    records.event(ODD, "007", 5, value=1.5, event_id="e", request_id="r")
    records.list("r", ODD, 4, ["007", ODD])
    records.publish()
    (event,) = pandas.read_parquet(records.journal.folder / "events").to_dict("records")
    assert [event[name] for name in ("user_id", "item_id", "value", "request_id")] == [ODD, "007", 1.5, "r"]
    assert event["timestamp"] == pandas.Timestamp(5, unit="ms", tz="UTC")
    lists = pyarrow.dataset.dataset(records.journal.folder / "lists", partitioning="hive").to_table()
    assert lists["item_ids"].to_pylist() == [["007", ODD]]


def test_an_open_segment_is_read_but_not_published_and_a_torn_line_is_skipped(records):
    records.event("u", "a", 1)
    (segment,) = records.journal.spool.glob("*.jsonl")
    with segment.open("a") as file:
        file.write('{"user_id": "u", "timestamp": 2000, "item_id": "b')
    publish(records.journal)
    assert (records.owned(), in_files(root_of(records), "events", "item_id")) == ([("u", "a")], [])
    records.publish()
    assert in_files(root_of(records), "events", "item_id") == [("a",)]


def test_the_files_hold_each_event_once_in_the_form_that_says_most(records):
    records.event("u", "a", 1, request_id="r")
    records.event("u", "line", 2, value=1.0)
    records.event("u", "line", 2, value=2.0)
    records.event("u", "keyed", 3, event_id="x")
    records.event("u", "keyed", 3, event_id="y")
    records.publish()
    records.event("u", "a", 1, value=5.0, event_id="z")
    records.event("u", "line", 2, value=2.0)
    records.event("u", "line", 2)
    records.event("u", "keyed", 3, event_id="y")
    assert len(records.owned()) == 5
    records.publish()
    assert in_files(root_of(records), "events", "item_id, value, event_id, request_id") == [
        ("a", 5, "z", "r"),
        ("keyed", None, "x", None),
        ("keyed", None, "y", None),
        ("line", 1, None, None),
        ("line", 2, None, None),
    ]


def test_a_segment_that_outlives_its_publication_doubles_nothing(records, tmp_path):
    records.event("u", "a", now())
    records.list("r", "u", now(), ["a"])
    shutil.copytree(records.journal.spool, tmp_path / "copy")
    records.publish()
    shutil.copytree(tmp_path / "copy", records.journal.spool, dirs_exist_ok=True)
    assert (len(records.owned()), count_lists(records)) == (1, 1)
    records.publish()
    assert [len(in_files(root_of(records), table, "user_id")) for table in ("events", "lists")] == [1, 1]


def test_small_files_are_joined_even_after_a_crash_and_old_lists_go(records, monkeypatch):
    monkeypatch.setattr(publishing, "day_of", lambda _: "2026-01-01")
    for number, age in enumerate((31 * DAY, DAY, 0)):
        records.event("u", f"i{number}", now() - age)
        records.list(f"r{number}", "u", now() - age, ["a"])
        records.publish()
    with monkeypatch.context() as crashing:
        crashing.setattr(publishing, "remove", lambda _: None)
        tidy(records.journal, 30 * DAY)
    assert (len(records.journal.files(LISTS)), len(records.owned()), count_lists(records)) == (3, 3, 2)
    tidy(records.journal, 30 * DAY)
    assert [len(records.journal.files(table)) for table in (EVENTS, LISTS)] == [1, 1]
    assert in_files(root_of(records), "events", "item_id") == [("i0",), ("i1",), ("i2",)]
    assert in_files(root_of(records), "lists", "request_id") == [("r1",), ("r2",)]


def test_merges_give_events_to_the_user_who_had_the_device(records):
    records.event("device", "first's", 1)
    records.merge("device", "first", 2)
    records.event("device", "first's too", 3)
    records.merge("device", "second", 4)
    records.event("device", "second's", 5)
    records.merge("first", "account", 6)
    assert records.owned() == [("account", "first's"), ("account", "first's too"), ("second", "second's")]


def test_an_erasure_holds_at_once_and_then_leaves_no_trace(records):
    records.event("Ada-visitor", "Ada-item", 1)
    records.list("Ada-list", "Ada-visitor", 1, ["x"])
    records.merge("Ada-visitor", "Ada", 2)
    records.event("Ada", "Ada-item", 3)
    records.event("other", "kept", 3)
    records.publish()
    records.erasure("Ada", 4)
    assert (records.owned(), count_lists(records)) == ([("other", "kept")], 0)
    records.publish()
    apply_erasures(records.journal)
    assert ("Ada" in all_text(root_of(records)), "kept" in all_text(root_of(records))) == (False, True)

    records.event("Ada", "Ada-item", 3)  # From a worker that was away.
    records.event("Ada", "after", 5)
    records.publish()
    apply_erasures(records.journal, at_once=True)
    assert in_files(root_of(records), "events", "user_id, item_id") == [("Ada", "after"), ("other", "kept")]


def test_an_erasure_on_a_shared_device_spares_the_other_user(records):
    records.event("device", "first's", 1)
    records.merge("device", "first", 2)
    records.merge("device", "second", 3)
    records.event("device", "second's", 4)
    records.erasure("second", 5)
    records.erasure("device", 5)
    assert records.owned() == [("first", "first's")]
    records.publish()
    apply_erasures(records.journal)
    assert (records.owned(), "device" in all_text(root_of(records))) == ([("first", "first's")], False)


def test_a_visitor_whom_the_store_had_forgotten_is_erased_with_the_user(records):
    records.merge("visitor", "user", 2)
    records.erasure("user", 4)
    records.publish()
    apply_erasures(records.journal)
    records.event("visitor", "from a worker that was away", 3)
    assert (records.owned(), in_files(root_of(records), "merges", "from_user_id")) == ([], [])


def test_a_later_merge_does_not_bring_an_erased_visitor_back(records):
    records.event("visitor", "erased", 1)
    records.erasure("visitor", 2)
    records.event("visitor", "new", 3)
    records.merge("visitor", "user", 4)
    assert records.owned() == [("user", "new")]


def test_an_erased_users_late_record_does_not_go_to_the_devices_next_user(records):
    records.merge("device", "first", 10)
    records.merge("device", "second", 20)
    records.erasure("first", 40)
    records.publish()
    records.event("device", "first's", 1)
    records.event("device", "second's", 30)
    apply_erasures(records.journal)
    assert records.owned() == [("second", "second's")]
    records.publish()
    apply_erasures(records.journal, at_once=True)
    assert (records.owned(), "first" in all_text(root_of(records))) == ([("second", "second's")], False)


@pytest.mark.parametrize("is_published_between", [False, True])
def test_an_event_that_comes_in_halves_is_one_as_in_a_store(records, is_published_between):
    halves = [(None, "x"), (None, "y"), (5.0, None), (7.0, None)]
    cases = [*permutations(halves, 2), *permutations(halves, 3), [(5.0, "y"), (None, "x"), (5.0, None)]]
    stored = {f"u{number}": History() for number in range(len(cases))}
    for step in range(3):
        for user_id, case in zip(stored, cases, strict=True):
            for value, event_id in case[step : step + 1]:
                records.event(user_id, "a", 1, recorded=1 + step, value=value, event_id=event_id)
                event = Event("a", 1, "view", value=value, event_id=event_id)
                stored[user_id] = stored[user_id].merged(History.of([event]))[0]
        if is_published_between:
            records.publish()

    expected = Counter((user_id, one.value, one.event_id) for user_id in stored for one in stored[user_id].events())
    fields = "user_id, value, event_id"
    found = read(records.journal, lambda db: db.run(f"SELECT {fields} FROM {db.events(db.records(EVENTS))}"))
    assert Counter(found) == expected
    records.publish()
    assert Counter(in_files(root_of(records), "events", fields)) == expected


def test_a_full_disk_is_named_as_the_journals_or_as_that_of_temporary_files(tmp_path):
    records = Records(tmp_path / "journal")
    for number in range(2000):
        records.event(f"u{number}", f"i{number}", now() - DAY + number)
    records.writer.close()
    with little_room() as leave, temporary_folder() as folder:
        leave(4096)
        with pytest.raises(NownextError, match="The journal cannot be written"):
            records.publish()
        with pytest.raises(NownextError, match="has no room for temporary files"):
            write_log(records.journal, Path(folder, "log.parquet"))


@pytest.mark.anyio
async def test_an_open_snapshot_can_spill_to_disk_until_its_end(tmp_path):
    journal = replace(Records(tmp_path).journal, memory_mb=30)
    async with opened(journal, lambda _: None) as (snapshot, _):
        ((folder,),) = snapshot.run("SELECT current_setting('temp_directory')")
        snapshot.table("SELECT hash(range) FROM range(6000000)")
        assert snapshot.run("FROM duckdb_temporary_files()")
    assert not Path(folder).parent.exists()


def test_a_snapshot_cannot_be_used_after_its_temporary_folder_has_gone(tmp_path):
    snapshot = read(Records(tmp_path).journal, lambda snapshot: snapshot)
    with pytest.raises(duckdb.ConnectionException):
        snapshot.run("SELECT 1")
