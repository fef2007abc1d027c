"""Candidates from the live index and the catalogue."""

from typing import NamedTuple

import numpy as np

from nownext_core.model.ranker import STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.evidence.found import Found, Wanted, strongest
from nownext_core.recommend.evidence.likeness import find_like_items
from nownext_core.util.arrays import ITEM_BITS, Floats, Ints


class Period(NamedTuple):
    """Some of the newest visits, whose commonest items are candidates."""

    visits: int
    items: int


PERIODS = Period(visits=400, items=12), Period(visits=6000, items=24)
_LONG_PERIOD = Period(visits=25_000, items=150)
_LONG_HISTORY = 100
_NEIGHBOURS = 50
_OF_LIKE_USERS = 25
_LIKE_ITEMS = 20
_ITEMS_TO_COMPARE = 400  # With each of the last two steps.
_MORE_UNDER_A_FILTER = 5  # So many times more are taken, as most may be left out.
_WEIGHTS_OF_CELLS = np.outer([1, 1, 0.7, 0.7], 0.75 ** np.arange(STEPS))  # By a link's kind, and by its step.
_WEIGHTS_OF_LINKS = np.outer(_WEIGHTS_OF_CELLS, [0.3, 1]).astype(np.float32)
_WEIGHTS_OF_USERS = np.array([[0, 1], [0, 1]], dtype=np.float32)
_WEIGHTS_OF_LIKE_ITEMS = np.array([[0, 1], [0, 0.6]], dtype=np.float32)


def neighbours(batch: Batch) -> Ints:
    """Find the items that others had near the user's newest items. New links and the last item count most."""
    return _best(batch, batch.links.found, _WEIGHTS_OF_LINKS, _NEIGHBOURS)


def of_like_users(batch: Batch) -> Ints:
    """Find the items that most of the like users have had. A basket's customer has had many, and gets more."""
    count = _OF_LIKE_USERS * (4 if batch.model.card.ties == "basket" else 1)
    return _best(batch, batch.like_users, _WEIGHTS_OF_USERS, count)


def like_items(batch: Batch) -> Ints:
    """Find the items whose records are most like those of the user's newest items."""
    subjects = batch.histories.steps.newest_first[:, : len(_WEIGHTS_OF_LIKE_ITEMS)].copy()
    catalogue = batch.live.catalogue
    with catalogue.lock:
        tokens = catalogue.token_arrays()
        found = find_like_items(tokens, batch.index, batch.clock.cutoffs, subjects, _ITEMS_TO_COMPARE, batch.scratch())
    return _best(batch, found, _WEIGHTS_OF_LIKE_ITEMS, _LIKE_ITEMS)


def trending(batch: Batch) -> Ints:
    """Find what is popular now. With habits, a user with a long history has had the first ones, and gets more."""
    lengths = batch.histories.lengths.tolist() if batch.has_habits else [0] * len(batch)
    # Most requests of a batch see the same visits.
    asked = list(zip(batch.clock.visits.tolist(), (n // 3 if n >= _LONG_HISTORY else 0 for n in lengths), strict=True))
    items = {one: _trending(batch, *one) for one in set(asked)}
    return np.concatenate([items[one] + (row << ITEM_BITS) for row, one in enumerate(asked)])


def _trending(batch: Batch, visits: int, more: int) -> Ints:
    commonest = batch.live.commonest
    found = [commonest(visits, *period) for period in PERIODS]
    if visits < PERIODS[-1].visits:
        found.append(batch.reranker.counts.trending)
    if more:
        found.append(commonest(visits, *_LONG_PERIOD)[:more])
    return np.concatenate(found)


def _best(batch: Batch, found: Found, weights: Floats, count: int) -> Ints:
    counts = [count * _MORE_UNDER_A_FILTER if plan.eligibility.selection.has_filter else count for plan in batch.plans]
    histories = batch.histories
    wanted = Wanted(np.array(counts), batch.clock.cutoffs, batch.live.listed_from, histories.edges, histories.items)
    return strongest(found, weights, wanted, batch.scratch())
