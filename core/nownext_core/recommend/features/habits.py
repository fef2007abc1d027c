"""Habits: how often, how lately and how regularly a user interacts with each of their own items.

A candidate that is not in the history gets zeros.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.times import DAY, SECOND
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.histories import OwnItems
from nownext_core.util.arrays import Bools, Floats, starts_run

TYPES_APART = 4  # So many of the commonest types have a column of their own.
_STEP_HALF_LIVES = (2, 8, 32)
_TIME_HALF_LIVES = (7 * DAY, 60 * DAY)
_MOST_OVERDUE = 3


def habit_counts(batch: Batch, candidates: Candidates) -> Floats:
    """Return how often and how many steps ago the user had the item. A step is an event, or a basket."""
    histories = batch.histories
    own = histories.own_items
    if batch.model.card.ties == "basket":
        steps = starts_run(histories.rows, histories.times).cumsum()
    else:
        steps = np.arange(len(histories.items))
    later_steps = (steps[histories.last_events][histories.rows] - steps).astype(np.float32)
    columns = [
        np.ones(len(own.keys)),
        np.log(_total(own)),
        1 / (1 + histories.later_events[own.last_events]),
        np.log1p(later_steps[own.last_events]),
        np.log1p(later_steps[own.first_events]),
        *(_decayed_count(own, later_steps, half_life) for half_life in _STEP_HALF_LIVES),
    ]
    return _for_candidates(columns, candidates)


def habit_times(batch: Batch, candidates: Candidates) -> Floats:
    """Return how long ago and how regularly the user had the item. Each duration is log(1 + seconds)."""
    histories = batch.histories
    own = histories.own_items
    resolution = batch.model.card.resolution
    request_steps = resolution.steps(histories.request_times)
    event_steps = resolution.steps(histories.times)
    ages = ((request_steps[histories.rows] - event_steps) * resolution.step).clip(min=0).astype(np.float32)
    last_ages = ages[own.last_events]

    since_last = np.log1p(last_ages / SECOND)
    gaps = np.maximum(_total(own) - 1, 1)
    usual_gap = np.log1p((ages[own.first_events] - last_ages) / (SECOND * gaps))
    overdue = np.where(usual_gap > 0, (since_last - usual_gap).clip(-_MOST_OVERDUE, _MOST_OVERDUE), 0)
    # The time to the user's next event says how long an item held their attention.
    has_next = histories.later_events[own.last_events] > 0
    next_ages = np.where(has_next, ages.take(own.last_events + 1, mode="clip"), 0)
    dwell = np.log1p((last_ages - next_ages) / SECOND)
    decayed = [_decayed_count(own, ages, half_life) for half_life in _TIME_HALF_LIVES]
    return _for_candidates([since_last, usual_gap, overdue, dwell, *decayed], candidates)


def habit_types(batch: Batch, candidates: Candidates) -> Floats:
    """Return the user's events on the item by type.

    The columns are log(1 + events of the type to predict), whether the last event was of that type, and
    log(1 + events) of each of the commonest types.
    """
    histories = batch.histories
    own = histories.own_items
    is_asked_type = histories.types == histories.request_types[histories.rows]
    columns = [np.log1p(_total(own, is_asked_type)), is_asked_type[own.last_events]]
    for number in range(1, min(len(batch.model.card.event_types.known), TYPES_APART) + 1):
        columns.append(np.log1p(_total(own, histories.types == number)))
    return _for_candidates(columns, candidates)


def _total(own: OwnItems, weights: Floats | Bools | None = None) -> Floats:
    return np.bincount(own.of_events, weights, len(own.keys)).astype(np.float32)


def _decayed_count(own: OwnItems, ages: Floats, half_life: int) -> Floats:
    """Return log(1 + 4 × count), where an event's weight halves with each half-life of its age."""
    return np.log1p(4 * _total(own, np.exp2(ages / -half_life)))


def _for_candidates(columns: Sequence[NDArray[Any]], candidates: Candidates) -> Floats:
    features = np.zeros((len(columns), len(candidates.items)), dtype=np.float32)
    features[:, candidates.own_places] = columns
    return features
