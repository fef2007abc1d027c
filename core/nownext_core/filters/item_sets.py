"""A catalogue's item sets, as a bit for each row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Bools, Bytes, Ints


class ItemSet(NamedTuple):
    """One state of a set. Rows after the end of its bits are not members."""

    bits: Bytes = np.empty(0, dtype=np.uint8)
    revision: int = 0

    def members(self, size: int) -> Bools:
        if not len(self.bits):  # NumPy would not fill the result.
            return np.zeros(size, dtype=bool)
        return np.unpackbits(self.bits, count=size, bitorder="little").view(bool)

    def changed(self, changes: Iterable[tuple[Ints, bool]], size: int, revision: int) -> "ItemSet":
        """Each change says whether its rows are members from now on."""
        members = self.members(size)
        for rows, is_member in changes:
            members[rows] = is_member
        return ItemSet(np.packbits(members, bitorder="little"), revision)


EMPTY = ItemSet()


def count_with(chosen: Bools, sets: Iterable[ItemSet]) -> int:
    """Return how many rows are chosen, or are in any of the sets."""
    bits = np.packbits(chosen, bitorder="little")
    for own in sets:
        bits[: len(own.bits)] |= own.bits
    return int(np.bitwise_count(bits).sum())
