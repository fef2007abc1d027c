"""Keys and values that an earlier request worked out for the start of the same window."""

import torch
from torch import Tensor


class NoCache:
    length = 0

    def fresh(self, x: Tensor, dim: int) -> Tensor:
        """The positions that are still to be worked out."""
        return x

    def joined(self, fresh: Tensor) -> Tensor:
        """The keys or values of the whole window. Calls take the slots in turn."""
        return fresh


class KeyValueCache(NoCache):
    def __init__(self, slots: Tensor, window_length: int) -> None:
        """slots [slot, batch, groups, length, head width]"""
        self._slots, self.length = slots, slots.shape[3]
        self._fresh = torch.arange(self.length, window_length, device=slots.device)
        self.added: list[Tensor] = []

    def fresh(self, x: Tensor, dim: int) -> Tensor:
        return x.index_select(dim, self._fresh)

    def joined(self, fresh: Tensor) -> Tensor:
        self.added.append(fresh)
        return torch.cat([self._slots[len(self.added) - 1], fresh], dim=2)


NO_CACHE = NoCache()
