"""Stored records as columns, so that a model's inputs are made from them exactly as from a log."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.codec import TIME_DIGITS, unpack_event
from nownext_core.data.events import Labels
from nownext_core.data.history import Fields
from nownext_core.util.arrays import Ints


class StoredColumns:
    """The EventColumns of some records. A column is decoded only when a model reads it."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields

    @property
    def times(self) -> Ints:
        return np.array([int(ending[:TIME_DIGITS], 16) for ending in self._fields.endings])

    @property
    def type_labels(self) -> Labels:
        return _labels(event.type for event in map(unpack_event, *self._fields))

    @property
    def timezone_labels(self) -> Labels:
        return _labels(event.timezone or "" for event in map(unpack_event, *self._fields))

    @property
    def values(self) -> NDArray[np.float64]:
        return np.array([event.value for event in map(unpack_event, *self._fields)], dtype=np.float64)


def _labels(texts: Iterable[str]) -> Labels:
    positions: dict[str, int] = {}
    numbers = np.array([positions.setdefault(text, len(positions)) for text in texts], dtype=np.int64)
    return Labels(list(positions), numbers)
