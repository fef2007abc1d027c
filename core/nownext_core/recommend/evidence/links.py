"""Links: the items that other users had just before or after each of a history's newest items."""

from typing import NamedTuple

import numpy as np

from nownext_core.data.times import END_OF_TIME
from nownext_core.model.counts import StoredCounts
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.evidence.ages import needs_stored_counts
from nownext_core.recommend.evidence.found import Found, Scratch, no_evidence
from nownext_core.recommend.evidence.index import POSITION_BITS, REPEAT, TIE_BITS
from nownext_core.recommend.evidence.view import Clock, LiveArrays, age_at, newest_visits, room_for_members, row_of
from nownext_core.recommend.histories import Steps
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, inlined
from nownext_core.util.sorted_lists import END, KEY, START, VALUE

NEXT, AFTER, PREVIOUS, BEFORE = KINDS = range(4)
CELLS = len(KINDS) * STEPS  # A link's cell is its kind × STEPS + the steps that came after its own.
MOST_STORED_LINKS = 64  # Of one item.
HALF_FRESH_AGE = 3000
_MOST_AT_ONE_TIME = 200  # Of the visits to an item.
_EVENT = 2  # The column of an origin, after START and END.
_MOST_REPEATS = 40  # So many more of a user's events are read where they stay on one item.


class Reach(NamedTuple):
    """How much of the index is read."""

    users: Ints  # For the last step of a history, the one before it, and so on.
    items: int  # Before and after each user's visit.
    longest_gap: int = END_OF_TIME  # From the visit.
    only_targets: bool = False


FOR_RANKER = Reach(np.array([64, 24, 16, 10, 8, 6, 4, 4, 4, 4]), 5)
FOR_ONE_ITEM = Reach(np.array([100, 0, 0, 0, 0, 0, 0, 0, 0, 0]), 6)
FOR_LAYERS = Reach(np.array([48, 16, 12, 8, 8, 0, 0, 0, 0, 0]), 3)


class Links(NamedTuple):
    """The links of a batch. A link's values are its weight, and the same with an old link counting less."""

    found: Found
    users: Floats  # [requests, later steps]: how many users were read.


