"""The second stage's view of some requests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nownext_core.util.arrays import Bools, Ints

NEWEST_EVENTS = 10  # Only habits read more of a history than so many events on known items, and those between them.


@dataclass(frozen=True)
class Histories:
    """A batch of histories end to end, each oldest first. None is empty, and none has a negative event.

    The numbers of items that the model does not know follow those of its own.
    """

    items: Ints
    times: Ints
    types: Ints
    lengths: Ints  # One for each request, like the rest.
    request_times: Ints
    request_types: Ints

    def where(self, kept: Bools) -> "Histories":
        """A history that would lose every event stays as it is."""
        if kept.all():
            return self
        kept = kept | (np.bincount(self.rows, kept) == 0)[self.rows]
        columns = {name: getattr(self, name)[kept] for name in ("items", "times", "types")}
        return replace(self, **columns, lengths=np.bincount(self.rows[kept]))

    @cached_property
    def ends(self) -> Ints:
        return self.lengths.cumsum()

    @cached_property
    def rows(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def back(self) -> Ints:
        """How many events of its history follow each event."""
        return self.ends[self.rows] - np.arange(1, len(self.items) + 1)
