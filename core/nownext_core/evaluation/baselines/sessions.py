"""Session neighbours, after VSTAN (Ludewig, Mauro, Latifi and Jannach, 2021). A user's history is their session."""

from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.util.arrays import Ints, distinct, expand_ranges, starts_run

CHOICES = [
    {"history_decay": history, "half_life": half_life, "distance_decay": distance}
    for history, half_life, distance in product((1.5, 6), (25_000, 1_000_000), (0.5, 2, 8))
]
_LAST_ITEMS = 10
_OCCURRENCES = 100  # That are read of each of those.
_DISTANCE = 10  # A neighbour's events are read up to so many steps from the newest item that it shares.
_LONGEST_SESSION = 50  # A longer history counts as this long.
_Weights = NDArray[np.float64]


class _Neighbours(NamedTuple):
    """The users who have had any of a history's last items. Its own user is one, which reminds them of their items."""

    sharers: Ints  # For each pair of a neighbour and an item that it shares: the neighbour,
    shared: Ints  # and how many other items the history has after that one.
    newest_shared: Ints  # For each neighbour, like the next two: the lowest of its `shared`.
    lengths: Ints
    ages: Ints  # Of its newest event on that item, in everyone's events.
    voters: Ints  # For each event that votes, like the next two: its neighbour.
    distances: Ints
    places: Ints  # In `items`.
    items: Ints
    rarity: _Weights  # For each of those: its inverse frequency, as a logarithm.


class SessionNeighbours:
    """Scores the items of the sessions that are most like the user's, and that came shortly before the request."""

    def __init__(self, timeline: Timeline, frequencies: Ints) -> None:
        """`frequencies` has each item's events in training."""
        self._timeline = timeline
        self._rarity = np.log((frequencies.sum() + 1) / (frequencies + 1))
        self._neighbours = lru_cache(1)(self._find)  # Each setting asks for the same again.

    def scores(
        self, start: int, end: int, time: int, history_decay: float, half_life: int, distance_decay: float
    ) -> tuple[Ints, NDArray[Any]]:
        """Return some items, and their scores for the history from `start` up to `end`."""
        found = self._neighbours(start, end, self._timeline.now(time))
        overlap = np.bincount(found.sharers, np.exp(-found.shared / history_decay), len(found.lengths))
        recency = np.exp2(np.maximum(-found.ages / half_life, -100))
        similarity = overlap / np.sqrt(found.lengths) * recency * np.exp(-found.newest_shared)
        votes = similarity[found.voters] * np.exp(-found.distances / distance_decay)
        return found.items, np.bincount(found.places, votes, len(found.items)) * (1 + found.rarity)

    def _find(self, start: int, end: int, now: int) -> _Neighbours:
        timeline = self._timeline
        log = timeline.log
        own = log.items[start:end][~timeline.is_negative[start:end]]
        last_items = list(dict.fromkeys(own[::-1][:_LONGEST_SESSION].tolist()))[:_LAST_ITEMS]
        newest_first = [timeline.occurrences(item, now)[::-1][:_OCCURRENCES] for item in last_items]
        positions = np.concatenate([own[:0], *newest_first])
        shared = np.repeat(np.arange(len(last_items)), list(map(len, newest_first)))

        # Keep each user's newest event on each item, sorted by user and then by `shared`.
        order = np.argsort(log.users[positions], kind="stable")
        order = order[~timeline.is_negative[positions[order]]]
        order = order[starts_run(log.users[positions[order]], shared[order])]
        positions = positions[order]
        shared = shared[order]
        is_anchor = starts_run(log.users[positions])
        anchors = positions[is_anchor]

        users = log.users[anchors]
        ends = timeline.ends(users, now)
        firsts = np.maximum(anchors - _DISTANCE, log.offsets[users])
        voters, events = expand_ranges(firsts, np.minimum(anchors + _DISTANCE + 1, ends) - firsts)
        is_vote = ~timeline.is_negative[events]
        voters = voters[is_vote]
        events = events[is_vote]
        items, places = distinct(log.items[events])
        return _Neighbours(
            sharers=is_anchor.cumsum() - 1,
            shared=shared,
            newest_shared=shared[is_anchor],
            lengths=np.minimum(ends - log.offsets[users], _LONGEST_SESSION),
            ages=now - timeline.clocks[anchors],
            voters=voters,
            distances=np.abs(events - anchors[voters]),
            places=places,
            items=items,
            rarity=self._rarity[items],
        )
