"""The histories of a batch, as columns."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nownext_core.model.ranker import STEPS
from nownext_core.util.arrays import Bools, Ints, distinct, pair_keys
from nownext_core.util.compiled import compiled
from nownext_core.util.lazy import lazy

NEWEST_EVENTS = 10  # Only habits read more of a history than so many events on known items, and those between them.
RANKER_EVENTS = 64  # The same for a ranker, whether or not the network knows their items.


class Steps(NamedTuple):
    """The newest steps of each history, oldest first. A step is a run of events on one item."""

    events: Ints  # [requests, STEPS]: the position of each step's last event. Padding repeats the last step.
    items: Ints
    lengths: Ints
    newest_first: Ints  # The items again, newest first, and then -1.

    @classmethod
    def of_single_items(cls, items: Ints) -> "Steps":
        """Return a history of one step for each item."""
        return cls(*_find_steps(items.astype(np.int64), np.arange(len(items) + 1)))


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
    def edges(self) -> Ints:
        """Request r has the events from edges[r] up to edges[r + 1]."""
        return np.array([0, *accumulate(self.lengths.tolist())])

    @lazy
    def last_events(self) -> Ints:
        """The position of each history's newest event."""
        return self.edges[1:] - 1

    @lazy
    def steps(self) -> Steps:
        return Steps(*_find_steps(self.items, self.edges))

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


@compiled
def _find_steps(items: Ints, edges: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    requests = len(edges) - 1
    events = np.empty((requests, STEPS), dtype=np.int64)
    step_items = np.empty((requests, STEPS), dtype=np.int64)
    lengths = np.empty(requests, dtype=np.int64)
    newest_first = np.empty((requests, STEPS), dtype=np.int64)
    ends = np.empty(STEPS, dtype=np.int64)
    for request in range(requests):
        length = 0
        for event in range(edges[request + 1] - 1, edges[request] - 1, -1):
            if not length or items[event] != items[event + 1]:
                ends[length] = event
                length += 1
                if length == STEPS:
                    break
        lengths[request] = length
        for step in range(STEPS):
            events[request, step] = ends[max(length - 1 - step, 0)]
            step_items[request, step] = items[events[request, step]]
            newest_first[request, step] = items[ends[step]] if step < length else -1
    return events, step_items, lengths, newest_first
