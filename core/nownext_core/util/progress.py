"""Progress and remarks. Both go to standard error, which leaves standard output to results."""

import re
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

_FIRST_LINE_SECONDS, _SECONDS_BETWEEN_LINES = 5, 30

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
        super().__init__(console=console, redirect_stdout=False, disable=True)
        self._due = self.get_time() + _FIRST_LINE_SECONDS

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        self._report(task_id)

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        self._report(task_id)

    def _report(self, task_id: TaskID) -> None:
        task = next(task for task in self.tasks if task.id == task_id)
        if self.get_time() >= self._due and task.visible and task.total and task.completed and not task.finished:
            self._due = self.get_time() + _SECONDS_BETWEEN_LINES
            left = (task.elapsed or 0) * (task.total / task.completed - 1)
            say(f"{task.description}: {task.percentage:.0f}%, about {left:.0f} s left")


def progress_bar() -> Progress:
    """On a terminal, a bar that goes away when done."""
    if not console.is_terminal:
        return _Lines()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, redirect_stdout=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
