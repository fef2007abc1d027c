"""User neighbours with decay, after TIFU-KNN (Hu, He, Gao and Zhang, 2020). A basket is a user's events at one time."""

from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.util.arrays import Floats, Ints, expand_ranges
from nownext_core.util.disk import on_disk

CHOICES = [
    {"basket_decay": basket, "group_decay": group, "neighbours": neighbours, "own_share": share}
    for (basket, group), neighbours, share in product(((0.9, 0.7), (1, 0.6), (1, 0.85)), (30, 300), (0.2, 0.5, 0.8))
]
_GROUPS = 7  # A history's baskets are put in so many groups of equal size.
_USERS = 4000  # The most recently active ones can be neighbours.
_ITEMS = 3000  # Users are compared by the commonest ones, and neighbours vote only for those.
_UPDATES = 200  # The neighbours' vectors are made again so many times in a whole log.


class _Vectors(NamedTuple):
    """Some users' decayed item frequencies, at one time."""

    users: Ints
    items: Ints
    columns: Ints  # For each item of the log, its place in `items`, or -1.
    by_user: Floats  # [users, items]
    by_item: Floats  # The same, transposed.
    squares: Floats  # Of each user's length.


class UserNeighbours:
    """Mixes a user's decayed item frequencies with the mean of those of the nearest users."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._baskets = on_disk((~timeline.log.tied).cumsum())
        self._step = max(len(timeline.log) // _UPDATES, 1)
        # Requests come in the order of time, and each setting asks for the same again.
        self._vectors = lru_cache(3)(self._make_vectors)
        self._parts = lru_cache(1)(self._own_and_neighbours)

    def scores(
        self,
        start: int,
        end: int,
        time: int,
        basket_decay: float,
        group_decay: float,
        neighbours: int,
        own_share: float,
    ) -> tuple[Ints, NDArray[Any]]:
        """Return some items, and their scores for the history from `start` up to `end`."""
        now = self._timeline.now(time)
        items, own, of_others = self._parts(start, end, now - now % self._step, basket_decay, group_decay, neighbours)
        return items, own_share * own + (1 - own_share) * of_others

    def _own_and_neighbours(
        self, start: int, end: int, now: int, basket_decay: float, group_decay: float, neighbours: int
    ) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
        log = self._timeline.log
        vectors = self._vectors(now, basket_decay, group_decay)
        _, events, weights = self._weigh(np.array([start]), np.array([end]), basket_decay, group_decay)
        own_items, places = np.unique(log.items[events], return_inverse=True)
        own = np.bincount(places, weights, len(own_items)).astype(np.float32)
        columns = vectors.columns[own_items]
        is_common = columns >= 0

        distances = vectors.squares - 2 * own[is_common] @ vectors.by_item[columns[is_common]]
        others = np.flatnonzero(vectors.users != log.users[start])
        nearest = others[np.argsort(distances[others])[:neighbours]]
        mean = vectors.by_user[nearest].sum(axis=0) / max(len(nearest), 1)

        own_of_common = np.zeros_like(mean)
        own_of_common[columns[is_common]] = own[is_common]
        rare = own[~is_common]
        items = np.append(vectors.items, own_items[~is_common])
        return items, np.append(own_of_common, rare), np.append(mean, np.zeros_like(rare))

    def _make_vectors(self, now: int, basket_decay: float, group_decay: float) -> _Vectors:
        timeline = self._timeline
        log = timeline.log
        users = np.arange(len(log.user_ids))
        ends = timeline.ends(users, now)
        users = users[ends > log.offsets[:-1]]
        users = users[np.argsort(-timeline.clocks[ends[users] - 1], kind="stable")[:_USERS]]
        rows, events, weights = self._weigh(log.offsets[users], ends[users], basket_decay, group_decay)

        totals = np.bincount(log.items[events], weights, len(log.item_ids))
        items = np.argsort(-totals, kind="stable")[: min(_ITEMS, np.count_nonzero(totals))]
        columns = np.full(len(log.item_ids), -1)
        columns[items] = np.arange(len(items))
        kept = columns[log.items[events]] >= 0
        by_user = np.zeros((len(users), len(items)), dtype=np.float32)
        np.add.at(by_user, (rows[kept], columns[log.items[events[kept]]]), weights[kept])
        return _Vectors(users, items, columns, by_user, by_user.T.copy(), np.square(by_user).sum(axis=1))

    def _weigh(self, starts: Ints, ends: Ints, basket_decay: float, group_decay: float) -> tuple[Ints, Ints, Floats]:
        """Return (history, position, weight) for each event of some histories that is not negative."""
        rows, events = expand_ranges(starts, ends - starts)
        baskets = self._baskets[ends - 1] - self._baskets[starts] + 1
        sizes = -(-baskets // _GROUPS)
        groups = -(-baskets // sizes)
        later_groups, later_baskets = np.divmod(self._baskets[ends - 1][rows] - self._baskets[events], sizes[rows])
        weights = basket_decay**later_baskets * group_decay**later_groups / (sizes * groups)[rows]
        kept = ~self._timeline.is_negative[events]
        return rows[kept], events[kept], weights[kept].astype(np.float32)
