"""Letting a command remove its drafts when it is told to stop."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import ClassVar
from weakref import WeakSet

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Stop(SystemExit):
    """It lives for as long as it unwinds the stack."""

    living: ClassVar[WeakSet["_Stop"]] = WeakSet()

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.living.add(self)


def _insist(number: int) -> None:
    """Python drops an exception that is raised in a finaliser, and some libraries catch every exception."""
    while True:
        time.sleep(0.2)
        if not _Stop.living:
            signal.raise_signal(number)


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """The signal unwinds the stack, as Ctrl-C does, and then ends the process as it would have."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if not received:
            received.append(number)
            sys.unraisablehook = lambda _: None
            Thread(target=_insist, args=(number,), daemon=True).start()
        if not _Stop.living:  # A second one must not break off the cleaning.
            raise _Stop(number)

    handled = [number for number in _STOPS if signal.getsignal(number) is signal.SIG_DFL]  # nohup ignores SIGHUP.
    for number in handled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
