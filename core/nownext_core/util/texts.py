"""Comparing and sorting many texts, in steps that let other threads run."""

from collections.abc import Callable
from heapq import nsmallest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.util.arrays import Bools, Ints

Texts = NDArray[Any]  # Of Python objects, so NumPy holds the GIL while it reads them.
_AT_ONCE = 1024
_SAMPLE = 1000


def compared(texts: Texts, compare: Callable[..., Any], value: Any, present: Bools) -> Bools:
    """Return `compare(text, value)` for the present texts, and false for the others. `compare` is a ufunc."""
    mask = np.zeros(len(present), dtype=bool)
    other = np.array(value, dtype=object)
    for start in range(0, len(present), _AT_ONCE):
        part = slice(start, min(start + _AT_ONCE, len(present)))
        compare(texts[part], other, out=mask[part], where=present[part])
    return mask


def text_order(texts: Texts, *, descending: bool = False) -> Ints:
    """Return the places of the texts, in their order. Equal ones keep the order of their places."""
    packed = np.empty(len(texts), dtype=np.dtypes.StringDType())  # Sorting these needs no GIL.
    for start in range(0, len(texts), _AT_ONCE):
        packed[start : start + _AT_ONCE] = (texts[::-1] if descending else texts)[start : start + _AT_ONCE]
    order = np.argsort(packed, kind="stable")
    return len(texts) - 1 - order[::-1] if descending else order


def lowest(texts: Texts, rows: Ints, count: int) -> list[str]:
    """Return the lowest texts of some rows, in order. The rows must be sorted and distinct."""
    if len(rows) > 8 * max(count, _SAMPLE):
        # The highest of a sample's lowest texts is a bound, and few of all texts are below it.
        sample = sorted(texts[rows[:: len(rows) // max(4 * count, _SAMPLE)]])
        present = np.zeros(rows[-1] + 1, dtype=bool)
        present[rows] = True
        rows = np.flatnonzero(compared(texts, np.less_equal, sample[count], present))
    return nsmallest(count, texts[rows].tolist())
