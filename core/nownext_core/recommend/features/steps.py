"""What the ranker reads of each step of a history. None of it says which item the step is on.

A feature returns columns that broadcast to [requests, steps], with the oldest step first.
"""

from collections.abc import Callable, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.times import SECOND
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.features.counts import log_ages
from nownext_core.recommend.features.habits import TYPES_APART
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Ints

Columns = list[NDArray[Any]]


def repeats(batch: Batch) -> Columns:
    """Return log(the step's events), log(the steps on its item), whether that is the last item, whether the step is
    the last, and log(the history's events).
    """
    histories = batch.histories
    events, items, _ = histories.steps
    ends = histories.step_ends
    before = np.append(-1, ends)[ends.searchsorted(events)]
    on_its_item = (items[:, :, None] == histories.newest_items[:, None]).sum(axis=2)
    is_last = events == events[:, -1:]
    return [
        np.log(events - before),
        np.log(on_its_item),
        items == items[:, -1:],
        is_last,
        np.log(histories.lengths)[:, None],
    ]


def evidence(batch: Batch) -> Columns:
    """Return the item's `live_popularity` in all types, and log(1 + its users that were read)."""
    steps = batch.histories.steps
    rows = np.arange(len(batch))
    ages = log_ages(batch, rows.repeat(STEPS), steps.items.ravel()).reshape(-1, len(batch), STEPS)
    return [*ages, np.log1p(batch.links.users[rows[:, None], _later_steps(batch)])]


def gaps(batch: Batch) -> Columns:
    """Return log(1 + seconds) until the next step and until the request, and whether each is nothing."""
    histories = batch.histories
    resolution = batch.model.card.resolution
    times = resolution.steps(histories.times[histories.steps.events])
    until_request = np.maximum(resolution.steps(histories.request_times)[:, None] - times, 0)
    until_next = until_request.copy()
    until_next[:, :-1] -= until_request[:, 1:] * (_later_steps(batch)[:, :-1] > 0)
    seconds = resolution.step / SECOND
    return [np.log1p(until_next * seconds), np.log1p(until_request * seconds), until_next == 0, until_request == 0]


def types(batch: Batch) -> Columns:
    """Return whether the step ended with the type to predict. Then, for each of the commonest types, whether it ended
    with that, and whether that is the type to predict.
    """
    histories = batch.histories
    own = histories.types[histories.steps.events]
    asked = histories.request_types[:, None]
    numbers = range(1, min(len(batch.model.card.event_types.known), 2 * TYPES_APART) + 1)
    return [own == asked, *(own == number for number in numbers), *(asked == number for number in numbers)]


def _later_steps(batch: Batch) -> Ints:
    later: Ints = np.maximum(batch.histories.steps.lengths[:, None] - 1 - np.arange(STEPS), 0)
    return later


class StepFeature(NamedTuple):
    compute: Callable[[Batch], Columns]
    needs: Set[Signal] = frozenset()


STEP_FEATURES = {
    "repeats": StepFeature(repeats),
    "evidence": StepFeature(evidence),
    "gaps": StepFeature(gaps, {"time"}),
    "types": StepFeature(types, {"types"}),
}
