"""The users who are likeliest to want an item within a period.

That takes three estimates: that the user comes back, how many items they then want, and that any one is this item.
The model gives the last. The others are fitted on what the same users did in the period before.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nownext_core.api.options import RecommendOptions
from nownext_core.data.columns import StoredColumns
from nownext_core.data.events import type_key
from nownext_core.data.history import History
from nownext_core.data.times import DAY, HOUR
from nownext_core.errors import NownextError, quoted
from nownext_core.recommend.plan import Strategy
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.util.arrays import Bools, Ints

Numbers = NDArray[np.float64]
_BEST = 50  # The model's test tells how often the next item is among so many.
_NEWTON_STEPS = 20
_PENALTY = 1.0


class Audience:
    """Takes users a few at a time. `period` is in milliseconds."""

    def __init__(
        self, recommender: Recommender, item_ids: Sequence[str], event_type: str, at: int, period: int
    ) -> None:
        self._recommender = recommender
        self._at = at
        self._period = period
        self._event_type = event_type
        selection = recommender.model.selector.available()
        self._head_of = selection.head_of
        self._heads = [selection.head_of(item_id.encode()) for item_id in item_ids]
        for item_id, head in zip(item_ids, self._heads, strict=True):
            if recommender.catalogue.row(head) is None:
                raise NownextError(f"Neither the model nor the store knows the item {quoted(item_id)}.")
        members = [member for head in self._heads for member in selection.members_of(head.decode())]
        self._own = RecommendOptions(k=len(item_ids), candidates=members, target_type=event_type)
        self._best = RecommendOptions(k=_BEST, target_type=event_type)
        self._share_of_the_best = recommender.card.metrics.get(f"hr@{_BEST}") or 1.0
        self._shares: list[Numbers] = []
        self._now: list[Numbers] = []
        self._before: list[Numbers] = []
        self._wanted_since: list[int] = []

    def add(self, histories: Sequence[History]) -> None:
        """None may be empty, or have an event after the time."""
        self._shares += self._shares_of_the_items(histories)
        start = self._at - self._period
        for history in histories:
            columns = StoredColumns(history.fields())
            times = columns.times
            labels = columns.type_labels
            is_wanted = np.array(list(map(self._is_wanted, labels.names)))[labels.numbers]
            self._now.append(self._activity(times, is_wanted, self._at))
            if earlier := int(times.searchsorted(start, side="right")):
                self._before.append(self._activity(times[:earlier], is_wanted[:earlier], start))
                self._wanted_since.append(int(is_wanted[earlier:].sum()))

    def probabilities(self) -> Numbers:
        """Return [items, users], with the users in the order in which they came."""
        wanted = np.array(self._wanted_since)
        if not wanted.any():
            raise NownextError(
                f"No earlier user has had an event of the type {quoted(self._event_type)} in the last period, so there "
                "is nothing to tell who comes back. Try another --within or --target-type."
            )
        before = np.array(self._before)
        now = np.array(self._now).clip(before.min(axis=0), before.max(axis=0))
        mean = before.mean(axis=0)
        before, now = (np.column_stack([np.ones(len(rows)), rows - mean]) for rows in (before, now))
        comes_back = _sigmoid(now @ _logistic_weights(before, wanted > 0))
        count = np.exp(now @ _ridge(before[wanted > 0], np.log(wanted[wanted > 0]))).clip(1, wanted.max())
        probabilities: Numbers = comes_back * (1 - (1 - np.array(self._shares).T) ** count)
        return probabilities

    def _is_wanted(self, name: str) -> bool:
        card = self._recommender.card
        if card.event_types.known:
            return card.event_types.number_of(name) == card.event_types.number_of(self._event_type)
        return card.reads_type(name) or type_key(name) == type_key(self._event_type)

    def _activity(self, times: Ints, is_wanted: Bools, at: int) -> Numbers:
        """Return how lately and how often a user has come, in logarithms."""
        ages = at - times
        in_periods = [ages < self._period, ages < 4 * self._period, ages >= 0]
        counts = [np.count_nonzero(recent & kind) for recent in in_periods for kind in (True, is_wanted)]
        days = np.count_nonzero(np.diff(times // DAY))
        return np.log1p([ages[-1] / HOUR, ages[-1] / self._period, ages[0] / self._period, days, *counts])

    def _shares_of_the_items(self, histories: Sequence[History]) -> Iterator[Numbers]:
        """Yield the chance of each item to be a user's next. A filter changes no score, so two lists compare."""
        own_pages, best_pages = (
            self._recommender.pipeline.run(Request(options, history, self._at) for history in histories)
            for options in (self._own, self._best)
        )
        for own_page, best_page in zip(own_pages, best_pages, strict=True):
            scores = {self._head_of(item_id.encode()): score for item_id, score in own_page.entries()}
            own = np.array([scores.get(head) for head in self._heads], dtype=float)
            best = np.array([score for _, score in best_page.entries()], dtype=float)
            if own_page.plan.strategy is not Strategy.POPULAR:  # Its scores are counts.
                highest = np.fmax.reduce(np.append(own, best))
                own, best = np.exp(own - highest), np.exp(best - highest)
            own = np.nan_to_num(own)
            yield self._share_of_the_best * own / np.maximum(own, np.nansum(best) + 1e-30)


def _sigmoid(values: Numbers) -> Numbers:
    return np.asarray((1 + np.tanh(values / 2)) / 2)


def _ridge(rows: Numbers, targets: Numbers, weights: Numbers | None = None) -> Numbers:
    """Return the weights of least squares, with a penalty on all but the first column."""
    weighted = rows if weights is None else rows * weights[:, None]
    penalty = np.diag([1e-6] + [_PENALTY] * (rows.shape[1] - 1))
    return np.asarray(np.linalg.solve(weighted.T @ rows + penalty, weighted.T @ targets), dtype=np.float64)


def _logistic_weights(rows: Numbers, happened: Bools) -> Numbers:
    weights = np.zeros(rows.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = _sigmoid(rows @ weights)
        spread = chances * (1 - chances) + 1e-6
        weights = _ridge(rows, rows @ weights + (happened - chances) / spread, spread)
    return weights
