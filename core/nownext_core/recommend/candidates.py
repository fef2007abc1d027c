"""The items that a batch's lists are chosen from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import Scored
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
    base_scores: Floats  # Minus infinity for an item that the list may not hold.
    edges: list[int]  # The candidates of row r are those from edges[r] up to edges[r + 1].
    own_places: Ints  # With habits, the places of the users' own items.
    bonus: Floats | None = None  # What boosts have still to add.
    rankings: list[Scored] | None = None

    @classmethod
    def ranked(cls, rankings: list[Scored]) -> "Candidates":
        """Take lists that need no second stage: they are eligible, boosted and in order. The arrays stay empty."""
        return cls(_NONE, _NONE, _NO_SCORES, edges=[], own_places=_NONE, rankings=rankings)

    @classmethod
    def united(cls, batch: Batch, found: Sequence[Ints]) -> "Candidates":
        """Join the keys that several sources have found, and apply each request's eligibility. They are sorted."""
        keys = np.sort(np.concatenate(found))
        keys = keys[starts_run(keys)]
        rows, items = split_keys(keys)
        is_known = items < batch.items.first_new
        table = batch.base_scores
        base_scores = np.full(len(keys), _BASE_SCORE_OF_UNKNOWN, dtype=np.float32)
        base_scores[is_known] = table.of(rows[is_known], items[is_known]) - table.highest[rows[is_known]]
        edges = rows.searchsorted(np.arange(len(batch) + 1)).tolist()
        own_places = keys.searchsorted(batch.histories.own_items.keys) if batch.has_habits else _NONE
        candidates = cls(rows, items, base_scores, edges, own_places)
        if any(plan.eligibility.selection.boosts for plan in batch.plans):
            candidates.bonus = np.zeros(len(keys), dtype=np.float32)
        candidates._apply_eligibility(batch)
        return candidates

    @lazy
    def keys(self) -> Ints:
        return pair_keys(self.rows, self.items)

    @lazy
    def is_own(self) -> Bools:
        is_own = np.zeros(len(self.items), dtype=bool)
        is_own[self.own_places] = True
        return is_own

    def locate(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return the positions of those keys that are candidates, and their places among the candidates."""
        places = self.keys.searchsorted(keys)
        present = np.flatnonzero(np.append(self.keys, -1)[places] == keys)
        return present, places[present]

    def for_each(self, of_requests: Sequence[NDArray[Any]]) -> Floats:
        """Turn [features, requests] into [features, candidates]."""
        return np.array(of_requests, dtype=np.float32).take(self.rows, axis=1)

    def _apply_eligibility(self, batch: Batch) -> None:
        """Set the base scores of ineligible items, and the bonus. The model's own items have their base scores."""
        tables = batch.items.unknown_tables()
        if tables:
            self.base_scores[~(batch.has_enough_users(self.rows, self.items) | self.is_own)] = -np.inf
        if self.bonus is not None:
            tables.insert(0, (0, batch.model.known))
        for first, table in tables:
            bounds = pair_keys(np.arange(len(batch))[:, None], np.array([first, first + len(table.ids)]))
            for plan, (start, end) in zip(batch.plans, self.keys.searchsorted(bounds).tolist(), strict=True):
                if start == end:
                    continue
                constraints = plan.eligibility.constraints(table)
                numbers = self.items[start:end] - first
                if first and constraints.restricts():
                    self.base_scores[start:end][~constraints.allows(numbers)] = -np.inf
                if self.bonus is not None and constraints.bonus is not None:
                    self.bonus[start:end] = constraints.bonus[numbers]
