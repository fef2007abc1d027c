"""Counts from the end of a model's log. They stand in for the live events that a store does not have."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.util.arrays import Floats, Ints


class StoredCounts(NamedTuple):
    """What the live index said of each trained item, summed over users."""

    until: Ints  # One number: a time just after the log's last event.
    ages: Floats  # [items, columns], of the visits that `live_popularity` reads.
    users: Floats  # For each item, how many users its links are from.
    offsets: Ints  # Item i has the links from offsets[i] up to offsets[i + 1].
    others: NDArray[np.int32]
    kinds: NDArray[np.uint8]
    weights: Floats  # [links, 2]: in all, and with old links counting less.
    trending: Ints

    @classmethod
    def names(cls) -> list[str]:
        return [f"counts_{name}" for name in cls._fields]

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> "StoredCounts":
        """Return the counts among a second stage's arrays, or empty ones."""
        return cls._make(arrays.get(name, empty) for name, empty in zip(cls.names(), NO_COUNTS, strict=True))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return dict(zip(self.names(), self, strict=True))


NO_COUNTS = StoredCounts(
    until=np.zeros(1, dtype=np.int64),
    ages=np.zeros((0, 0), dtype=np.float32),
    users=np.zeros(0, dtype=np.float32),
    offsets=np.zeros(1, dtype=np.int64),
    others=np.zeros(0, dtype=np.int32),
    kinds=np.zeros(0, dtype=np.uint8),
    weights=np.zeros((0, 2), dtype=np.float32),
    trending=np.zeros(0, dtype=np.int64),
)
