"""Keeping requests quick while a thread does long work in Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_USUAL_TURN = sys.getswitchinterval()
_open_blocks = 0


@contextmanager
def quick_turns() -> Iterator[None]:
    """A request waits for the GIL dozens of times, and a busy thread would keep it for 5 ms each time.

    Use it on the event loop. Several tasks may be inside it at once.
    """
    global _open_blocks
    _open_blocks += 1
    sys.setswitchinterval(_USUAL_TURN / 10)
    try:
        yield
    finally:
        _open_blocks -= 1
        if not _open_blocks:
            sys.setswitchinterval(_USUAL_TURN)
