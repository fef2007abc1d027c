"""Logs that are too long for memory. The limits are lowered, so that short logs go the same way."""

import mmap
import os
import random
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pytest

from nownext_core.data import splits
from nownext_core.data.events import Event, Labels
from nownext_core.data.fields import EVENT_ID
from nownext_core.data.history import History
from nownext_core.data.history_file import HistoryFile
from nownext_core.data.recent import newest_records
from nownext_core.errors import NownextError
from nownext_core.evaluation import served_log
from nownext_core.logs import opening
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.recommend.evidence.bounded import Size
from nownext_core.recommend.evidence.index import Counting
from nownext_core.util import disk
from nownext_core.util.packed_texts import PackedTexts
from support.disks import little_room
from support.logs import START, events_of, messy_log, write_csv
from support.tiny_model import tiny_model


def is_mapped(array):
    return isinstance(getattr(array.base, "obj", None), mmap.mmap)


def steady_log(folder, time_of=lambda event: event):
    chance = random.Random(0)
    rows = [(chance.randrange(100), event % 97, START + time_of(event)) for event in range(3000)]
    return read_log(write_csv(folder / "steady.csv", rows), LogOptions())


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_log_in_parts_on_disk_is_the_same_log(tmp_path, temporary, monkeypatch):
    def facts(log):
        both = [splits.split_log(log, kind, "basket") for kind in ("time", "leave-one-out")]
        return [
            (log.user_ids, log.item_ids, log.type_names, log.reading),
            (log.users, log.items, log.times, log.types, log.returns),
            [
                (list(column.names), column.numbers) if isinstance(column, Labels) else column
                for column in log.with_timezones_filled().optional.values()
            ],
            (log.first_interactions, log.recent_popularity(log.types > 0), log.where(log.items % 3 > 0).fingerprint()),
            [astuple(split) for split in both],
            list(newest_records(log, log.types > 0, log.times[:0])),
        ]

    file = messy_log(tmp_path / "log.csv")
    whole = read_log(file, LogOptions())
    expected = facts(whole)
    assert (len(whole.optional), is_mapped(whole.times)) == (3, False)
    assert whole.reading.skipped["duplicate"]
    monkeypatch.setattr(disk, "PART", 100)
    log = read_log(file, LogOptions())
    np.testing.assert_equal(facts(log), expected)
    assert all(map(is_mapped, (log.users, log.items, log.times, log.types, log.values)))
    assert isinstance(log.labels(EVENT_ID).names, PackedTexts)
    assert not any(temporary.iterdir())


