"""What long work prints where there is no terminal, as in a container's log."""

import threading
from types import SimpleNamespace

import pytest
from rich.console import Console

from nownext_core.util import progress
from support.processes import eventually


@pytest.fixture
def log(monkeypatch):
    """The lines of a console that is no terminal, and a clock that the test sets."""
    log = SimpleNamespace(time=0, lines=[])
    monkeypatch.setattr(progress, "console", Console(force_terminal=False, get_time=lambda: log.time))
    monkeypatch.setattr(progress, "say", log.lines.append)
    return log


def test_a_slow_first_step_does_not_lengthen_the_estimate(log):
    with progress.progress_bar() as bar:
        for time in bar.track(range(20, 120), description="Epoch 1"):
            log.time = time
    assert log.lines == [f"Epoch 1: {done}%, about {100 - done} s left" for done in (6, 36, 66, 96)]


def test_a_first_burst_of_results_gives_no_estimate(log):
    with progress.progress_bar() as bar:
        task = bar.add_task("Replaying", total=100)
        for log.time in (10, 10.001, 10.002):
            bar.advance(task)
    assert log.lines == []


def test_work_of_unknown_length_prints_its_count(log):
    with progress.progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        for log.time in range(1, 40):
            bar.update(task, completed=1000 * log.time)
    assert log.lines == ["Users: 6,000 so far", "Users: 36,000 so far"]


def test_work_without_steps_prints_its_time_until_it_ends(log, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    before = set(threading.enumerate())
    with pytest.raises(LookupError), progress.working("Reading the log"):
        log.time = 1234
        eventually(lambda: "Reading the log: 1,234 s so far" in log.lines)
        raise LookupError
    assert set(threading.enumerate()) <= before


def test_short_work_prints_nothing(log):
    with progress.working("Reading the log"), progress.progress_bar() as bar:
        for time in bar.track(range(4)):
            log.time = time
    assert log.lines == []
