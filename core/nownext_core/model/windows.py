"""The encoder's input: the newest events of each history, and the time of the request."""

from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Floats, Ints


class Windows(NamedTuple):
    """The field names are the graph's input names. Rows are oldest first, and padded on the right."""

    items: Ints  # [batch, length], item numbers
    times: Ints  # [batch, length], milliseconds
    lengths: Ints  # [batch]
    request_times: Ints  # [batch], milliseconds

    def of_rows(self, rows: Ints) -> "Windows":
        """With no more padding than those rows need."""
        lengths = self.lengths[rows]
        length = lengths.max()
        return Windows(self.items[rows, :length], self.times[rows, :length], lengths, self.request_times[rows])


def cut_windows(
    items: Ints, times: Ints, starts: Ints, ends: Ints, request_times: Ints, size: int, step: int = 1
) -> Windows:
    """Keep the last `size` events of each history items[start:end]. No history may be empty.

    A full window starts at whichever of its first `step` events has the lowest hash. That start then holds for
    about step / 2 new events, so their keys and values can be cached, and it needs no count of the events before.
    """
    lengths = np.minimum(ends - starts, size)
    if step > 1:
        full = lengths == size
        firsts = (ends[full] - size)[:, None] + np.arange(step)
        lengths[full] -= _hash(items[firsts], times[firsts]).argmin(axis=1)
    # Padding repeats the last event, so that every value is one that the graph can look up.
    positions = np.minimum((ends - lengths)[:, None] + np.arange(lengths.max()), ends[:, None] - 1)
    return Windows(items[positions], times[positions], lengths, request_times)


def _hash(items: Ints, times: Ints) -> Ints:
    """A bundle's test figures depend on this function's every bit."""
    mixed = (times * 0x1E3779B97F4A7C15 + items) * 0x3F58476D1CE4E5B9
    hashes: Ints = (mixed ^ (mixed >> 32)) * 0x14D049BB133111EB
    return hashes


def boosted(scores: Floats, windows: Windows, boosts: Floats | None = None) -> Floats:
    """Add the encoder's boosts, where it has them. An item that is in a window twice has one boost, given twice."""
    if boosts is not None:
        rows, places = np.nonzero(np.arange(boosts.shape[1]) < windows.lengths[:, None])
        scores[rows, windows.items[rows, places]] += boosts[rows, places]
    return scores
