"""An item's newest visits: how long ago they were, and how many were repeats."""

import math

import numpy as np

from nownext_core.model.counts import StoredCounts
from nownext_core.recommend.evidence.index import NEVER, REPEAT, TIE_BITS
from nownext_core.recommend.evidence.memo import Memo, claim_slot
from nownext_core.recommend.evidence.view import (
    OLDEST,
    Clock,
    LiveArrays,
    age_at,
    has_family,
    newest_visits,
    room_for_members,
    visible_visits,
)
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, inlined
from nownext_core.util.sorted_lists import KEY, VALUE

NTH_NEWEST = np.array([1, 3, 10, 40, 160])
NTH_NEWEST_TARGET = NTH_NEWEST[:3]
_VISITS_FOR_REPEATS = 100


@compiled
def ages_of_visits(
    live: LiveArrays,
    clock: Clock,
    requests: Ints,
    items: Ints,
    nth: Ints,
    stored: StoredCounts,
    first_column: int,
    memo: Memo,
) -> Floats:
    """Return [nth, items]: the age of each item's nth newest visit for its request, or OLDEST if it has none."""
    ages = np.empty((len(nth), len(items)), dtype=np.float32)
    of_family = np.empty(nth[-1], dtype=np.int64)
    members = room_for_members()
    rows = live.visits.rows
    for place, item in enumerate(items):
        request = requests[place]
        slot, is_new = claim_slot(memo, item, clock.visits[request])
        if is_new:
            start, end = visible_visits(live, item, clock.cutoffs[request])
            count = end - start
            oldest = rows[start, KEY] >> TIE_BITS if 0 < count < nth[-1] else NEVER
            is_family = has_family(live, item)
            if is_family:
                count, oldest = newest_visits(live, item, clock.cutoffs[request], of_family, members)
            is_stored = item < len(stored.ages) and needs_stored_counts(oldest, stored)
            for column, n in enumerate(nth):
                age = float(OLDEST)
                if n <= count:
                    visit = of_family[n - 1] if is_family else end - n
                    age = age_at(clock, request, rows[visit, KEY] >> TIE_BITS)
                elif is_stored:
                    age = min(age, stored.ages[item, first_column + column] + age_at(clock, request, stored.until[0]))
                memo.values[slot, column] = age
        for column in range(len(nth)):
            ages[column, place] = memo.values[slot, column]
    return ages


@inlined
def needs_stored_counts(oldest_visit: int, stored: StoredCounts) -> bool:
    """Return whether an item's visits all came after the model's log. Otherwise the store has that log too."""
    return bool(oldest_visit > stored.until[0])


@compiled
def repeat_odds(live: LiveArrays, clock: Clock, requests: Ints, items: Ints, memo: Memo) -> Floats:
    """Return the log-odds that one of each item's newest visits is by a user who had it before."""
    odds = np.empty(len(items), dtype=np.float32)
    visits = np.empty(_VISITS_FOR_REPEATS, dtype=np.int64)
    members = room_for_members()
    for place, item in enumerate(items):
        slot, is_new = claim_slot(memo, item, clock.visits[requests[place]])
        if is_new:
            count, _ = newest_visits(live, item, clock.cutoffs[requests[place]], visits, members)
            repeats = 0
            for visit in visits[:count]:
                repeats += live.visits.rows[visit, VALUE] & REPEAT > 0
            memo.values[slot, 0] = math.log((repeats + 0.5) / (count - repeats + 1.5))
        odds[place] = memo.values[slot, 0]
    return odds
