import ctypes
import sys
from contextlib import suppress


def release_freed_memory() -> None:
    """glibc keeps what was freed between blocks that are still in use, until it is told to hand it back."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)
