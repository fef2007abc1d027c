"""Asking a long history about a few items, without parsing all of it."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from nownext_core.data.codec import FIELD, RECORD
from nownext_core.data.history import History

_TAIL = 4  # Bytes. Ids differ most at their ends.
_EFFORT_OF_A_SCAN, _EFFORT_OF_PARSING = 10, 300  # In lookups that the tails settle.


class Seen:
    """Tells whether a history has an event on an item, of one of the packed types or of any."""

    def __init__(self, history: History, types: Collection[bytes] | None) -> None:
        self._history, self._types, self._effort = history, types, 0
        self._packed = packed = history.packed
        self._endings = [FIELD] if types is None else [FIELD + kind + FIELD for kind in types]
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
        return any(self._packed.find(record + ending, start) >= 0 for ending in self._endings)

    @cached_property
    def _parsed(self) -> set[bytes]:
        item_ids, types, _ = self._history.fields()
        pairs = zip(item_ids, types, strict=True)
        return {item_id for item_id, kind in pairs if self._types is None or kind in self._types}
