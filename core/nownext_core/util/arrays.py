"""Array types, and index arithmetic on rows of unequal length."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """For every member of the given ranges: which range it is in, and its value.

    starts [10, 20] with lengths [2, 1] give ([0, 0, 1], [10, 11, 20]).
    """
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners]
