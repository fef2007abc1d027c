"""Scoring items that were added after training.

The network's score is partly its memory of particular items, so alone it would almost never list a new one. A
newcomer is judged mostly by its closeness to the user's latest items instead:

    merit = closeness + 0.05 · the network's score, in standard deviations over the trained items

One whose merit just reaches the bundle's bar ties with the tenth best trained item. The export measures which bar
gives which exposure. A bundle's bars depend on the constants here.
"""

import numpy as np

from nownext_core.arrays import Bytes, Floats, Ints
from nownext_core.semantic.tables import Closeness, look_up

PLACES = 10
_RECENT_WEIGHTS = 0.7 ** np.arange(12, dtype=np.float32)[::-1]
_NETWORK_WEIGHT = 0.05
_DEVIATIONS_A_MERIT = 7
_PANEL = 128  # Trained items, which stand for all of them.


class Merits:
    def __init__(self, closeness: Closeness, codes: Bytes, trained: int) -> None:
        self._closeness, self._codes = closeness, codes
        self._panel = codes[np.linspace(0, trained - 1, min(_PANEL, trained)).astype(np.int64)]

    def table(self, scores: Floats, history: Ints) -> tuple[Floats, float]:
        """From the network's table: the table of merits, and what a merit of 1 is worth as a score."""
        panel = look_up(scores, self._panel)
        mean = float(panel.sum()) / len(panel)
        panel -= mean
        deviation = float(panel @ panel / len(panel)) ** 0.5 + 1e-6
        recent = history[-len(_RECENT_WEIGHTS) :]
        merits = self._closeness.table(self._codes[recent], _RECENT_WEIGHTS[-len(recent) :])
        merits += scores * (_NETWORK_WEIGHT / deviation)
        merits[0] -= mean * _NETWORK_WEIGHT / deviation  # Every item has one code there.
        return merits, _DEVIATIONS_A_MERIT * deviation


def last_place(numbers: Ints, scores: Floats, history: Ints) -> float:
    """The score of the tenth of the best trained items. It passes over the history, and ignores a request's filters."""
    own = set(history.tolist())
    others = [place for place, number in enumerate(numbers[: PLACES + len(own)].tolist()) if number not in own]
    return float(scores[others[:PLACES][-1] if others else -1])
