"""The items that a batch's lists are chosen from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.evidence.found import Found, Scratch, totals_for
from nownext_core.recommend.items import ItemTable, Scored
from nownext_core.recommend.plan import Plan
from nownext_core.util.arrays import Bools, Floats, Ints, pair_keys, split_keys, starts_run
from nownext_core.util.lazy import lazy

_BASE_SCORE_OF_UNKNOWN = -6.0
_NONE = np.empty(0, dtype=np.int64)
_NO_SCORES = np.empty(0, dtype=np.float32)


@dataclass
class Candidates:
    """Pairs of a request's row and an item's number, sorted by row. Each array has one entry for each pair."""

    rows: Ints
    items: Ints
    base_scores: Floats  # Minus infinity for an item of the history that the list may not hold.
    edges: Ints  # The candidates of row r are those from edges[r] up to edges[r + 1].
    own_places: Ints  # With habits, the places of the users' own items.
    bonus: Floats | None = None  # What boosts have still to add.
    rankings: list[Scored] | None = None

    @classmethod
    def ranked(cls, rankings: list[Scored]) -> "Candidates":
        """Take lists that need no second stage: they are eligible, boosted and in order. The arrays stay empty."""
        return cls(_NONE, _NONE, _NO_SCORES, edges=_NONE, own_places=_NONE, rankings=rankings)

    @classmethod
    def united(cls, batch: Batch, found: Sequence[Ints]) -> "Candidates":
        """Join the keys that several sources have found, and apply each request's eligibility. They are sorted."""
        keys = np.sort(np.concatenate(found))
        keys = keys[starts_run(keys)]
        rows, items = split_keys(keys)
        is_own = np.zeros(len(keys), dtype=bool)
        if batch.has_habits:
            is_own[keys.searchsorted(batch.histories.own_items.keys)] = True
        is_known = batch.items.is_known(items)
        base_scores = np.full(len(keys), _BASE_SCORE_OF_UNKNOWN, dtype=np.float32)
        if is_known.any():
            table = batch.base_scores
            base_scores[is_known] = table.of(rows[is_known], items[is_known]) - table.highest[rows[is_known]]
        if len(unknown := np.flatnonzero(~is_known)):
            is_listed = batch.is_listed(rows[unknown], items[unknown]) | is_own[unknown]
            base_scores[unknown[~(is_listed & _are_eligible(batch, keys[unknown]))]] = -np.inf
        kept = np.isfinite(base_scores) | is_own  # Habits describe every item of a history.
        rows = rows[kept]
        edges = rows.searchsorted(np.arange(len(batch) + 1))
        candidates = cls(rows, items[kept], base_scores[kept], edges, np.flatnonzero(is_own[kept]))
        if any(plan.eligibility.selection.boosts for plan in batch.plans):
            candidates.bonus = _bonus(batch, candidates.keys)
        return candidates

    @lazy
    def keys(self) -> Ints:
        return pair_keys(self.rows, self.items)

    @lazy
    def is_own(self) -> Bools:
        is_own = np.zeros(len(self.items), dtype=bool)
        is_own[self.own_places] = True
        return is_own

    def totals(self, found: Found, cells: int, places: Scratch) -> Floats:
        """Return [candidates, 2, cells]: the sums of the evidence for each."""
        return totals_for(found, self.edges, self.items, cells, places)

    def for_each(self, of_requests: Sequence[NDArray[Any]]) -> Floats:
        """Turn [features, requests] into [features, candidates]."""
        return np.array(of_requests, dtype=np.float32).take(self.rows, axis=1)


def _by_table(batch: Batch, keys: Ints) -> Iterator[tuple[Plan, ItemTable, slice, Ints]]:
    """Yield each plan with each table of items, the part of some sorted keys that it has, and their numbers in it."""
    items = batch.items
    _, numbers = split_keys(keys)
    for table, first, end in ((items.rows, 0, items.first_other), (items.others, items.first_other, len(items))):
        if first < end:
            bounds = keys.searchsorted(pair_keys(np.arange(len(batch))[:, None], np.array([first, end])))
            for plan, (start, stop) in zip(batch.plans, bounds.tolist(), strict=True):
                if start < stop:
                    yield plan, table, slice(start, stop), numbers[start:stop] - first


def _are_eligible(batch: Batch, keys: Ints) -> Bools:
    is_eligible = np.ones(len(keys), dtype=bool)
    for plan, table, part, numbers in _by_table(batch, keys):
        if (constraints := plan.eligibility.constraints(table)).restricts():
            is_eligible[part] = constraints.allows(numbers)
    return is_eligible


def _bonus(batch: Batch, keys: Ints) -> Floats:
    bonus = np.zeros(len(keys), dtype=np.float32)
    for plan, table, part, numbers in _by_table(batch, keys):
        if (of_table := table.effect(plan.eligibility.selection).bonus) is not None:
            bonus[part] = of_table[numbers]
    return bonus
