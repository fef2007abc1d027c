"""Live counts: what everyone did shortly before a request. Training, evaluation and serving all use this code.

Every question is asked for a time, and sees only what came before it. Age is counted in events, not in hours, so
the same weights suit a quiet night and a busy sale.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.recent import RECENT_EVENTS, within_daily_limit
from nownext_core.data.times import DAY, SECOND
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import EventTypes
from nownext_core.rerank.histories import Histories
from nownext_core.util.arrays import Bools, Floats, Ints, expand_ranges, stable_order, starts_run

DELAY = 5 * SECOND  # Newer events are not counted, because they may not have reached every worker.
_NEVER = 2**31 - 1
_NTH_NEWEST = np.array([1, 3, 10, 40, 160])[:, None]
_OCCURRENCES = np.array([48, 16, 12, 8, 8])  # That are read of the user's last item, the one before it, and so on.
_LAGS = np.array([1, 2, 3, -1, -2, -3])[:, None]
_POPULAR = ((400, 12, 8), (6000, 24, 256))  # (among so many newest events, the best so many, worked out every so many)
_FURTHER, _MANY_OWN = (25_000, 150, 2048), 100
_RECENT_AGE = 3000


class Moments(NamedTuple):
    """For each request: how many events came before it, and how many of those it can see."""

    now: Ints
    reach: Ints


class Neighbours(NamedTuple):
    """Items that others met just before or after an item of the user's."""

    rows: Ints
    items: Ints
    kinds: Ints  # Of link. See LINK_KINDS.
    weights: Floats
    freshness: Floats
    evidence: Floats  # For each request, how many occurrences of its last item were read.


LINK_KINDS = 4  # Straight after the user's last item; soon after it; before it; near one of their earlier items.


class _Occurrences:
    """For each item, its events in the order of time."""

    def __init__(self, positions: Ints, items: Ints, clocks: Ints, size: int) -> None:
        """`positions` are the events to hold, oldest first."""
        self.positions = positions[stable_order(items[positions])]
        of_items, self._span = items[self.positions], len(clocks) + 2
        self.clocks = np.append(clocks[self.positions], -_NEVER).astype(np.int32)
        self._keys = of_items * self._span + self.clocks[:-1]
        self.starts = np.concatenate([[0], np.bincount(of_items, minlength=size + 1).cumsum()])

    def ends(self, items: Ints, now: Ints) -> Ints:
        """Where each item's events up to `now` end."""
        ends = self.starts[items + 1]
        later = np.flatnonzero(self.clocks[ends - 1] > now)
        if len(later):
            ends[later] = np.searchsorted(self._keys, items[later] * self._span + now[later], side="right")
        return ends

    def ages(self, items: Ints, at: Moments, nth: Ints) -> Floats:
        """[nth, items]: how many events ago each item's n-th newest event was. It says how popular the item is."""
        places = self.ends(items, at.now) - nth
        ages = at.now.astype(np.float32) - self.clocks.take(places, mode="clip").astype(np.float32)
        np.putmask(ages, (places < self.starts[items]) | (ages >= at.reach.astype(np.float32)), RECENT_EVENTS)
        return ages


