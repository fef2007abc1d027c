"""Three recommenders that need no training, which a model has to beat to be worth serving."""

from collections.abc import Callable

import numpy as np

from nownext_core.data.splits import Cases
from nownext_core.model.known_events import KnownEvents
from nownext_core.util.arrays import Bools, Floats, expand_ranges


class Baselines:
    """Simple rules to compare a model with. Each counts training events only, and breaks ties by popularity."""

    def __init__(self, events: KnownEvents, training: Bools) -> None:
        self._events = events
        log, count = events.log, events.item_count
        popularity = np.zeros(count)
        known = events.numbers >= 0
        by_log_number = log.recent_popularity(training)
        popularity[events.numbers[known]] = by_log_number[log.items[known]]
        # Places below 1, all different, so that popularity only ever settles a tie.
        self._popularity: Floats = (np.argsort(np.argsort(popularity, kind="stable")) / count).astype(np.float32)

        usable = training & known
        follows = np.flatnonzero(usable[1:] & usable[:-1] & (np.diff(log.users) == 0))
        pairs, counts = np.unique(events.numbers[follows] * count + events.numbers[follows + 1], return_counts=True)
        self._next_items, self._next_counts = pairs % count, counts
        self._first_pair = np.searchsorted(pairs, np.arange(count + 1) * count)

    def by_name(self) -> dict[str, Callable[[Cases], Floats]]:
        return {"popular": self.popular, "own_frequent": self.own_frequent, "transitions": self.transitions}

    def popular(self, cases: Cases) -> Floats:
        return np.tile(self._popularity, (len(cases), 1))

    def own_frequent(self, cases: Cases) -> Floats:
        scores = self.popular(cases)
        np.add.at(scores, self._events.seen(cases), 1)
        return scores

    def transitions(self, cases: Cases) -> Floats:
        """How often each item came straight after the history's last."""
        scores, last = self.popular(cases), self._events.windows(cases, 1).items[:, 0]
        rows, pairs = expand_ranges(self._first_pair[last], self._first_pair[last + 1] - self._first_pair[last])
        scores[rows, self._next_items[pairs]] += self._next_counts[pairs]
        return scores
