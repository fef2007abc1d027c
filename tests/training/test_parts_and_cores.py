"""The model depends neither on how a log is divided nor on how many processes replay it."""

import os
import signal
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import nownext
from nownext_core.errors import NownextError
from nownext_core.evaluation import baselines, replay, served_log
from nownext_core.recommend.evidence.bounded import Size
from nownext_core.util import disk
from nownext_training import hardware
from nownext_training.fit.forking import share_work
from support.logs import messy_log

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.mark.slow
def test_a_long_log_gives_one_model_in_memory_on_one_core_and_from_disk_on_three(tmp_path, monkeypatch):
    def train(name):
        config = {"layers": 1, "ranker_requests": 1500}
        run = nownext.train(log, tmp_path / name, preset="tiny", epochs=1, ties="basket", config=config)
        files = [file for file in run.folder.iterdir() if file.suffix in (".npy", ".safetensors")]
        return run.metrics, {file.name: file.read_bytes() for file in files}

    log = messy_log(tmp_path / "log.csv")
    monkeypatch.setattr(served_log, "LARGEST", Size(events=1800, items=1000))
    monkeypatch.setattr(served_log, "AFTER_TRIMMING", Size(events=1000, items=1000))
    monkeypatch.setattr(replay, "_REQUESTS_AT_ONCE", 16)
    monkeypatch.setattr(baselines, "_VALIDATION_REQUESTS", 50)
    expected = train("whole")
    assert "ranker.safetensors" in expected[1]
    monkeypatch.setattr(disk, "PART", 500)
    monkeypatch.setattr(hardware, "Hardware", partial(hardware.Hardware, cores=3))
    with patch("os.fork", wraps=os.fork) as fork:
        assert train("parts") == expected
    assert fork.call_count >= 3


def results_of(work, processes):
    results = []
    share_work(work, range(12), np.random.default_rng(0).random, lambda _, found: results.append(found), processes)
    return results


def test_each_process_takes_some_parts_and_all_draw_in_the_order_of_the_parts():
    processes, numbers = zip(*results_of(lambda part, draw: (os.getpid(), draw(part)), 3), strict=True)
    assert len(set(processes)) == 4
    assert np.concatenate(numbers).tolist() == np.random.default_rng(0).random(66).tolist()
    assert set(results_of(lambda *_: os.getpid(), 1)) == {os.getpid()}


@pytest.mark.parametrize(
    ("failure", "error", "text"),
    [
        (lambda: 1 / 0, RuntimeError, "ZeroDivisionError"),
        (lambda: signal.raise_signal(signal.SIGKILL), NownextError, "lack of memory"),
    ],
)
def test_a_process_that_fails_ends_the_work_and_the_other_processes(failure, error, text):
    parent, children = os.getpid(), []

    def work(part, _):
        return failure() if part == 7 and os.getpid() != parent else os.getpid()

    with pytest.raises(error, match=text):
        share_work(work, range(12), np.zeros, lambda _, process: children.append(process), 3)
    assert len(set(children) - {parent}) == 3
    for child in set(children) - {parent}:
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)


@pytest.mark.parametrize(("limit", "cores"), [("150000 100000", 2), ("max 100000", 8), ("1600000 100000", 8)])
def test_the_replay_takes_no_more_cores_than_its_container_may_use(tmp_path, monkeypatch, limit, cores):
    monkeypatch.setattr(hardware.torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(hardware, "_CONTAINERS_LIMIT", tmp_path / "cpu.max")
    (tmp_path / "cpu.max").write_text(f"{limit}\n")
    assert hardware._usable_cores() == cores
