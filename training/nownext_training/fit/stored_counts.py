"""Summing up the live index at the end of a log, for a bundle to carry."""

from collections.abc import Sequence

import numpy as np

from nownext_core.data.log import Log
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.model.card import ModelCard
from nownext_core.model.counts import NO_COUNTS, StoredCounts
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.evidence.ages import NTH_NEWEST, NTH_NEWEST_TARGET, ages_of_visits
from nownext_core.recommend.evidence.index import Counting, Events, LiveIndex
from nownext_core.recommend.evidence.links import FOR_ONE_ITEM, KINDS, MOST_STORED_LINKS, Links, find_links
from nownext_core.recommend.evidence.memo import Memo
from nownext_core.recommend.evidence.view import DELAY, LiveView
from nownext_core.recommend.histories import Steps
from nownext_core.recommend.items import KnownItems
from nownext_core.recommend.sources.live import PERIODS
from nownext_core.util.arrays import Bools, Floats, Ints, places_in_runs, starts_run
from nownext_core.util.compiled import scratch

_ITEMS_AT_ONCE = 512
_LINKS_IN_ALL = 4_000_000
_FEWEST_USERS = 3  # Of both items of a link. Links between rarer ones could be joined up into one user's history.


def stored_counts(log: Log, card: ModelCard, item_ids: Sequence[str]) -> StoredCounts:
    """Return the counts of a model's items."""
    index = LiveIndex(Counting(card))
    index.add(Events.of(log))
    known = KnownItems(item_ids)
    view = LiveView(index, ColumnCatalogue(item_ids, known.rows), known.is_known, lists_records=False)
    until = log.times.max(keepdims=True) + 1
    cutoffs = until + card.resolution.step + DELAY
    clock = view.clock(cutoffs, card.resolution)
    items = np.arange(len(item_ids))
    ages = [
        ages_of_visits(
            view.arrays(targets=targets), clock, np.zeros_like(items), items, nth, NO_COUNTS, 0, Memo.empty()
        )
        for targets, nth in ((False, NTH_NEWEST), (True, NTH_NEWEST_TARGET))
    ]

    def links_of(some: Ints) -> Links:
        steps = Steps.of_single_items(some)
        live = view.arrays()
        own_clock = view.clock(cutoffs.repeat(len(some)), card.resolution)
        return find_links(
            live, own_clock, steps, -steps.lengths, FOR_ONE_ITEM, NO_COUNTS, scratch(len(live.events.spans))
        )

    parts = np.array_split(items, len(items) // _ITEMS_AT_ONCE + 1)
    users = np.concatenate([links_of(some).users[:, 0] for some in parts])
    is_common = np.pad(users >= _FEWEST_USERS, (0, view.size - len(users)))
    most = int(np.clip(_LINKS_IN_ALL // max(is_common.sum(), 1), 4, MOST_STORED_LINKS))
    summed = [_summed(links_of(some), some, is_common, most) for some in parts]
    owners, others, kinds, weights = map(np.concatenate, zip(*summed, strict=True))
    trending = np.unique(np.concatenate([view.commonest(int(clock.visits[0]), *period) for period in PERIODS]))
    return StoredCounts(
        until=until,
        ages=np.ascontiguousarray(np.concatenate(ages).T),
        users=users,
        offsets=owners.searchsorted(np.arange(len(items) + 1)),
        others=others.astype(np.int32),
        kinds=kinds.astype(np.uint8),
        weights=weights,
        trending=trending[trending < len(items)],
    )


def _summed(links: Links, items: Ints, is_common: Bools, most: int) -> tuple[Ints, Ints, Ints, Floats]:
    """Return each item's strongest links, with those to the same item and of the same kind as one."""
    found = links.found
    owners = np.arange(len(items)).repeat(np.diff(found.edges))
    others = found.items[: len(owners)]
    kept = np.flatnonzero(is_common[items[owners]] & is_common[others])
    shape = len(items), len(is_common), len(KINDS)
    keys, places = np.unique(
        np.ravel_multi_index((owners[kept], others[kept], found.cells[kept] // STEPS), shape), return_inverse=True
    )
    owners, linked, kinds = np.unravel_index(keys, shape)
    shares = np.stack([np.bincount(places, column, len(keys)) for column in found.values[kept].T], axis=1)
    weights = shares * (links.users[owners, :1] + 2)
    order = np.lexsort((-weights.sum(axis=1), owners))
    order = order[places_in_runs(starts_run(owners[order])) < most]
    return items[owners[order]], linked[order], kinds[order], weights[order].astype(np.float32)
