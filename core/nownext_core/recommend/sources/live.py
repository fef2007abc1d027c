"""Candidates from the live counts. While there are none, these sources find nothing."""

from typing import NamedTuple

import numpy as np

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.evidence.counts import LiveCounts
from nownext_core.recommend.plan import Plan
from nownext_core.util.arrays import Ints, pair_keys


class _Period(NamedTuple):
    """Some of the newest events, whose commonest items are candidates."""

    events: int
    items: int
    step: int  # For a time in the past, the end is rounded down to a multiple of this, so that requests share work.


_PERIODS = _Period(events=400, items=12, step=8), _Period(events=6000, items=24, step=256)
_LONG_PERIOD = _Period(events=25_000, items=150, step=2048)
_LONG_HISTORY = 100
_WEAKEST_NEIGHBOUR = 0.015
_WEIGHT_OF_AN_OLD_LINK = 0.2
_MOST_BOOSTED_NEW_ITEMS = 1000
_NOTHING = np.empty(0, dtype=np.int64)


def neighbours(batch: Batch) -> Ints:
    """Find the items that others had near the user's newest items.

    Most linked items have one old link. They are left out, as they are hardly ever chosen and would double the cost.
    """
    if (links := batch.links) is None:
        return _NOTHING
    strengths = np.bincount(links.places, links.weights * (links.freshness + _WEIGHT_OF_AN_OLD_LINK), len(links.keys))
    return links.keys[strengths >= _WEAKEST_NEIGHBOUR]


def trending(batch: Batch) -> Ints:
    """Find what is popular now. With habits, a user with a long history has had the first ones, and gets more."""
    if (live := batch.live) is None:
        return _NOTHING
    lengths = batch.histories.lengths.tolist() if batch.has_habits else [0] * len(batch)
    ends = live.daily_events_before(batch.cutoffs)
    newest = live.daily_event_count
    rows = []
    found = []
    for row, (end, visible, length) in enumerate(zip(ends, batch.cutoffs.visible.tolist(), lengths, strict=True)):
        for events, items, step in _PERIODS:
            rows.append(row)
            found.append(live.commonest(end if end == newest else end - end % step, min(events, visible), items))
        if length >= _LONG_HISTORY:
            events, items, step = _LONG_PERIOD
            rows.append(row)
            found.append(live.commonest(end - end % step, min(events, visible), items)[: length // 3])
    return pair_keys(np.repeat(rows, list(map(len, found))), np.concatenate(found))


def wanted_new_items(batch: Batch) -> Ints:
    """Find the items that the model does not know and that a request names or boosts, or needs to fill its page."""
    if (live := batch.live) is None or not live.new_items.ids:
        return _NOTHING
    keys = [
        pair_keys(np.array(row), np.array(items))
        for row, plan in enumerate(batch.plans)
        if (items := _wanted(live, plan))
    ]
    return np.concatenate(keys) if keys else _NOTHING


def _wanted(live: LiveCounts, plan: Plan) -> list[int]:
    eligibility = plan.eligibility
    if eligibility.candidates is not None:
        return live.listable_new_items(live.new_items.find(eligibility.candidates), plan.request.at)
    if plan.all_new_items:
        return live.listable_new_items(eligibility.numbers_in(live.new_items), plan.request.at)
    if eligibility.selection.boosts and (bonus := live.new_items.effect(eligibility.selection).bonus) is not None:
        return live.listable_new_items(np.flatnonzero(bonus > 0), plan.request.at)[:_MOST_BOOSTED_NEW_ITEMS]
    return []