@compiled
def find_links(
    live: LiveArrays, clock: Clock, steps: Steps, selves: Ints, reach: Reach, stored: StoredCounts, is_read: Scratch
) -> Links:
    """Walk from each step's item to its newest users, and on to their other items. `selves` are left out.

    The weights of a step's links are divided by its users, plus two.
    """
    requests = len(selves)
    found = no_evidence(requests, requests * (2 * reach.items * reach.users.sum() + STEPS * MOST_STORED_LINKS))
    users = np.zeros((requests, STEPS), dtype=np.float32)
    visits = np.empty(3 * reach.users.max() // 2, dtype=np.int64)
    origins = np.empty((len(visits), 3), dtype=np.int64)
    members = room_for_members()
    size = 0
    for request, cutoff in enumerate(clock.cutoffs):
        for later in range(steps.lengths[request]):
            item = steps.items[request, steps.lengths[request] - 1 - later]
            most = reach.users[later]
            count, oldest = newest_visits(live, item, cutoff, visits[: 3 * most // 2], members)
            count = _choose_users(live, visits[:count], selves[request], most, origins, is_read)
            share = 0.0
            total = float(count)
            if count < most and item < len(stored.users) and needs_stored_counts(oldest, stored):
                share = min(1.0, (most - count) / max(stored.users[item], 1.0))
                total += share * stored.users[item]
            users[request, later] = total
            for place in range(count):
                age = age_at(clock, request, live.visits.rows[visits[place], KEY] >> TIE_BITS)
                weights = np.float32(1 / (total + 2)), np.float32(_freshness(age) / (total + 2))
                size = _around(live, origins[place], cutoff, reach, later, weights, found, size)
            if share:
                freshness = _freshness(age_at(clock, request, stored.until[0]))
                size = _from_stored(stored, item, later, share / (total + 2), freshness, found, size)
        found.edges[request + 1] = size
    return Links(found, users)


@inlined
def _choose_users(live: LiveArrays, visits: Ints, own_user: int, most: int, origins: Ints, is_read: Scratch) -> int:
    """Keep the newest visit of each of the first users at the start of `visits`, and return their count.

    Only the newest counts, or one user could send the same link for many past days. `origins` gets the user's span
    of events and the visit's event. This loop waits for none of its reads, so they overlap.
    """
    count = 0
    for visit in visits:
        user = live.visits.rows[visit, VALUE] >> POSITION_BITS
        if count < most and user != own_user and user < len(live.events.spans) and not is_read[user]:
            is_read[user] = 1
            visits[count] = visit
            count += 1
    for place in range(count):
        user, position = divmod(live.visits.rows[visits[place], VALUE], 2**POSITION_BITS)
        is_read[user] = 0
        origins[place, START] = live.events.spans[user, START]
        origins[place, END] = live.events.spans[user, END]
        origins[place, _EVENT] = origins[place, START] + position % REPEAT
    return count


@compiled
def find_selves(live: LiveArrays, steps: Steps, histories: tuple[Ints, Ints]) -> Ints:
    """Return each history's user in the index, or -1. It is the one with two of its events, one after the other.

    A request has no user id here, so a history counts alike whether it was stored or sent.
    """
    items, times = histories
    selves = np.full(len(steps.lengths), -1)
    visits = np.empty(_MOST_AT_ONE_TIME, dtype=np.int64)
    members = room_for_members()
    for request, length in enumerate(steps.lengths):
        for step in range(length - 1, 0, -1):
            event = steps.events[request, step - 1] + 1  # The first of the step.
            for visit in visits[: newest_visits(live, items[event], times[event] + 1, visits, members)[0]]:
                if live.visits.rows[visit, KEY] >> TIE_BITS != times[event]:
                    break
                user = live.visits.rows[visit, VALUE] >> POSITION_BITS
                position = live.visits.rows[visit, VALUE] % REPEAT
                if user >= len(live.events.spans) or not position:
                    continue
                at = live.events.spans[user, START] + position - 1
                if at < live.events.spans[user, END] and live.events.rows[at, KEY] == times[event - 1]:
                    selves[request] = user if row_of(live, at) == items[event - 1] else selves[request]
            if selves[request] >= 0:
                break
    return selves


@inlined
def _freshness(age: float) -> float:
    return HALF_FRESH_AGE / (HALF_FRESH_AGE + age)


@inlined
def _around(
    live: LiveArrays,
    origin: Ints,
    cutoff: int,
    reach: Reach,
    later: int,
    weights: tuple[np.float32, np.float32],
    found: Found,
    size: int,
) -> int:
    """Add the links from one visit, and return the new size. A link's weight is one over its distance in items."""
    rows = live.events.rows
    event = origin[_EVENT]
    if event >= origin[END]:
        return size
    visited = row_of(live, event)
    time = rows[event, KEY]
    longest = reach.items + _MOST_REPEATS
    for direction, nearest, stop in (
        (1, NEXT, min(origin[END], event + longest)),
        (-1, PREVIOUS, max(origin[START] - 1, event - longest)),
    ):
        distance = 0
        last = visited
        at = event + direction
        while at != stop and rows[at, KEY] < cutoff and abs(rows[at, KEY] - time) <= reach.longest_gap:
            row = last if reach.only_targets and not rows[at, VALUE] & 1 else row_of(live, at)
            if row != last and row != visited and row >= 0:
                distance += 1
                closeness = np.float32(1) / np.float32(distance)
                found.items[size] = row
                found.cells[size] = (nearest + (distance > 1)) * STEPS + later
                found.values[size, 0] = weights[0] * closeness
                found.values[size, 1] = weights[1] * closeness
                size += 1
                if distance == reach.items:
                    break
            last = row
            at += direction
    return size


@inlined
def _from_stored(
    stored: StoredCounts, item: int, later: int, share: float, freshness: float, found: Found, size: int
) -> int:
    for link in range(stored.offsets[item], min(stored.offsets[item + 1], stored.offsets[item] + MOST_STORED_LINKS)):
        found.items[size] = stored.others[link]
        found.cells[size] = stored.kinds[link] * STEPS + later
        found.values[size, 0] = stored.weights[link, 0] * share
        found.values[size, 1] = stored.weights[link, 1] * share * freshness
        size += 1
    return size
