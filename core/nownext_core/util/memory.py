"""Keeping a long-running process small and quick."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def release_freed_memory() -> None:
    """glibc keeps what was freed between blocks that are still in use, until it is told to hand it back."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes millions of small objects, which the garbage collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
