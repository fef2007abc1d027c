"""Scoring cold items: those that were added after training.

The network's score is partly its memory of particular items, so alone it would almost never list a new one. A
cold item is judged mostly by its closeness to the user's latest items instead:

    relevance = closeness + 0.05 · the network's score, in standard deviations over the trained items

The export measures how rare each relevance is. With a new-item boost of 1, a relevance that three items reach for a
mean request gets the score of this request's third best trained item, and so on. A bundle's calibration points depend
on the constants here.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nownext_core.retrieval.semantic.tables import Closeness, LookUp
from nownext_core.util.arrays import Bytes, Floats, Ints

PLACES = (50, 10, 3, 1)
_RECENT_WEIGHTS = 0.7 ** np.arange(12, dtype=np.float32)[::-1]
_NETWORK_WEIGHT = 0.05
_PANEL = 128  # Trained items, which stand for all of them.
_BEYOND_ANY_RELEVANCE = 4.0


class Relevance:
    """Works out how well cold items suit a user."""

    def __init__(self, centroids: Floats, codes: Bytes, trained: int) -> None:
        self.closeness = Closeness(centroids)
        self._codes = codes
        panel = np.linspace(0, trained - 1, min(_PANEL, trained)).astype(np.int64)
        self._panel = LookUp(codes[panel], centroids.shape[1])

    def table(self, logits: Floats, history: Ints) -> Floats:
        """Turn the network's table of logits into one whose sums are relevances."""
        panel = self._panel.sums(logits)
        mean = float(panel.sum()) / len(panel)
        panel -= mean
        weight = _NETWORK_WEIGHT / (float(panel @ panel / len(panel)) ** 0.5 + 1e-6)
        recent = history[-len(_RECENT_WEIGHTS) :]
        relevances = self.closeness.table(self._codes[recent], _RECENT_WEIGHTS[-len(recent) :])
        relevances += logits * weight
        relevances[0] -= mean * weight  # Every item has one code there.
        return relevances


class RelevanceScale:
    """Puts cold items' relevances on the scale of the trained items' scores."""

    def __init__(self, points: Sequence[tuple[float, float]], boost: float) -> None:
        """Take calibration points, with rising counts: (count, the relevance that so many reach in a mean request)."""
        counts, relevances = zip(*points, strict=True)
        at_places = np.interp(np.log(np.multiply(PLACES, boost)), np.log(counts), relevances)
        at_places += 1e-5 * np.arange(len(PLACES))  # In a tiny catalogue they can be equal.
        self._relevances = np.array(
            [at_places[0] - _BEYOND_ANY_RELEVANCE, *at_places, at_places[-1] + _BEYOND_ANY_RELEVANCE]
        )
        self._reach = _BEYOND_ANY_RELEVANCE / max(at_places[-1] - at_places[0], 0.05)

    def among(self, numbers: Ints, scores: Floats, history: Ints) -> Callable[[Floats], Floats]:
        """Return a function from relevances to scores, set by the best trained items that are not in the history.

        Filters are ignored.
        """
        own = set(history.tolist())
        others = [score for number, score in zip(numbers.tolist(), scores.tolist(), strict=True) if number not in own]
        others = others or scores.tolist()
        at_places = [others[min(place, len(others)) - 1] for place in PLACES]
        beyond = self._reach * (at_places[-1] - at_places[0] + 1e-3)  # The line goes on at its mean slope.
        line = [at_places[0] - beyond, *at_places, at_places[-1] + beyond]
        return lambda relevances: np.interp(relevances, self._relevances, line).astype(np.float32)
