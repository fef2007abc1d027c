"""What the users whose items are most like a history's have had lately."""

import math
from typing import NamedTuple

import numpy as np

from nownext_core.recommend.evidence.found import Found, Scratch, highest, no_evidence
from nownext_core.recommend.evidence.index import POSITION_BITS, TIE_BITS
from nownext_core.recommend.evidence.view import Clock, LiveArrays, age_at, visible_visits
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, first_from


class Search(NamedTuple):
    """How like users are found, and how much of them is read."""

    items: int  # So many of the history's newest distinct items are compared.
    decay: float  # Each counts so much of the one after it.
    visits: int  # Of each of those items.
    users: int
    events: int  # The newest of each like user.


FOR_CLICKS = Search(items=16, decay=0.8, visits=60, users=40, events=20)
FOR_BASKETS = Search(items=120, decay=0.99, visits=40, users=40, events=200)
_HALF_FRESH_AGE = 20_000


@compiled
def find_like_users(
    live: LiveArrays, clock: Clock, edges: Ints, items: Ints, selves: Ints, search: Search, places: Scratch
) -> Found:
    """Return the like users' items. Request r has the history items[edges[r] : edges[r + 1]].

    An item's values are its user's likeness, and that user's share of all like users.
    """
    found = no_evidence(len(selves), len(selves) * search.users * search.events)
    size = 0
    for request, cutoff in enumerate(clock.cutoffs):
        own = newest_distinct(items[edges[request] : edges[request + 1]], search.items, places)
        users, likeness = _overlaps(live, clock, request, own, selves[request], search, places)
        ends = np.empty(len(users), dtype=np.int64)
        for place, user in enumerate(users):
            start = live.events.spans[user, START]
            ends[place] = first_from(live.events.rows, start, live.events.spans[user, END], cutoff)
            likeness[place] = likeness[place] ** 2 / (min(ends[place] - start, 4 * search.events) + 2)
        best = highest(likeness, search.users)
        total = 0.0
        for place in best:
            total += likeness[place]
        for place in best:
            first = size
            for at in range(max(live.events.spans[users[place], START], ends[place] - search.events), ends[place]):
                number = live.events.rows[at, VALUE] >> 1
                if number < len(live.rows) and not places[live.rows[number]]:
                    places[live.rows[number]] = 1
                    found.items[size] = live.rows[number]
                    found.cells[size] = 0
                    found.values[size, 0] = likeness[place]
                    found.values[size, 1] = likeness[place] / total
                    size += 1
            for piece in range(first, size):
                places[found.items[piece]] = 0
        found.edges[request + 1] = size
    return found


@compiled
def newest_distinct(items: Ints, count: int, is_taken: Scratch) -> Ints:
    """Return up to so many distinct items, newest first."""
    distinct = np.empty(count, dtype=np.int64)
    size = 0
    for at in range(len(items) - 1, -1, -1):
        if size == count:
            break
        if not is_taken[items[at]]:
            is_taken[items[at]] = 1
            distinct[size] = items[at]
            size += 1
    for item in distinct[:size]:
        is_taken[item] = 0
    return distinct[:size]


@compiled
def _overlaps(
    live: LiveArrays, clock: Clock, request: int, own: Ints, own_user: int, search: Search, places: Scratch
) -> tuple[Ints, Floats]:
    """Return the other users of some items, and how much of those each has. A rare item and a new visit weigh more."""
    users = np.empty(len(own) * search.visits, dtype=np.int64)
    last_items = np.empty(len(users), dtype=np.int64)
    overlaps = np.zeros(len(users), dtype=np.float32)
    size = 0
    squares = 0.0
    for later, item in enumerate(own):
        start, end = visible_visits(live, item, clock.cutoffs[request])
        start = max(start, end - search.visits)
        if start == end:
            continue
        span = age_at(clock, request, live.visits.rows[start, KEY] >> TIE_BITS)
        weight = search.decay**later * math.log(2 + span / (end - start))
        squares += weight**2
        for visit in range(end - 1, start - 1, -1):
            user = live.visits.rows[visit, VALUE] >> POSITION_BITS
            if user == own_user or user >= len(live.events.spans):
                continue
            if not places[user]:
                users[size] = user
                last_items[size] = -1
                size += 1
                places[user] = size
            if last_items[places[user] - 1] != item:
                last_items[places[user] - 1] = item
                age = span * (end - visit) / (end - start)  # Near enough, and far quicker to work out.
                overlaps[places[user] - 1] += weight * (1 + _HALF_FRESH_AGE / (_HALF_FRESH_AGE + age)) / 2
    for place in range(size):
        places[users[place]] = 0
        overlaps[place] /= math.sqrt(squares)
    return users[:size], overlaps[:size]
