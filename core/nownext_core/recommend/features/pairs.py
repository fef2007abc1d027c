"""What the ranker reads of each pair of a candidate and a step of the history.

A feature returns bytes, [candidates, columns, steps], with the newest step first. PAIR_UNIT stands for one.
"""

import math
from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from nownext_core.model.ranker import PAIR_UNIT, STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.likeness import KIND_COUNT, compare
from nownext_core.recommend.evidence.links import CELLS, KINDS
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Bytes, Floats
from nownext_core.util.compiled import compiled

_LINK_SCALE = 100


def same_item(batch: Batch, candidates: Candidates) -> Bytes:
    """Return 2 where the candidate is the step's item."""
    is_same = batch.histories.newest_items[candidates.rows] == candidates.items[:, None]
    values: Bytes = is_same.view(np.uint8) * np.uint8(2 * PAIR_UNIT)
    return values.reshape(-1, 1, STEPS)


def links(batch: Batch, candidates: Candidates) -> Bytes:
    """Return log(1 + 100 × weight) of the links of each kind, and then the same with old links counting less."""
    totals = candidates.totals(batch.links.found, CELLS, batch.scratch())
    return in_logs(totals.ravel()).reshape(-1, 2 * len(KINDS), STEPS)


def alike(batch: Batch, candidates: Candidates) -> Bytes:
    """Return twice the likeness of the two items' categories, attributes, words and prices."""
    catalogue = batch.live.catalogue
    subjects = batch.histories.newest_items
    with catalogue.lock:
        likeness = compare(catalogue.token_arrays(), candidates.edges, candidates.items, subjects, batch.scratch())
    likeness *= 2 * PAIR_UNIT + 0.5
    return likeness.astype(np.uint8)


@compiled
def in_logs(weights: Floats) -> Bytes:
    logs = np.zeros(len(weights), dtype=np.uint8)
    for place, weight in enumerate(weights):
        if weight:
            logs[place] = min(int(PAIR_UNIT * math.log(1 + _LINK_SCALE * weight) + 0.5), 255)
    return logs


class PairFeature(NamedTuple):
    compute: Callable[[Batch, Candidates], Bytes]
    columns: int
    needs: Set[Signal] = frozenset()


PAIR_FEATURES = {
    "same_item": PairFeature(same_item, 1),
    "links": PairFeature(links, 2 * len(KINDS)),
    "alike": PairFeature(alike, KIND_COUNT + 1, {"attributes"}),
}
