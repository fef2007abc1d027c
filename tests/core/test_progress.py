"""What long work prints where there is no terminal, as in a container's log."""

import threading

import pytest
from rich.console import Console

from nownext_core.util import progress


class Log:
    """A console that is no terminal, with a clock that the test sets."""

    def __init__(self):
        self.time = 0
        self.lines = []
        self.has_a_line = threading.Event()

    def say(self, line):
        self.lines.append(line)
        self.has_a_line.set()


@pytest.fixture
def log(monkeypatch):
    log = Log()
    monkeypatch.setattr(progress, "console", Console(force_terminal=False, get_time=lambda: log.time))
    monkeypatch.setattr(progress, "say", log.say)
    return log


def test_a_slow_first_step_does_not_lengthen_the_estimate(log):
    with progress.progress_bar() as bar:
        task = bar.add_task("Epoch 1", total=100)
        for log.time in range(20, 120):
            bar.advance(task)
    assert log.lines == [f"Epoch 1: {done}%, about {100 - done} s left" for done in (2, 32, 62, 92)]


def test_work_of_unknown_length_prints_its_count(log):
    with progress.progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        for log.time in range(1, 40):
            bar.update(task, completed=1000 * log.time)
    assert log.lines == ["Users: 5,000 so far", "Users: 35,000 so far"]


def test_work_without_steps_says_that_it_goes_on_until_it_fails(log, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    before = set(threading.enumerate())
    with pytest.raises(LookupError), progress.working("Reading the log"):
        log.has_a_line.wait(60)
        raise LookupError
    assert log.lines[0] == "Reading the log: 0.01 s so far"
    assert set(threading.enumerate()) <= before


def test_short_work_prints_nothing(log):
    with progress.working("Reading the log"), progress.progress_bar() as bar:
        task = bar.add_task("Users", total=3)
        for _ in range(3):
            bar.advance(task)
    assert log.lines == []


def test_a_spinner_shows_brackets_as_text(monkeypatch):
    monkeypatch.setattr(progress, "console", Console(force_terminal=True, markup=False))
    monkeypatch.setenv("TERM", "xterm")
    with progress.console.capture() as shown, progress.working("Fetching s3://shop/[/new]"):
        pass
    assert "s3://shop/[/new]" in shown.get()
