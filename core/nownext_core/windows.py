"""The encoder's input: the newest events of each history, and the time of the request."""

from typing import NamedTuple

import numpy as np

from nownext_core.arrays import Floats, Ints


class Windows(NamedTuple):
    """The field names are the graph's input names. Rows are oldest first, and padded on the right."""

    items: Ints  # [batch, length], item numbers
    times: Ints  # [batch, length], milliseconds
    lengths: Ints  # [batch]
    request_times: Ints  # [batch], milliseconds


def cut_windows(items: Ints, times: Ints, starts: Ints, ends: Ints, request_times: Ints, size: int) -> Windows:
    """Keep the last `size` events of each history items[start:end]. No history may be empty."""
    lengths = np.minimum(ends - starts, size)
    # Padding repeats the last event, so that every value is one that the graph can look up.
    positions = np.minimum((ends - lengths)[:, None] + np.arange(lengths.max()), ends[:, None] - 1)
    return Windows(items[positions], times[positions], lengths, request_times)


def boosted(scores: Floats, windows: Windows, boosts: Floats | None = None) -> Floats:
    """Add the encoder's boosts, where it has them. An item that is in a window twice has one boost, given twice."""
    if boosts is not None:
        scores[np.arange(len(scores))[:, None], windows.items] += boosts
    return scores
