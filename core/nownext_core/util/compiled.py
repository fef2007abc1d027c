"""Loops that Numba compiles on their first call, and keeps on disk.

A compiled loop holds the GIL, so no other thread changes its arrays while it runs. It checks no index.
Numba notices a change only in a loop's own file. After you change one that others call, delete the `*.nbi` files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    try:
        return cast(Loop, njit(loop, cache=True, error_model="numpy"))
    except RuntimeError:  # No folder can be written to.
        return cast(Loop, njit(loop, error_model="numpy"))
