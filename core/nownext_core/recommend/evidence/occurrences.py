"""Events, listed by item."""

import numpy as np

from nownext_core.util.arrays import Ints, stable_order

NEVER = 2**31 - 1  # A clock that no request reaches.


class Occurrences:
    """Holds some events, sorted by item and then by time. An event's clock is the number of events up to its time."""

    def __init__(self, positions: Ints, items: Ints, clocks: Ints, item_count: int) -> None:
        """`positions` are the events to hold, oldest first. `items` and `clocks` have an entry for every event."""
        self.positions = positions[stable_order(items[positions])]
        self.clocks = np.append(clocks[self.positions], -NEVER).astype(np.int32)
        own_items = items[self.positions]
        # Item i has the entries from starts[i] up to starts[i + 1]. One more item stands for all that have no number.
        self.starts = np.concatenate([[0], np.bincount(own_items, minlength=item_count + 1).cumsum()])
        self._span = len(clocks) + 2
        self._keys = own_items * self._span + self.clocks[:-1]

    def ends(self, items: Ints, clocks: Ints) -> Ints:
        """Return where each item's entries end, if those after its clock are left out."""
        ends = self.starts[items + 1]
        later = np.flatnonzero(self.clocks[ends - 1] > clocks)
        if len(later):
            ends[later] = np.searchsorted(self._keys, items[later] * self._span + clocks[later], side="right")
        return ends
