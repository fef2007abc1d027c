"""A log in the order of time, so that a baseline can read only what came before a request."""

from functools import cached_property

import numpy as np

from nownext_core.data.log import Log
from nownext_core.model.event_types import EventTypes
from nownext_core.util.arrays import Ints, stable_order


class Timeline:
    """An event's clock is the number of events up to its time. A request sees those whose clock is at most `now`."""

    def __init__(self, log: Log, types: EventTypes) -> None:
        self.log = log
        self.is_negative = types.is_negative(log.type_labels)
        self.by_time = np.argsort(log.times, kind="stable")
        self._times = log.times[self.by_time]
        self.clocks = np.searchsorted(self._times, log.times, side="right")

    def now(self, time: int) -> int:
        """Return how many events came before a time."""
        return int(self._times.searchsorted(time))

    def occurrences(self, item: int, now: int | None = None) -> Ints:
        """Return the positions of an item's events, oldest first: all of them, or those up to `now`."""
        positions, clocks, starts = self._by_item
        own = slice(starts[item], starts[item + 1])
        return positions[own] if now is None else positions[own][: clocks[own].searchsorted(now, side="right")]

    def ends(self, users: Ints, now: int) -> Ints:
        """Return the position at which each user's events end, if those after `now` are left out."""
        return self._user_keys.searchsorted(users * (len(self.log) + 1) + now, side="right")

    @cached_property
    def _by_item(self) -> tuple[Ints, Ints, Ints]:
        items = self.log.items
        positions = self.by_time[stable_order(items[self.by_time])]
        return positions, self.clocks[positions], np.append(0, np.bincount(items).cumsum())

    @cached_property
    def _user_keys(self) -> Ints:
        return self.log.users * (len(self.log) + 1) + self.clocks