def test_a_long_logs_ties_keep_the_files_order_and_each_row_keeps_its_fields(tmp_path, monkeypatch):
    chance = random.Random(0)
    rows = [  # DuckDB works on 122,880 rows at a time.
        (f"u{chance.randrange(9)}", f"i{chance.randrange(50)}", START + chance.randrange(5), n + 0.5, f"e{n * 7919:x}")
        for n in range(150_000)
    ]
    monkeypatch.setattr(disk, "PART", 40_000)
    file = write_csv(tmp_path / "log.csv", rows, ("user_id", "item_id", "timestamp", "value", "event_id"))
    log = read_log(file, LogOptions())
    ids = log.labels(EVENT_ID)
    found = [
        (user, item, time // 1000, value, ids.names[number])
        for (user, item, time), value, number in zip(events_of(log), log.values, ids.numbers, strict=True)
    ]
    assert found == sorted(rows, key=lambda row: (row[0], row[2]))


@pytest.mark.parametrize("count", [0, 1, 70_000])
def test_packed_texts_are_the_same_texts(temporary, monkeypatch, count):
    monkeypatch.setattr(disk, "PART", 100)
    chance = random.Random(0)
    texts = ["".join(chance.choices("a\0é😀", k=chance.randrange(4))) for _ in range(count)]
    packed = PackedTexts(iter(texts))
    assert (len(packed), list(packed)) == (count, texts)
    with pytest.raises(IndexError):
        packed[-1]


def test_histories_leave_memory_for_a_file_without_a_name(temporary, monkeypatch):
    def history(number):
        return History.of([Event(f"{number}-" + "x" * 5000, number, "view")])

    monkeypatch.setattr(disk, "PART", 1000)
    histories = HistoryFile()
    tracemalloc.start()
    histories.update((f"u{number % 900}", history(number)) for number in range(1000))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000  # A tenth of the histories.
    assert list(histories.items()) == list({f"u{number % 900}": history(number) for number in range(1000)}.items())
    assert not any(temporary.iterdir())
    with little_room() as leave, pytest.raises(NownextError, match=f"{temporary} has no room"):
        leave(4096)
        histories["more"] = history(0)


@pytest.mark.parametrize("writer", ["arrays", "duckdb"])
def test_a_full_disk_is_named_and_nothing_is_left_on_it(tmp_path, temporary, monkeypatch, writer):
    file = tmp_path / "log.csv"
    if writer == "arrays":
        messy_log(file)
        monkeypatch.setattr(disk, "PART", 100)
    else:
        file = tmp_path / "log.parquet"
        rows = (
            "SELECT sha256(n::VARCHAR) AS user_id, md5(n::VARCHAR) AS item_id, n AS timestamp FROM range(500000) t(n)"
        )
        duckdb.execute(f"COPY ({rows}) TO '{file}'")
        monkeypatch.setattr(opening, "_MOST_BYTES", 50 * 10**6)
        monkeypatch.setattr(opening, "_MOST_THREADS", 1)
    with little_room() as leave, pytest.raises(NownextError, match=f"{temporary} has no room .* TMPDIR"):
        leave(4096)
        read_log(file, LogOptions())
    assert not any(temporary.iterdir())


def test_too_little_memory_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_MOST_BYTES", 10**6)
    with pytest.raises(NownextError, match="Too little memory"):
        steady_log(tmp_path)


@pytest.mark.parametrize(("of_container", "ours"), [("800MiB", "600.0 MiB"), ("64GiB", "2.7 GiB")])
def test_duckdb_leaves_some_of_a_small_containers_memory(monkeypatch, of_container, ours):
    def connect(real, config):
        return real(config=config | {"memory_limit": of_container})

    monkeypatch.setattr(duckdb, "connect", partial(connect, duckdb.connect))
    with opening._database() as db:
        assert db.execute("SELECT current_setting('memory_limit')").fetchone() == (ours,)


def test_the_files_of_a_killed_process_are_removed_and_those_of_a_running_one_stay(temporary):
    killed = "with disk.temporary_folder() as folder: open(folder + '/log', 'w'); os.kill(os.getpid(), 9)"
    script = f"import os\nfrom nownext_core.util import disk\n{killed}"
    with disk.temporary_folder() as running:
        subprocess.run([sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(temporary)})
        assert len(list(temporary.glob("*/*/log"))) == 1
        with disk.temporary_folder() as own:
            assert set(temporary.iterdir()) == {Path(running).parent, Path(own).parent}


def test_many_callers_at_once_keep_their_own_temporary_files(temporary):
    def use(number):
        with disk.temporary_folder() as folder:
            Path(folder, "own").write_text(str(number))
            return int(Path(folder, "own").read_text())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(400))) == list(range(400))
    assert not list(temporary.glob("*/*/own"))


def test_only_the_owner_can_open_the_temporary_folder(temporary):
    with disk.temporary_folder() as folder:
        assert (Path(folder).parents[1], Path(folder).parent.stat().st_mode & 0o777) == (temporary, 0o700)


def test_a_long_log_holds_out_less_than_a_tenth_unless_its_times_are_too_coarse(tmp_path, monkeypatch):
    def sizes(log):
        split = splits.split_log(log, "time", "ordered")
        return len(split.validation), len(split.test)

    monkeypatch.setattr(splits, "USUAL_MOST_HELD_OUT", 40)
    assert sizes(steady_log(tmp_path)) == (40, 40)
    assert sizes(steady_log(tmp_path, lambda event: min(event, 2910))) == (70, 90)  # The last 90 have one time.


def test_each_period_has_a_trimmed_index_with_its_own_events_and_no_later_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(served_log, "LARGEST", Size(events=900, items=1000))
    monkeypatch.setattr(served_log, "AFTER_TRIMMING", Size(events=600, items=1000))
    log = steady_log(tmp_path)
    served = served_log.ServedLog(log)
    periods = served.periods(log.times)
    assert np.bincount(periods).tolist() == [900, *[300] * 7]
    for period in range(8):
        index = served.index(Counting(tiny_model({}).card), period)
        times = index.events_of(np.arange(len(index.marks)), index.marks).times
        own = log.times[periods == period]
        assert len(times) == 900
        assert sorted(times[times >= own.min()]) == sorted(own)
