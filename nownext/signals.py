"""Letting a command remove its drafts when it is told to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """The signal unwinds the stack, as Ctrl-C does, and then ends the process as it would have."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        if not received:  # A second one must not break off the cleaning.
            received.append(number)
            raise SystemExit(128 + number)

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
