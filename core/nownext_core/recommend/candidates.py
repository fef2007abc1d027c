"""The items that a batch's lists are chosen from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.evidence.found import Found, Scratch, totals_for
from nownext_core.recommend.items import ItemTable, Scored
from nownext_core.retrieval.constraints import Constraints, add_bonus_to_cells, allowed_cells
from nownext_core.util.arrays import ITEM_BITS, Bools, Floats, Ints, pair_keys, split_keys
from nownext_core.util.compiled import compiled
from nownext_core.util.lazy import lazy

_BASE_SCORE_OF_UNKNOWN = np.float32(-6)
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
        keys = np.concatenate(found)
        keys.sort()
        own_keys = batch.histories.own_items.keys if batch.has_habits else _NONE
        keys, is_own, rows, items, unknown = _sorted_out(keys, own_keys, batch.model.known.is_known)
        of_known = highest = of_unknown = _NO_SCORES
        if len(items):
            of_known = batch.base_scores.of(rows, items)
            highest = batch.base_scores.highest
        if len(unknown):
            is_listed = batch.is_listed(*split_keys(keys[unknown])) | is_own[unknown]
            of_unknown = np.where(is_listed & _are_eligible(batch, keys[unknown]), _BASE_SCORE_OF_UNKNOWN, -np.inf)
        candidates = cls(*_kept(keys, is_own, of_known, highest, unknown, of_unknown, len(batch)))
        if any(plan.eligibility.selection.boosts for plan in batch.plans):
            candidates.bonus = _bonus(batch, candidates.keys)
        return candidates

    def of_one_request(self, chosen: Ints) -> "Candidates":
        """Return some of the candidates of a batch that has one request."""
        edges = np.array([0, len(chosen)])
        return Candidates(self.rows[chosen], self.items[chosen], self.base_scores[chosen], edges, _NONE)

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


@compiled
def _sorted_out(keys: Ints, own_keys: Ints, is_known: Bools) -> tuple[Ints, Bools, Ints, Ints, Ints]:
    """Take sorted keys, and return the distinct ones, and whether each is one of `own_keys`.

    Then follow the rows and items of those that the network knows, and the places of the others.
    """
    is_own = np.empty(len(keys), dtype=np.bool_)
    rows = np.empty(len(keys), dtype=np.int64)
    items = np.empty(len(keys), dtype=np.int64)
    unknown = np.empty(len(keys), dtype=np.int64)
    size = 0
    last = -1
    for key in keys:
        keys[size] = key
        size += key != last
        last = key
    known = 0
    own = 0
    for place in range(size):
        key = keys[place]
        while own < len(own_keys) and own_keys[own] < key:
            own += 1
        is_own[place] = own < len(own_keys) and own_keys[own] == key
        rows[known], items[known] = divmod(key, 1 << ITEM_BITS)
        unknown[place - known] = place
        known += items[known] < len(is_known) and is_known[items[known]]
    return keys[:size], is_own[:size], rows[:known], items[:known], unknown[: size - known]


@compiled
def _kept(
    keys: Ints, is_own: Bools, of_known: Floats, highest: Floats, unknown: Ints, of_unknown: Floats, requests: int
) -> tuple[Ints, Ints, Floats, Ints, Ints]:
    """Return the first fields of Candidates. Ineligible items go, but habits describe every item of a history."""
    rows = np.empty(len(keys), dtype=np.int64)
    items = np.empty(len(keys), dtype=np.int64)
    base_scores = np.empty(len(keys), dtype=np.float32)
    edges = np.zeros(requests + 1, dtype=np.int64)
    own_places = np.empty(len(keys), dtype=np.int64)
    size = 0
    own = 0
    others = 0
    for place, key in enumerate(keys):
        row, item = divmod(key, 1 << ITEM_BITS)
        if others < len(unknown) and unknown[others] == place:
            base_scores[size] = of_unknown[others]
            others += 1
        else:
            base_scores[size] = of_known[place - others] - highest[row]
        rows[size] = row
        items[size] = item
        own_places[own] = size
        own += is_own[place]
        size += is_own[place] or np.isfinite(base_scores[size])
        edges[row + 1] = size
    for row in range(requests):
        edges[row + 1] = max(edges[row + 1], edges[row])
    return rows[:size], items[:size], base_scores[:size], edges, own_places[:own]


def _by_table(batch: Batch, keys: Ints) -> Iterator[tuple[ItemTable, Bools, Ints, Ints]]:
    """Yield each table of items that has some of these sorted keys, which of them, their rows, and numbers in it."""
    items = batch.items
    rows, numbers = split_keys(keys)
    is_other = numbers >= items.first_other
    for table, first, chosen in ((items.rows, 0, ~is_other), (items.others, items.first_other, is_other)):
        if chosen.any():
            yield table, chosen, rows[chosen], numbers[chosen] - first


def _are_eligible(batch: Batch, keys: Ints) -> Bools:
    is_eligible = np.empty(len(keys), dtype=bool)
    for table, chosen, rows, numbers in _by_table(batch, keys):
        constraints = [plan.eligibility.constraints(table) for plan in batch.plans]
        is_eligible[chosen] = allowed_cells(constraints, rows, numbers)
    return is_eligible


def _bonus(batch: Batch, keys: Ints) -> Floats:
    bonus = np.empty(len(keys), dtype=np.float32)
    for table, chosen, rows, numbers in _by_table(batch, keys):
        boosts = [Constraints(bonus=table.effect(plan.eligibility.selection).bonus) for plan in batch.plans]
        of_table = np.zeros(len(rows), dtype=np.float32)
        add_bonus_to_cells(boosts, rows, numbers, of_table)
        bonus[chosen] = of_table
    return bonus
