"""Asking a long history about a few items, without parsing all of it."""

from functools import cached_property

import numpy as np

from nownext_core.data.codec import FIELD, RECORD
from nownext_core.data.history import History

_TAIL = 4  # Bytes. Ids differ most at their ends.
_EFFORT_OF_A_SCAN, _EFFORT_OF_PARSING = 10, 300  # In lookups that the tails settle.


class Seen:
    """Tells whether a history has an event on an item."""

    def __init__(self, history: History) -> None:
        self._history, self._effort = history, 0
        self._packed = packed = history.packed
        self._id_ends = np.flatnonzero(np.frombuffer(packed, np.uint8) == FIELD[0])[::2]
        at_every_byte = np.ndarray(max(len(packed) - _TAIL + 1, 0), "<u4", packed, strides=(1,))
        self._tails = at_every_byte[self._id_ends - _TAIL]

    def __contains__(self, item_id: str) -> bool:
        self._effort += 1
        if self._effort > _EFFORT_OF_PARSING:
            return item_id.encode() in self._parsed
        record, start = RECORD + item_id.encode(), 0
        if len(record) >= _TAIL:
            alike = self._tails == int.from_bytes(record[-_TAIL:], "little")
            if not alike[first := alike.argmax()]:
                return False
            start = max(self._id_ends[first] - len(record), 0)
        self._effort += _EFFORT_OF_A_SCAN
        return self._packed.find(record + FIELD, start) >= 0

    @cached_property
    def _parsed(self) -> set[bytes]:
        return set(self._history.fields().item_ids)
