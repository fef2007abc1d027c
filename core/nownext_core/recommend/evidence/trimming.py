"""Choosing the events that stay when a live index has grown too big.

Each event gets a rank, and the lowest ranks stay:

| Event | Rank |
|---|---|
| Behind one of the timeline's newest entries, so that no age changes | 0 |
| One of the newest of those users who have only one item, and may yet reach a second | 0 |
| Within a few steps of an item's nth newest visit | n |
| On which the times of a user's visits depend: the first, and the first on a second item | That user's lowest |

Visits that are dated in the future are nobody's newest.
"""

import numpy as np

from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.data.times import CLOCK_LEAD, END_OF_TIME, now
from nownext_core.recommend.evidence.index import POSITION_BITS, REPEAT, TIE_BITS, CountedEvents, LiveIndex
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.compiled import compiled_without_gil
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, Lists, first_from

VISITS_KEPT = 160  # For each item.
STEPS_KEPT = 8  # Before and after a visit, and at the end of a user who has one item.
_LONE_SHARE = 0.1  # Of the events that stay, the most that are of users with one item.
_LONE = VISITS_KEPT + 1
_DROPPED = VISITS_KEPT + 2


def events_to_keep(index: LiveIndex, most_events: int, most_items: int) -> CountedEvents:
    """Return a copy of the events that matter most. Only the index's writer may call it."""
    events = index.events_of(np.arange(len(index.marks)), index.marks)
    latest = now() + CLOCK_LEAD
    ranks = _ranks(index, latest)
    is_lone = (ranks == _LONE) & (events.times <= latest)
    ranks[_lowest(-events.times, is_lone, int(_LONE_SHARE * most_events))] = 0
    order = ranks * END_OF_TIME - events.times  # Of equal ranks, the newest come first.
    while True:
        is_kept = _lowest(order, ranks <= VISITS_KEPT, most_events)
        if np.count_nonzero(np.bincount(events.values[is_kept] >> 1)) <= most_items:
            return events.where(is_kept)
        most_events = int(is_kept.sum()) * 9 // 10


def _lowest(numbers: Ints, allowed: Bools, count: int) -> Bools:
    """Return which of the allowed numbers are the lowest so many."""
    places = np.flatnonzero(allowed)
    if len(places) > count:
        places = places[np.argpartition(numbers[places], count)[:count]]
    chosen = np.zeros(len(numbers), dtype=bool)
    chosen[places] = True
    return chosen


def _ranks(index: LiveIndex, latest: int) -> Ints:
    """Return the rank of every event, one user after the other."""
    firsts = np.append(0, index.events.lengths().cumsum())
    ranks = np.full(firsts[-1], _DROPPED)
    future = latest + 1 << TIE_BITS
    newest = index.timeline_until(latest)[-RECENT_EVENTS:, KEY]
    _rank_near_visits(index.visits.lists, firsts, int(newest[:1].sum()), future, ranks)
    _rank_near_visits(index.target_visits.lists, firsts, future, future, ranks)
    _rank_by_user(index.events.lists, firsts, ranks)
    return ranks


@compiled_without_gil
def _rank_near_visits(visits: Lists, firsts: Ints, timeline_from: int, future: int, ranks: Ints) -> None:
    spans, rows = visits
    for item in range(len(spans)):
        end = first_from(rows, spans[item, START], spans[item, END], future)
        for at in range(end - 1, spans[item, START] - 1, -1):
            rank = end - at
            user = rows[at, VALUE] >> POSITION_BITS
            event = firsts[user] + rows[at, VALUE] % REPEAT
            if rows[at, KEY] >= timeline_from:
                ranks[event] = 0
            elif rank > VISITS_KEPT:
                break
            if rank <= VISITS_KEPT:
                for near in range(max(event - STEPS_KEPT, firsts[user]), min(event + STEPS_KEPT + 1, firsts[user + 1])):
                    ranks[near] = min(ranks[near], rank)


@compiled_without_gil
def _rank_by_user(events: Lists, firsts: Ints, ranks: Ints) -> None:
    spans, rows = events
    for user in range(len(spans)):
        start = spans[user, START]
        own = ranks[firsts[user] : firsts[user + 1]]
        second = 0
        while second < len(own) and rows[start + second, VALUE] >> 1 == rows[start, VALUE] >> 1:
            second += 1
        if second == len(own):
            for place in range(max(len(own) - STEPS_KEPT, 0), len(own)):
                own[place] = _LONE
        else:
            for rank in own:
                own[0] = min(own[0], rank)
            own[second] = own[0]
