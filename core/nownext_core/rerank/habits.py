"""Habits: how often, how lately and how regularly a user meets each of their own items."""

import numpy as np

from nownext_core.data.times import DAY, SECOND
from nownext_core.model.card import ModelCard
from nownext_core.rerank.histories import Histories
from nownext_core.util.arrays import Floats, Ints, distinct, starts_run

TYPES_APART = 4  # So many of the commonest types have a count of their own.
_STEP_HALF_LIVES = (2, 8, 32)
_TIME_HALF_LIVES = (7 * DAY, 60 * DAY)


def habit_features(card: ModelCard, histories: Histories, places: Ints, size: int, timed: bool) -> Floats:
    """[features, candidates]. `places` has the candidate of each event. Other candidates get zeros."""
    own, places = distinct(places)
    rows, times, positions = histories.rows, histories.times, np.arange(len(places))
    first, last = np.empty(len(own), dtype=np.int64), np.empty(len(own), dtype=np.int64)
    first[places[::-1]], last[places] = positions[::-1], positions

    def total(weights: Floats | Ints | None = None) -> Floats:
        return np.bincount(places, weights, len(own)).astype(np.float32)

    steps = starts_run(rows, times).cumsum() if card.ties == "basket" else positions
    steps_back = (steps[histories.ends - 1][rows] - steps).astype(np.float32)
    count = total()
    features = [
        np.ones(len(own)),
        np.log(count),
        1 / (1 + histories.back[last]),
        np.log1p(steps_back[last]),
        np.log1p(steps_back[first]),
        *(np.log1p(4 * total(np.exp2(steps_back / -half_life))) for half_life in _STEP_HALF_LIVES),
    ]
    if timed:
        step, origin = card.resolution.step, card.resolution.origin
        asked, times = ((column - origin) // step * step for column in (histories.request_times, times))
        ages = (asked[rows] - times).clip(min=0).astype(np.float32)
        since = np.log1p(ages[last] / SECOND)
        usual_gap = np.log1p((ages[first] - ages[last]) / (SECOND * np.maximum(count - 1, 1)))
        overdue = np.where(usual_gap > 0, (since - usual_gap).clip(-3, 3), 0)
        # The time to the user's next event says how long an item held their attention.
        stay = np.log1p((ages[last] - np.where(histories.back[last] > 0, ages.take(last + 1, mode="clip"), 0)) / SECOND)
        features += [since, usual_gap, overdue, stay]
        features += [np.log1p(4 * total(np.exp2(ages / -half_life))) for half_life in _TIME_HALF_LIVES]
    if known := len(card.event_types.known):
        of_asked_type = histories.types == histories.request_types[rows]
        features += [np.log1p(total(of_asked_type)), of_asked_type[last]]
        features += [np.log1p(total(histories.types == number)) for number in range(1, min(known, TYPES_APART) + 1)]
    table = np.zeros((len(features), size), dtype=np.float32)
    table[:, own] = features
    return table
