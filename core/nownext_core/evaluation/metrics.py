"""Ranking metrics, for one right answer a case."""

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.util.arrays import Ints

CUTOFFS = (5, 10, 20, 50)
LIST_LENGTH = max(CUTOFFS)
MISS = 2**62  # The rank of a target that cannot be recommended at all.


class Requests:
    """Some cases, grouped by the request that they share. A basket's cases of one type have one list."""

    def __init__(self, log: Log, cases: Cases) -> None:
        self._log, self.cases = log, cases
        keys = cases.ends * len(log.type_names) + log.types[cases.targets]
        _, firsts, self.rows = np.unique(keys, return_index=True, return_inverse=True)
        self.firsts = cases[firsts]  # One case of each request.

    def __len__(self) -> int:
        return len(self.firsts)

    def sample(self, limit: int) -> "Requests":
        """At most `limit` requests with all their cases, and the same ones on every call."""
        chosen = np.random.default_rng(0).permutation(len(self)) < limit
        return Requests(self._log, self.cases[chosen[self.rows]])

    def ranks(self, lists: Ints, numbers: Ints | None = None) -> Ints:
        """Each target's place in its request's list. `numbers` has the lists' own number for each item of the log."""
        items = self._log.items[self.cases.targets, None]
        hits = lists[self.rows] == (items if numbers is None else numbers[items])
        return np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, MISS)


def ndcg(ranks: Ints, cutoff: int) -> NDArray[np.float64]:
    return np.where(ranks <= cutoff, 1 / np.log2(ranks + 1), 0.0)


def summarise(ranks: Ints) -> dict[str, float]:
    cases = max(len(ranks), 1)
    return {
        **{f"hr@{cutoff}": int((ranks <= cutoff).sum()) / cases for cutoff in CUTOFFS},
        **{f"ndcg@{cutoff}": float(ndcg(ranks, cutoff).sum()) / cases for cutoff in CUTOFFS},
        "cases": len(ranks),
    }
