"""Loops that Numba compiles on their first call, and keeps on disk.

A compiled loop holds the GIL, so no other thread changes its arrays while it runs. It checks no index.
Numba notices a change only in a loop's own file. After you change one that others call, delete the `*.nbi` files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    try:
        return cast(Loop, njit(loop, cache=True, error_model="numpy"))
    except RuntimeError:  # No folder can be written to.
        return cast(Loop, njit(loop, error_model="numpy"))


_scratch = np.zeros(0, dtype=np.int32)


def scratch(size: int) -> NDArray[np.int32]:
    """Return at least so many zeros for a compiled loop to work in. All loops share them, so it must leave zeros."""
    global _scratch
    if len(_scratch) < size:
        _scratch = np.zeros(2 * size, dtype=np.int32)
    return _scratch
