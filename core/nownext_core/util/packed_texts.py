"""A list of texts that may be too long for memory."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nownext_core.util.disk import GrowingArray

_AT_ONCE = 2**16


class PackedTexts(Sequence[str]):
    """Keeps the texts end to end, in arrays that are mapped from disk if they are long."""

    def __init__(self, texts: Iterable[str]) -> None:
        packed = GrowingArray()
        offsets = GrowingArray()
        packed.append(np.empty(0, dtype=np.uint8))
        offsets.append(ends := np.zeros(1, dtype=np.int64))
        encoded = map(str.encode, texts)
        while part := list(islice(encoded, _AT_ONCE)):
            packed.append(np.frombuffer(b"".join(part), dtype=np.uint8))
            offsets.append(ends := ends[-1] + np.cumsum(list(map(len, part))))
        # One element of a memoryview is read far quicker than one of an array.
        self._packed = packed.finish().data
        self._offsets = offsets.finish().data

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, place: Any) -> Any:
        if place < 0:
            raise IndexError("Positions count from 0.")
        return str(self._packed[self._offsets[place] : self._offsets[place + 1]], "utf-8")
