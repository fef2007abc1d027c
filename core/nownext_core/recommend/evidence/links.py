"""Links: the items that others had just before or after the newest items of a history."""

from typing import NamedTuple

import numpy as np

from nownext_core.recommend.evidence.counts import LONGEST_LINK, Cutoffs, LiveCounts
from nownext_core.recommend.histories import Histories
from nownext_core.util.arrays import Floats, Ints, distinct, expand_ranges, pair_keys, starts_run

NEXT, SOON_AFTER, BEFORE, NEAR_AN_EARLIER_ITEM = KINDS = range(4)  # The first three are about the last item.
_OCCURRENCES = np.array([48, 16, 12, 8, 8])  # That are read of the user's last item, the one before it, and so on.
_DECAY = 0.75  # For each later event of the history.
_STEPS = np.arange(1, LONGEST_LINK + 1)
_LAGS = np.concatenate([_STEPS, -_STEPS])
_KINDS_OF_LAGS = np.select([_LAGS == 1, _LAGS > 1], [NEXT, SOON_AFTER], BEFORE)
_WEIGHTS_OF_LAGS = (1 / np.abs(_LAGS)).astype(np.float32)
_HALF_FRESH_AGE = 3000  # In everyone's events.


class Links(NamedTuple):
    """The links of a batch."""

    keys: Ints  # The distinct pairs of (row, linked item), sorted.
    places: Ints  # For each link, like the next three: its place in `keys`.
    kinds: Ints
    weights: Floats
    freshness: Floats  # From 1 for a new link down to 0.
    last_item_users: Ints  # For each request, how many users of its last item were read.

    def totals(self, weights: Floats) -> Floats:
        """Return [kinds, keys]: the sum of these weights, which are one for each link."""
        size = len(self.keys)
        totals = np.bincount(self.kinds * size + self.places, weights, len(KINDS) * size)
        return totals.reshape(len(KINDS), size).astype(np.float32)


def find_links(live: LiveCounts, histories: Histories, cutoffs: Cutoffs) -> Links:
    # The newest events of each history.
    events = np.flatnonzero(histories.later_events < len(_OCCURRENCES))
    event_rows = histories.rows[events]
    later_events = histories.later_events[events]
    items = histories.items[events].clip(max=live.item_count)

    # The newest occurrences of their items. `sources` has the event that each belongs to.
    occurrences = live.occurrences
    ends = occurrences.ends(items, cutoffs.events_before[event_rows])
    counts = np.minimum(ends - occurrences.starts[items], _OCCURRENCES[later_events])
    sources, entries = expand_ranges(ends - counts, counts)
    positions = occurrences.positions[entries]
    ages = cutoffs.events_before[event_rows][sources] - occurrences.clocks[entries]

    # Only each user's newest occurrence counts, or one user could send the same link for many past days.
    pairs = sources * len(live.users) + live.users[positions]
    newest_first = np.argsort(pairs, kind="stable")[::-1]
    kept = ages < cutoffs.visible[event_rows][sources]
    kept[newest_first] &= starts_run(pairs[newest_first])
    sources = sources[kept]
    positions = positions[kept]
    ages = ages[kept]
    users = np.bincount(sources, minlength=len(events))
    shares = (_DECAY**later_events / (users + 2)).astype(np.float32)[sources]
    rows = event_rows[sources]
    is_last = later_events[sources] == 0

    # The same users' events around those occurrences.
    near = positions + _LAGS[:, None]  # [lags, occurrences]
    is_link = (live.users[near] == live.users[positions]) & (live.clocks[near] <= cutoffs.events_before[rows])
    links = np.flatnonzero(is_link)
    lags, origins = np.divmod(links, max(len(positions), 1))
    keys, places = distinct(pair_keys(rows[origins], live.items[near.take(links)].astype(np.int64)))
    return Links(
        keys=keys,
        places=places,
        kinds=np.where(is_last[origins], _KINDS_OF_LAGS[lags], NEAR_AN_EARLIER_ITEM),
        weights=shares[origins] * _WEIGHTS_OF_LAGS[lags],
        freshness=(_HALF_FRESH_AGE / (_HALF_FRESH_AGE + ages)).astype(np.float32)[origins],
        last_item_users=users[later_events == 0],
    )
