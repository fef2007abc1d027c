"""A log in the order of time, so that a baseline can read only what came before a request."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.log import Log, counts_of
from nownext_core.model.event_types import EventTypes
from nownext_core.util.arrays import Ints
from nownext_core.util.disk import in_parts, looked_up, on_disk, slices


class Timeline:
    """An event's clock is the number of events up to its time. A request sees those whose clock is at most `now`."""

    def __init__(self, log: Log, types: EventTypes) -> None:
        self.log = log
        self.is_negative = types.is_negative(log.type_labels)
        self.clocks = log.clocks
        self.by_time = _in_order(self.clocks)

    def now(self, time: int) -> int:
        """Return how many events came before a time."""
        return int(self.log.sorted_times.searchsorted(time))

    def occurrences(self, item: int, now: int | None = None) -> Ints:
        """Return the positions of an item's events, oldest first: all of them, or those up to `now`."""
        positions, clocks, starts = self._by_item
        own = slice(starts[item], starts[item + 1])
        count = None if now is None else clocks[own].searchsorted(np.int32(now), side="right")
        return positions[own][:count]

    def ends(self, users: Ints, now: int) -> Ints:
        """Return the position at which each user's events end, if those after `now` are left out."""
        return self._user_keys.searchsorted(users * (len(self.log) + 1) + now, side="right")

    @cached_property
    def _by_item(self) -> tuple[Ints, NDArray[np.int32], Ints]:
        items = self.log.items
        positions = looked_up(self.by_time, _in_order(looked_up(items, self.by_time)))
        starts = np.append(0, counts_of(items, len(self.log.item_ids)).cumsum())
        return positions, looked_up(self.clocks, positions), starts

    @cached_property
    def _user_keys(self) -> Ints:
        return in_parts(lambda users, clocks: users * (len(self.log) + 1) + clocks, self.log.users, self.clocks)


def _in_order(numbers: NDArray[Any]) -> Ints:
    """Return a stable argsort. It needs memory for only one array."""
    keys = numbers.astype(np.int64)
    for rows in slices(len(keys)):
        keys[rows] = keys[rows] << 32 | np.arange(rows.start, rows.stop)
    keys.sort()
    keys &= 2**32 - 1
    return on_disk(keys)