class Trends:
    """Everyone's events, arranged for questions about items.

    One user cannot move the answers much: they count once a day for an item, and only up to a daily limit. An item
    that the model does not know is listed for others only after two users have met it.
    """

    def __init__(self, log: Log, numbers: Ints, known: int, card: ModelCard) -> None:
        """`numbers` has one for each item of the log. Those from `known` on are items that the model does not know."""
        types, self._resolution = card.event_types, card.resolution
        self.size = size = max(int(numbers.max(initial=-1)) + 1, known)
        counted = within_daily_limit(log) & ~types.is_negative(log.type_labels)
        users, items, times = log.users[counted], numbers[log.items[counted]], log.times[counted]
        by_time = np.argsort(times)
        self._times = times[by_time]
        # An event's clock is the number of events up to its time, so the order of ties does not matter.
        ends = np.append(np.flatnonzero(starts_run(self._times))[1:], len(times))
        clocks = np.empty(len(times), dtype=np.int64)
        clocks[by_time] = np.repeat(ends, np.diff(ends, prepend=0))
        by_time = stable_order(clocks)

        def firsts(chosen: Bools, *also: Ints) -> Ints:
            """Each user's first event on each item, oldest first."""
            order = np.flatnonzero(chosen)
            order = order[stable_order(items[order])]
            is_first = np.zeros(len(items), dtype=bool)
            is_first[order] = starts_run(*(column[order] for column in (items, users, *also)))
            return by_time[is_first[by_time]]

        days, is_target = times // DAY, types.is_target(log.type_labels)[counted]
        daily = firsts(np.ones(len(items), dtype=bool), days)
        self._all = _Occurrences(daily, items, clocks, size)
        self._targets = _Occurrences(firsts(is_target, days), items, clocks, size) if types.apart else None
        visitors = _Occurrences(firsts(items >= known), items, clocks, size)
        second = visitors.clocks.take(visitors.starts[:-1] + 1, mode="clip")
        self._listed_from = np.where(np.diff(visitors.starts) > 1, second, _NEVER)
        self._listed_from[:known] = 0
        nobody = np.full(_LAGS.max(), -1)  # What a lag beyond either end finds.
        self._users, self._items, self._clocks = (np.append(c, nobody).astype(np.int32) for c in (users, items, clocks))
        self._daily_clocks = clocks[daily]
        self._commonest = lru_cache(maxsize=256)(partial(_commonest, items[daily]))

    def __len__(self) -> int:
        return len(self._times)

    def moments(self, request_times: Ints, reach: Ints | int = RECENT_EVENTS) -> Moments:
        now, step, origin = (
            np.searchsorted(self._times, request_times - DELAY),
            self._resolution.step,
            self._resolution.origin,
        )
        if step > DELAY and len(self):
            # In a log of whole days, today's events are stamped at midnight, and may have come after the request.
            starts = request_times - (request_times - origin) % step
            now = np.where(self._times[now - 1] == starts, np.minimum(now, np.searchsorted(self._times, starts)), now)
        return Moments(now, np.minimum(now, reach))

    def is_listed(self, items: Ints, now: Ints) -> Bools:
        """Whether each item can be recommended to users who have not met it."""
        return self._listed_from.take(items, mode="clip") <= now

    def popular(self, at: Moments, own: Ints) -> tuple[Ints, Ints]:
        """(rows, items) of what is popular now. A user with many `own` events has met the first ones, and gets more."""
        ends = np.searchsorted(self._daily_clocks, at.now, side="right").tolist()
        rows, found, newest = [], [], len(self._daily_clocks)
        for row, (end, reach) in enumerate(zip(ends, at.reach.tolist(), strict=True)):
            for span, count, step in _POPULAR:
                rows.append(row)
                found.append(self._commonest(end if end == newest else end - end % step, min(span, reach), count))
            if own[row] >= _MANY_OWN:
                span, count, step = _FURTHER
                rows.append(row)
                found.append(self._commonest(end - end % step, min(span, reach), count)[: own[row] // 3])
        return np.repeat(rows, list(map(len, found))), np.concatenate(found)

    def ages(self, items: Ints, at: Moments) -> Floats:
        """[features, items]. `at` has a moment for each item."""
        items = np.minimum(items, self.size)
        ages = self._all.ages(items, at, _NTH_NEWEST)
        if self._targets:
            ages = np.concatenate([ages, self._targets.ages(items, at, _NTH_NEWEST[:3])])
        ages += 30
        return np.log(ages, out=ages)

    @staticmethod
    def without_events(types: EventTypes, count: int) -> Floats:
        """What `ages` gives for items that have had no event."""
        return np.full((len(_NTH_NEWEST) + 3 * types.apart, count), np.log(RECENT_EVENTS + 30), np.float32)

    def neighbours(self, histories: Histories, at: Moments) -> Neighbours:
        events = np.flatnonzero(histories.back < len(_OCCURRENCES))
        rows, back, items = histories.rows[events], histories.back[events], histories.items[events].clip(max=self.size)
        ends = self._all.ends(items, at.now[rows])
        counts = np.minimum(ends - self._all.starts[items], _OCCURRENCES[back])
        sources, places = expand_ranges(ends - counts, counts)
        ages = at.now[rows][sources] - self._all.clocks[places]
        positions = self._all.positions[places]
        # Only each user's newest occurrence counts, or one user could send the same link for many past days.
        pairs = sources * len(self._users) + self._users[positions]
        order, kept = np.argsort(pairs, kind="stable")[::-1], ages < at.reach[rows][sources]
        kept[order] &= starts_run(pairs[order])
        sources, ages, positions = sources[kept], ages[kept], positions[kept]
        counts = np.bincount(sources, minlength=len(events))
        shares = (0.75**back / (counts + 2)).astype(np.float32)[sources]
        rows, is_last = rows[sources], back[sources] == 0

        near = positions + _LAGS  # [lags, occurrences]
        linked = np.flatnonzero((self._users[near] == self._users[positions]) & (self._clocks[near] <= at.now[rows]))
        lags, found = np.divmod(linked, max(len(positions), 1))
        kinds = np.where(_LAGS[:, 0] == 1, 0, np.where(_LAGS[:, 0] > 0, 1, 2))
        return Neighbours(
            rows[found],
            self._items[near.take(linked)],
            np.where(is_last[found], kinds[lags], 3),
            shares[found] * (1 / np.abs(_LAGS[:, 0])).astype(np.float32)[lags],
            (_RECENT_AGE / (_RECENT_AGE + ages)).astype(np.float32)[found],
            np.log1p(counts[back == 0], dtype=np.float32),
        )


def _commonest(items: Ints, end: int, span: int, count: int) -> Ints:
    """Of the `span` items before `end`. Of equal counts, the one with the newest event wins."""
    distinct, newest, counts = np.unique(items[max(end - span, 0) : end][::-1], return_index=True, return_counts=True)
    return distinct[np.argsort(newest - counts * span)[:count]]
