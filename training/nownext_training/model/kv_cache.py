"""The key/value cache: keys and values that an earlier request worked out for the start of the same window."""

import torch
from torch import Tensor


class NoCache:
    """Stands in for the cache where every position is worked out."""

    length = 0

    def uncached(self, x: Tensor, dim: int) -> Tensor:
        """The positions that are still to be worked out."""
        return x

    def joined(self, new: Tensor) -> Tensor:
        """The keys or values of the whole window. Calls take the slots in turn."""
        return new


class KeyValueCache(NoCache):
    """Gives each layer its cached keys and values, and collects the new ones in `added`."""

    def __init__(self, slots: Tensor, window_length: int) -> None:
        """slots [slot, batch, groups, length, head width]"""
        self._slots, self.length = slots, slots.shape[3]
        self._uncached = torch.arange(self.length, window_length, device=slots.device)
        self.added: list[Tensor] = []

    def uncached(self, x: Tensor, dim: int) -> Tensor:
        return x.index_select(dim, self._uncached)

    def joined(self, new: Tensor) -> Tensor:
        self.added.append(new)
        return torch.cat([self._slots[len(self.added) - 1], new], dim=2)


NO_CACHE = NoCache()
