"""Ranking targets by every item's score, for scorers that are not a model of ours."""

import math
from collections.abc import Iterable

import numpy as np

from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import MISS
from nownext_core.util.arrays import Floats, Ints, expand_ranges
from nownext_training.data.known_events import KnownEvents


def leave_out_seen(scores: Floats, events: KnownEvents, cases: Cases) -> None:
    rows, positions = expand_ranges(cases.starts, cases.ends - cases.starts)
    items = events.numbers[positions]
    scores[rows[items >= 0], items[items >= 0]] = -np.inf


def target_ranks(rows: Iterable[Floats], targets: Ints) -> Ints:
    """Return each target's place, from 1. Of equal scores, the lower item number comes first, as in our lists."""
    ranks = np.full(len(targets), MISS)
    for case, (scores, target) in enumerate(zip(rows, targets, strict=True)):
        if target >= 0 and math.isfinite(score := scores[target]):
            ranks[case] = 1 + np.count_nonzero(scores[:target] >= score) + np.count_nonzero(scores[target:] > score)
    return ranks
