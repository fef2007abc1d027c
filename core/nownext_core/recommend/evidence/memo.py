"""What a loop has last worked out for some items. Requests that see the same visits get the same values."""

from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import inlined

_SLOTS = 2**15
_VALUES = 5


class Memo(NamedTuple):
    keys: Ints  # For each slot: the item, and one more than the visits that the request saw.
    values: Floats

    @classmethod
    def empty(cls) -> "Memo":
        return cls(np.zeros((_SLOTS, 2), dtype=np.int64), np.empty((_SLOTS, _VALUES), dtype=np.float32))


@inlined
def claim_slot(memo: Memo, item: int, visits: int) -> tuple[int, bool]:
    """Return the item's slot, and whether the caller has to fill it."""
    slot = item % _SLOTS
    is_new = memo.keys[slot, 0] != item or memo.keys[slot, 1] != visits + 1
    memo.keys[slot, 0] = item
    memo.keys[slot, 1] = visits + 1
    return slot, is_new
