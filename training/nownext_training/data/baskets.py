"""Counting which items share baskets. The constants were chosen on validation baskets of two shops."""

import numpy as np
from scipy import sparse

from nownext_core.data.events import PURCHASE
from nownext_core.data.log import Log
from nownext_core.model.complements import BASKET_GAP, Complements
from nownext_core.model.event_types import EventTypes
from nownext_core.util.arrays import Bools, Ints, places_in_runs, starts_run

_LARGEST_BASKET = 1000  # A larger one is no shopper's.
_HALF_LIFE = 0.3  # As a share of all baskets.
_NEIGHBOURS, _SHRINKAGE = 100, 10
_PAIRS_AT_ONCE = 20_000_000


def basket_events(log: Log, types: EventTypes) -> Bools:
    """Purchases, if the log has them. Items that are viewed together tend to replace each other."""
    wanted = ~types.is_negative(log.type_labels)
    named = np.array([bool(PURCHASE.search(name)) for name in log.type_names])[log.types] & wanted
    targets = types.is_target(log.type_labels)
    return named if named.any() and not types.targets else targets


def number_baskets(users: Ints, times: Ints) -> Ints:
    """Each event's basket. The events are sorted by user and time."""
    starts = starts_run(users)
    starts[1:] |= np.diff(times) > BASKET_GAP
    numbers: Ints = starts.cumsum() - 1
    return numbers


def fit_complements(users: Ints, items: Ints, times: Ints, item_count: int) -> Complements | None:
    """None if no basket has two items."""
    if not len(items):
        return None
    numbers = number_baskets(users, times)
    baskets = sparse.csr_array((np.ones(len(items), np.float32), (numbers, items)), (numbers[-1] + 1, item_count))
    baskets.data[:] = 1
    sizes = np.diff(baskets.indptr)
    kept = np.flatnonzero((sizes > 1) & (sizes <= _LARGEST_BASKET))
    if not len(kept):
        return None
    baskets, sizes, begun = baskets[kept], sizes[kept], times[starts_run(numbers)][kept]
    share_later = 1 - np.searchsorted(np.sort(begun), begun, side="right") / len(begun)
    weights = (0.5 ** (share_later / _HALF_LIFE) / np.sqrt(sizes - 1)).astype(np.float32)
    by_item = baskets.multiply(weights[:, None]).T.tocsr()
    counts = by_item.sum(axis=1)
    shares = (counts + 0.01) / weights.sum()

    parts = []
    pairs_before = np.minimum(baskets.T @ sizes, item_count).cumsum()
    for block in np.split(np.arange(item_count), np.flatnonzero(np.diff(pairs_before // _PAIRS_AT_ONCE)) + 1):
        together = (by_item[block] @ baskets).tocoo()
        other = block[together.row] != together.col
        rows, columns = block[together.row[other]], together.col[other]
        # Squared, so that one strong link beats the many weak ones of a large basket.
        links = (together.data[other] / (counts[rows] + _SHRINKAGE)) ** 2 / shares[columns] ** 0.3
        order = np.argsort(rows - links / (2 * links.max(initial=1)), kind="stable")  # By row, the strongest first.
        best = order[places_in_runs(starts_run(rows[order])) < _NEIGHBOURS]
        parts.append((rows[best].astype(np.int32), columns[best].astype(np.int32), links[best].astype(np.float32)))
    rows, columns, links = map(np.concatenate, zip(*parts, strict=True))
    offsets, priors = np.searchsorted(rows, np.arange(item_count + 1, dtype=np.int32)), 0.1 * shares**1.7
    return Complements(offsets, columns, links, priors.astype(np.float32))
