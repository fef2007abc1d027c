"""Progress and remarks. Both go to standard error, which leaves standard output to results."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from nownext_core.util.repeating import repeating

_FIRST_LINE_SECONDS = 5
_SECONDS_BETWEEN_LINES = 30

# Control characters, and those that change the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

# Markup is off because messages quote file names and ids.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Stage:
    """What a long task is doing now, in one sentence. Another thread may pass it on."""

    text: str | None = None


stage = _Stage()


def printable(text: str) -> str:
    """For a terminal, which would obey the control characters in an id or a title. Line ends stay."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def printable_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def say(message: str) -> None:
    console.print(printable(message))


def warn(message: str) -> None:
    console.print(f"Warning: {printable(message)}", style="yellow")


class _Lines(Progress):
    """Where no bar can be drawn, a long task prints a line now and then."""

    def __init__(self) -> None:
        # With auto_refresh, `track` counts only while a bar is drawn.
        super().__init__(console=console, redirect_stdout=False, disable=True, auto_refresh=False)
        self._due = 0.0
        self._starts: dict[TaskID, tuple[float, float]] = {}  # The time and the count of each task's first report.

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        self._report(task_id)

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        self._report(task_id)

    def _report(self, task_id: TaskID) -> None:
        task = next(task for task in self.tasks if task.id == task_id)
        if not (task.visible and task.completed) or task.finished:
            return
        now = self.get_time()
        # The first step often compiles or loads something, so it says little about the others.
        started, at_start = self._starts.setdefault(task_id, (now, task.completed))
        if now < max(self._due, started + _FIRST_LINE_SECONDS) or task.completed <= at_start:
            return
        self._due = now + _SECONDS_BETWEEN_LINES
        if task.total:
            left = (now - started) * (task.total - task.completed) / (task.completed - at_start)
            say(f"{task.description}: {task.percentage:.0f}%, about {left:.0f} s left")
        else:
            say(f"{task.description}: {task.completed:,.0f} so far")


def progress_bar() -> Progress:
    """On a terminal, a bar that goes away when done."""
    if not console.is_interactive:
        return _Lines()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, redirect_stdout=False)


@contextmanager
def working(description: str) -> Iterator[None]:
    """For work that has no steps to count. A terminal shows a spinner, and a log gets a line now and then."""
    if console.is_interactive:
        with console.status(description):
            yield
        return
    started = console.get_time()

    def report() -> None:
        say(f"{description}: {console.get_time() - started:,.0f} s so far")

    with repeating(report, _SECONDS_BETWEEN_LINES):
        yield


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
