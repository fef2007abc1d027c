"""What the users whose items are most like a history's have had lately."""

import math
from typing import NamedTuple

import numpy as np

from nownext_core.recommend.evidence.found import Found, Scratch, highest, no_evidence
from nownext_core.recommend.evidence.index import POSITION_BITS, REPEAT, TIE_BITS
from nownext_core.recommend.evidence.view import Clock, LiveArrays, age_at, newest_visits, room_for_members
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, inlined
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, first_from


class Search(NamedTuple):
    """How like users are found, and how much of them is read."""

    items: int  # So many of the history's newest distinct items are compared.
    decay: float  # Each counts so much of the one after it.
    visits: int  # Of each of those items.
    users: int
    events: int  # The newest of each like user.


FOR_CLICKS = Search(items=10, decay=0.8, visits=40, users=30, events=16)
FOR_BASKETS = Search(items=120, decay=0.99, visits=40, users=40, events=200)
LATELY, SOON_AFTER = CELLS = range(2)
_FOLLOWING = 6
_HALF_FRESH_AGE = 20_000


@compiled
def find_like_users(
    live: LiveArrays, clock: Clock, edges: Ints, items: Ints, selves: Ints, search: Search, places: Scratch
) -> Found:
    """Return the like users' items. Request r has the history items[edges[r] : edges[r + 1]].

    An item's values are its user's likeness, and that user's share of all like users. In the cell SOON_AFTER, the
    items that came after the newest one in common are there again, divided by their distance from it.
    """
    found = no_evidence(len(selves), len(selves) * search.users * (search.events + _FOLLOWING))
    size = 0
    for request, cutoff in enumerate(clock.cutoffs):
        own = newest_distinct(items[edges[request] : edges[request + 1]], search.items, places)
        users, positions, likeness = _overlaps(live, clock, request, own, selves[request], search, places)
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
            start = live.events.spans[users[place], START]
            end = ends[place]
            values = likeness[place], likeness[place] / total
            size = _add_items(live, max(start, end - search.events), end, LATELY, values, found, size, places)
            start += positions[place] + 1
            size = _add_items(live, start, min(start + _FOLLOWING, end), SOON_AFTER, values, found, size, places)
        found.edges[request + 1] = size
    return found


@inlined
def _add_items(
    live: LiveArrays,
    start: int,
    end: int,
    cell: int,
    values: tuple[float, float],
    found: Found,
    size: int,
    is_taken: Scratch,
) -> int:
    """Add the distinct items of some of one user's events, and return the new size."""
    first = size
    for at in range(start, end):
        number = live.events.rows[at, VALUE] >> 1
        if number < len(live.rows) and not is_taken[live.rows[number]]:
            is_taken[live.rows[number]] = 1
            distance = 1 + (size - first) * (cell == SOON_AFTER)
            found.items[size] = live.rows[number]
            found.cells[size] = cell
            found.values[size, 0] = values[0] / distance
            found.values[size, 1] = values[1] / distance
            size += 1
    for piece in range(first, size):
        is_taken[found.items[piece]] = 0
    return size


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
) -> tuple[Ints, Ints, Floats]:
    """Return the other users of some items, the position of the first of those that each has, and how much of them.

    A rare item and a new visit weigh more.
    """
    users = np.empty(len(own) * search.visits, dtype=np.int64)
    positions = np.empty(len(users), dtype=np.int64)
    last_items = np.empty(len(users), dtype=np.int64)
    overlaps = np.zeros(len(users), dtype=np.float32)
    visits = np.empty(search.visits, dtype=np.int64)
    members = room_for_members()
    size = 0
    squares = 0.0
    for later, item in enumerate(own):
        count, _ = newest_visits(live, item, clock.cutoffs[request], visits, members)
        if not count:
            continue
        span = age_at(clock, request, live.visits.rows[visits[count - 1], KEY] >> TIE_BITS)
        weight = search.decay**later * math.log(2 + span / count)
        squares += weight**2
        for nth, visit in enumerate(visits[:count], 1):
            user = live.visits.rows[visit, VALUE] >> POSITION_BITS
            if user == own_user or user >= len(live.events.spans):
                continue
            if not places[user]:
                users[size] = user
                positions[size] = live.visits.rows[visit, VALUE] % REPEAT
                last_items[size] = -1
                size += 1
                places[user] = size
            if last_items[places[user] - 1] != item:
                last_items[places[user] - 1] = item
                age = span * nth / count  # Near enough, and far quicker to work out.
                overlaps[places[user] - 1] += weight * (1 + _HALF_FRESH_AGE / (_HALF_FRESH_AGE + age)) / 2
    for place in range(size):
        places[users[place]] = 0
        overlaps[place] /= math.sqrt(squares)
    return users[:size], positions[:size], overlaps[:size]
