"""The histories of a batch, as columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nownext_core.model.ranker import STEPS
from nownext_core.util.arrays import Bools, Ints, distinct, pair_keys
from nownext_core.util.lazy import lazy

NEWEST_EVENTS = 10  # Only habits read more of a history than so many events on known items, and those between them.
RANKER_EVENTS = 64  # The same for a ranker, whether or not the network knows their items.


class Steps(NamedTuple):
    """The newest steps of each history, oldest first. A step is a run of events on one item."""

    events: Ints  # [requests, STEPS]: the position of each step's last event. Padding repeats the last step.
    items: Ints
    lengths: Ints

    @classmethod
    def of_single_items(cls, items: Ints) -> "Steps":
        """Return a history of one step for each item."""
        table = items[:, None].repeat(STEPS, axis=1)
        return cls(table, table, np.ones_like(items))


class OwnItems(NamedTuple):
    """The distinct items of each history."""

    keys: Ints  # Of (row, item), sorted.
    of_events: Ints  # For each event, its place in `keys`.
    first_events: Ints  # For each key, the position of its oldest event.
    last_events: Ints


@dataclass(frozen=True)
class Histories:
    """A batch of histories end to end, each oldest first. None is empty, and none has a negative event."""

    items: Ints
    times: Ints
    types: Ints
    lengths: Ints  # One for each request, like the rest.
    request_times: Ints
    request_types: Ints

    def where(self, kept: Bools) -> "Histories":
        """Return only these events. A history that would lose every event stays as it is."""
        if kept.all():
            return self
        kept = kept | (np.bincount(self.rows, kept) == 0)[self.rows]
        lengths = np.bincount(self.rows[kept])
        return replace(self, items=self.items[kept], times=self.times[kept], types=self.types[kept], lengths=lengths)

    @lazy
    def last_events(self) -> Ints:
        """The position of each history's newest event."""
        ends: Ints = self.lengths.cumsum()
        return ends - 1

    @lazy
    def edges(self) -> Ints:
        """Request r has the events from edges[r] up to edges[r + 1]."""
        return np.concatenate([[0], self.last_events + 1])

    @lazy
    def step_ends(self) -> Ints:
        """The position of the last event of every step."""
        is_end = np.ones(len(self.items), dtype=bool)
        is_end[:-1] = self.items[1:] != self.items[:-1]
        is_end[self.last_events] = True
        return np.flatnonzero(is_end)

    @lazy
    def steps(self) -> Steps:
        edges = self.step_ends.searchsorted(self.edges)
        ends = edges[1:]
        lengths = np.minimum(ends - edges[:-1], STEPS)
        events = self.step_ends[np.minimum((ends - lengths)[:, None] + np.arange(STEPS), ends[:, None] - 1)]
        return Steps(events, self.items[events], lengths)

    @lazy
    def newest_items(self) -> Ints:
        """[requests, STEPS]: the items of the steps, newest first, and then -1."""
        steps = self.steps
        places = steps.lengths[:, None] - 1 - np.arange(STEPS)
        return np.where(places >= 0, steps.items[np.arange(len(places))[:, None], places], -1)

    @lazy
    def rows(self) -> Ints:
        """The request that each event belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @lazy
    def later_events(self) -> Ints:
        """How many events of its history follow each event."""
        return self.last_events[self.rows] - np.arange(len(self.items))

    @lazy
    def own_items(self) -> OwnItems:
        keys, of_events = distinct(pair_keys(self.rows, self.items))
        positions = np.arange(len(self.items))
        first_events = np.empty(len(keys), dtype=np.int64)
        first_events[of_events[::-1]] = positions[::-1]  # Of several writes to one place, the last stays.
        last_events = np.empty(len(keys), dtype=np.int64)
        last_events[of_events] = positions
        return OwnItems(keys, of_events, first_events, last_events)
