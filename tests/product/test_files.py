"""What commands write, when they are stopped, run twice at once, run out of room, or meet odd text."""

import re
import signal
import subprocess

import duckdb
import pytest

from nownext_core.util.folders import replaced_file
from nownext_training.fit import trainer
from nownext_training.run import Run
from support.cli import NETWORK_ALONE, nownext, refusal
from support.disks import little_room
from support.logs import START, write_csv
from support.processes import NOWNEXT, Process, eventually

ODD = '=1+1 <img src=x> "q" \x1b[2J\x07\r\u202e [bold]:smile:'
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\u202e]")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    log = write_csv(folder / "log.csv", [(f"u{n % 20_000}", f"i{n % 70}", START + n) for n in range(60_000)])
    nownext("load", log, "--store", f"sqlite:///{folder}/store.db")
    return f"sqlite:///{folder}/store.db"


def test_two_writers_of_one_path_leave_one_whole_file(tmp_path):
    with replaced_file(tmp_path / "out") as first, replaced_file(tmp_path / "out") as second:
        first.write_text("first")
        second.write_text("second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["dump", "batch", "export"])
def test_sigterm_leaves_no_draft(tmp_path, shop, store, command):
    (out := tmp_path / "out").mkdir()
    arguments = {"dump": ["--store", store], "batch": [shop.bundle, "--store", store], "export": [shop.run]}[command]
    with Process([*NOWNEXT, command, *arguments, "--out", out / "x.parquet"], tmp_path) as running:
        eventually(lambda: list(out.iterdir()), patience=240)
        running.signal(signal.SIGTERM)
        assert running.process.wait(60) == -signal.SIGTERM
    assert list(out.iterdir()) == []
    assert "Traceback" not in running.log()


def test_a_sigterm_that_lands_in_a_finaliser_still_stops_the_command():
    program = """
import signal, time
from nownext.signals import cleaning_up_on_signals
class Dropped:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
with cleaning_up_on_signals():
    try:
        Dropped()
        for _ in range(600):
            time.sleep(0.1)
        print("finished")
    finally:
        time.sleep(0.5)
        print("cleaned", flush=True)
"""
    done = subprocess.run([NOWNEXT[0], "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGTERM, "cleaned\n", "")


@pytest.mark.parametrize("name", ["events.parquet", "events.jsonl"])
def test_a_dump_without_room_says_so_and_keeps_the_earlier_file(tmp_path, store, name):
    (tmp_path / name).write_text("earlier")
    command = ["sh", "-c", 'ulimit -f 100; exec "$@"', "sh", *NOWNEXT, "dump", "--store", store, "--out", name]
    stopped = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (2, False)
    assert "File too large. Make room" in stopped.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_training_without_room_says_so_and_goes_on_from_its_last_checkpoint(tmp_path, shop_log, smallest, monkeypatch):
    run = Run(tmp_path / "run")
    command = "train", shop_log, "--out", run.folder, *smallest, *NETWORK_ALONE, "--epochs", 4
    with little_room() as leave, monkeypatch.context() as changed:
        changed.setattr(trainer, "say", lambda line: line.startswith("Epoch 2:") and leave(8000))
        assert "File too large. Make room" in refusal(*command)
    assert not list(run.folder.glob(".*"))
    resumed = nownext(*command, "--resume").err
    assert ("Epoch 1:" in resumed, "Epoch 4:" in resumed, run.record().finished) == (False, True, True)


def test_odd_text_stays_text_in_the_terminal_and_in_files(tmp_path, shop):
    rows = [(ODD, item, START + n, kind) for n, (item, kind) in enumerate([("i1", "view"), (ODD, ODD)] * 3)]
    log = write_csv(tmp_path / "log.csv", rows, ("user_id", "item_id", "timestamp", "type"))
    items = write_csv(tmp_path / "items.csv", [("i2", ODD)], ("item_id", "title"))
    store = "--store", f"sqlite:///{tmp_path}/store.db"
    results = [nownext("inspect", log), nownext("load", log, "--items", items, *store)]
    printed = "".join(result.out + result.err for result in results) + refusal("inspect", log, "--types", "absent")
    assert not CONTROL.search(printed)
    assert printed.count(r"\x1b[2J") >= 2

    for suffix in ("jsonl", "parquet"):
        events, lists = tmp_path / f"events.{suffix}", tmp_path / f"lists.{suffix}"
        nownext("dump", *store, "--out", events)
        nownext("batch", shop.bundle, *store, "--out", lists, "--k", 100)
        assert (ODD, ODD, ODD) in duckdb.sql(f"SELECT user_id, item_id, type FROM '{events}'").fetchall()
        ((user, listed),) = duckdb.sql(f"SELECT user_id, items FROM '{lists}'").fetchall()
        assert (user, ODD in [item["title"] for item in listed]) == (ODD, True)
