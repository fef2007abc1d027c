"""Loops that Numba compiles on their first call, and keeps on disk.

A compiled loop holds the GIL, so no other thread changes its arrays while it runs. It checks no index.
After you change a constant that loops read, in a file that has no loop, delete the `*.nbi` files.
"""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

Loop = TypeVar("Loop", bound=Callable[..., Any])

# An image comes with a full cache. Numba reads only a cache that it can write to, so that one is copied.
if cache_folder := os.environ.get("NUMBA_CACHE_DIR"):
    with suppress(OSError):  # There is nothing to copy, or another process has done it.
        shutil.copytree(Path(sys.prefix, "numba-cache"), cache_folder)


def compiled(loop: Loop) -> Loop:
    return _compile(loop)


def inlined(step: Loop) -> Loop:
    """For a small step of other loops, which makes no array. A real call would count references to each of its own."""
    return register_jitable(forceinline=True, _nrt=False, error_model="numpy")(step)


def compiled_for_sums(loop: Loop) -> Loop:
    """For a loop whose floats may be added in any order, and so many at a time."""
    return _compile(loop, fastmath={"reassoc", "contract"})


def compiled_without_gil(loop: Loop) -> Loop:
    """For a long loop that changes nothing which other threads read, and reads nothing which they change."""
    return _compile(loop, nogil=True)


def _compile(loop: Loop, **options: Any) -> Loop:
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}  # Only C would call that wrapper.
    loop.__qualname__ += f"_{_fingerprint()}"  # It names the loop's files in the cache.
    try:
        return cast(Loop, njit(loop, cache=True, **options))
    except RuntimeError:  # No folder can be written to.
        return cast(Loop, njit(loop, **options))


@cache
def _fingerprint() -> str:
    """Return a hash of the release and of all files with loops.

    Numba checks only a loop's own file, and pip keeps the cache at an upgrade. So a loop would keep its old steps.
    """
    digest = sha256(version("nownext").encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        if b"util.compiled" in (source := path.read_bytes()):
            digest.update(source)
    return digest.hexdigest()[:12]


_scratch = np.zeros(0, dtype=np.int32)


def scratch(size: int) -> NDArray[np.int32]:
    """Return at least so many zeros for a compiled loop to work in. All loops share them, so it must leave zeros."""
    global _scratch
    room = _scratch  # Another thread may replace it meanwhile.
    if len(room) < size:
        room = _scratch = np.zeros(2 * size, dtype=np.int32)
    return room
