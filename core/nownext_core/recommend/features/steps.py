"""What the ranker reads of each step of a history. None of it says which item the step is on.

A feature returns [columns, requests, steps], with the oldest step first.
"""

import math
from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from nownext_core.data.times import SECOND
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.features.counts import log_ages
from nownext_core.recommend.features.habits import TYPES_APART
from nownext_core.recommend.histories import Steps
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled


def repeats(batch: Batch) -> Floats:
    """Return log(the step's events), log(the steps on its item), whether that is the last item, whether the step is
    the last, and log(the history's events).
    """
    histories = batch.histories
    return _repeats(histories.steps, histories.items, histories.edges)


@compiled
def _repeats(steps: Steps, items: Ints, edges: Ints) -> Floats:
    columns = np.empty((5, len(steps.lengths), STEPS), dtype=np.float32)
    for request, length in enumerate(steps.lengths):
        for step in range(STEPS):
            item = steps.items[request, step]
            first = last = steps.events[request, step]
            while first > edges[request] and items[first - 1] == item:
                first -= 1
            on_its_item = 0
            for other in range(length):
                on_its_item += steps.items[request, other] == item
            columns[0, request, step] = math.log(last + 1 - first)
            columns[1, request, step] = math.log(on_its_item)
            columns[2, request, step] = item == steps.newest_first[request, 0]
            columns[3, request, step] = step >= length - 1
            columns[4, request, step] = math.log(edges[request + 1] - edges[request])
    return columns


def evidence(batch: Batch) -> Floats:
    """Return the item's `live_popularity` in all types, and log(1 + its users that were read)."""
    steps = batch.histories.steps
    ages = log_ages(batch, np.arange(len(batch)).repeat(STEPS), steps.items.ravel())
    return _with_users(ages, batch.links.users, steps.lengths)


@compiled
def _with_users(ages: Floats, users: Floats, lengths: Ints) -> Floats:
    columns = np.empty((len(ages) + 1, len(lengths), STEPS), dtype=np.float32)
    for request, length in enumerate(lengths):
        for step in range(STEPS):
            for column in range(len(ages)):
                columns[column, request, step] = ages[column, request * STEPS + step]
            columns[-1, request, step] = math.log1p(users[request, max(length - 1 - step, 0)])
    return columns


def gaps(batch: Batch) -> Floats:
    """Return log(1 + seconds) until the next step and until the request, and whether each is nothing."""
    histories = batch.histories
    resolution = batch.model.card.resolution
    return _gaps(histories.steps, histories.times, histories.request_times, resolution.step, resolution.origin)


@compiled
def _gaps(steps: Steps, times: Ints, request_times: Ints, tick: int, origin: int) -> Floats:
    columns = np.empty((4, len(request_times), STEPS), dtype=np.float32)
    for request, length in enumerate(steps.lengths):
        request_tick = (request_times[request] - origin) // tick
        of_next = 0
        for step in range(STEPS - 1, -1, -1):
            until_request = max(request_tick - (times[steps.events[request, step]] - origin) // tick, 0)
            until_next = until_request - of_next * (step < length - 1)
            of_next = until_request
            columns[0, request, step] = math.log1p(until_next * (tick / SECOND))
            columns[1, request, step] = math.log1p(until_request * (tick / SECOND))
            columns[2, request, step] = until_next == 0
            columns[3, request, step] = until_request == 0
    return columns


def types(batch: Batch) -> Floats:
    """Return whether the step ended with the type to predict. Then, for each of the commonest types, whether it ended
    with that, and whether that is the type to predict.
    """
    histories = batch.histories
    own = histories.types[histories.steps.events]
    asked = histories.request_types.repeat(STEPS).reshape(own.shape)
    numbers = np.arange(1, min(len(batch.model.card.event_types.known), 2 * TYPES_APART) + 1)[:, None, None]
    columns: Floats = np.concatenate([own[None] == asked, own == numbers, asked == numbers], dtype=np.float32)
    return columns


class StepFeature(NamedTuple):
    compute: Callable[[Batch], Floats]
    needs: Set[Signal] = frozenset()


STEP_FEATURES = {
    "repeats": StepFeature(repeats),
    "evidence": StepFeature(evidence),
    "gaps": StepFeature(gaps, {"time"}),
    "types": StepFeature(types, {"types"}),
}
