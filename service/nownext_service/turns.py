"""Keeping requests quick while a thread does long work in Python."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")
_USUAL_TURN = sys.getswitchinterval()
_open_blocks = 0


@contextmanager
def quick_turns() -> Iterator[None]:
    """A request waits for the GIL dozens of times, and a busy thread would keep it for 5 ms each time.

    Use it on the event loop. Several tasks may be inside it at once.
    """
    global _open_blocks
    _open_blocks += 1
    sys.setswitchinterval(_USUAL_TURN / 50)
    try:
        yield
    finally:
        _open_blocks -= 1
        if not _open_blocks:
            sys.setswitchinterval(_USUAL_TURN)


async def aside(work: Callable[[], Result]) -> Result:
    """Do work in a thread, which gives way to the event loop."""
    with quick_turns():
        return await asyncio.to_thread(work)


class Lane:
    """One thread for one kind of long work. However much of it comes, it takes no other thread."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self.waiting = 0

    async def run(self, work: Callable[[], Result]) -> Result:
        self.waiting += 1
        try:
            with quick_turns():
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        finally:
            self.waiting -= 1


BODIES = Lane("bodies")
LONG_LISTS = Lane("long-lists")
RECORDS = Lane("records")  # Each further busy thread would slow every request down.
