"""Live counts: everyone's events, arranged for questions about items.

Every question is asked for a time, and sees only what came before it. So evaluation and training can hold a whole
log. Age is counted in events, not in hours, so the same weights suit a quiet night and a busy sale.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.recent import RECENT_EVENTS, within_daily_limit
from nownext_core.data.times import DAY, SECOND
from nownext_core.model.card import ModelCard
from nownext_core.recommend.evidence.occurrences import NEVER, Occurrences
from nownext_core.recommend.items import ItemTable
from nownext_core.util.arrays import Bools, Ints, stable_order, starts_run

DELAY = 5 * SECOND  # Newer events are not counted, because they may not have reached every worker.
LONGEST_LINK = 3  # In events of one user.


class Cutoffs(NamedTuple):
    """Which live events each request sees."""

    events_before: Ints  # How many came before it.
    visible: Ints  # How many of those, from the newest back.


class LiveCounts:
    """Everyone's recent events, as one model sees them.

    One user cannot move the counts much: they count once a day for an item, and only up to a daily limit.
    Events at one time are in the order of their users in the log.
    """

    def __init__(self, log: Log, known: ItemTable, card: ModelCard) -> None:
        self._resolution = card.resolution
        self._first_new = len(known.ids)
        numbers = [known.numbers.get(item_id.encode()) for item_id in log.item_ids]
        self.new_items = ItemTable(sorted(i for i, number in zip(log.item_ids, numbers, strict=True) if number is None))
        self.item_count = self._first_new + len(self.new_items.ids)
        numbers = [
            self._first_new + self.new_items.numbers[item_id.encode()] if number is None else number
            for item_id, number in zip(log.item_ids, numbers, strict=True)
        ]

        types = card.event_types
        counted = within_daily_limit(log) & ~types.is_negative(log.type_labels)
        users = log.users[counted]
        items = np.array(numbers, dtype=np.int64)[log.items[counted]]
        times = log.times[counted]
        self.event_count = len(times)
        self._sorted_times, clocks = _clocks(times)
        by_time = stable_order(clocks)

        def first_events(chosen: Bools, *periods: Ints) -> Ints:
            """Return each user's first chosen event on each item, in each period if there are any, oldest first."""
            order = np.flatnonzero(chosen)
            order = order[stable_order(items[order])]
            is_first = np.zeros(len(items), dtype=bool)
            is_first[order] = starts_run(*(column[order] for column in (items, users, *periods)))
            return by_time[is_first[by_time]]

        days = times // DAY
        daily = first_events(np.ones(len(items), dtype=bool), days)
        self.occurrences = Occurrences(daily, items, clocks, self.item_count)
        self.target_occurrences: Occurrences | None = None
        if types.apart:
            targets = first_events(types.is_target(log.type_labels)[counted], days)
            self.target_occurrences = Occurrences(targets, items, clocks, self.item_count)
        self._daily_clocks = clocks[daily]
        self._commonest = lru_cache(maxsize=256)(partial(_commonest, items[daily]))

        first_users = Occurrences(first_events(items >= self._first_new), items, clocks, self.item_count)
        second_user = first_users.clocks.take(first_users.starts[:-1] + 1, mode="clip")
        self._shared_from = np.where(np.diff(first_users.starts) > 1, second_user, NEVER)
        self._shared_from[: self._first_new] = 0

        # The events, by user and then by time. A link beyond either end finds the padding, which is nobody's.
        padding = np.full(LONGEST_LINK, -1)
        self.users = np.append(users, padding).astype(np.int32)
        self.items = np.append(items, padding).astype(np.int32)
        self.clocks = np.append(clocks, padding).astype(np.int32)

    def cutoffs(self, request_times: Ints, most_visible: Ints | int = RECENT_EVENTS) -> Cutoffs:
        times = self._sorted_times
        before = np.searchsorted(times, request_times - DELAY)
        if self._resolution.step > DELAY and self.event_count:
            # In a log of whole days, today's events are stamped at midnight, and may have come after the request.
            starts = request_times - (request_times - self._resolution.origin) % self._resolution.step
            before = np.where(times[before - 1] == starts, np.minimum(before, np.searchsorted(times, starts)), before)
        return Cutoffs(before, np.minimum(before, most_visible))

    def has_enough_users(self, items: Ints, events_before: Ints) -> Bools:
        """Return whether each item may be listed for anyone. One that the model does not know needs two users."""
        return self._shared_from.take(items, mode="clip") <= events_before

    def listable_new_items(self, new_numbers: Sequence[int] | Ints, time: int) -> list[int]:
        """Return those of `new_items` that may be listed for anyone at a time, in the numbering of all items."""
        items = np.asarray(new_numbers, dtype=np.int64) + self._first_new
        shared: list[int] = items[self.has_enough_users(items, self.cutoffs(np.array([time])).events_before)].tolist()
        return shared

    def daily_events_before(self, cutoffs: Cutoffs) -> list[int]:
        """Return how many events came before each request, where a user counts once a day for an item."""
        counts: list[int] = np.searchsorted(self._daily_clocks, cutoffs.events_before, side="right").tolist()
        return counts

    @property
    def daily_event_count(self) -> int:
        return len(self._daily_clocks)

    def commonest(self, end: int, span: int, count: int) -> Ints:
        """Return the `count` commonest items of the `span` daily events before `end`, commonest first."""
        return self._commonest(end, span, count)


def _clocks(times: Ints) -> tuple[Ints, Ints]:
    """Return the times in order, and for each event the number of events up to its time. Ties have one clock."""
    order = np.argsort(times)
    ends = np.append(np.flatnonzero(starts_run(times[order]))[1:], len(times))
    clocks = np.empty(len(times), dtype=np.int64)
    clocks[order] = np.repeat(ends, np.diff(ends, prepend=0))
    return times[order], clocks


def _commonest(items: Ints, end: int, span: int, count: int) -> Ints:
    newest_first = items[max(end - span, 0) : end][::-1]
    distinct, ages, counts = np.unique(newest_first, return_index=True, return_counts=True)
    return distinct[np.argsort(ages - counts * span)[:count]]  # Of equal counts, the one with the newest event wins.
