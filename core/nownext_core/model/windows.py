"""The encoder's input: the newest events of each history, and what is known of the event to predict."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nownext_core.model.schema import ITEMS, LENGTHS, REQUEST, TIMES, Columns
from nownext_core.util.arrays import Ints


class Windows(NamedTuple):
    """A batch of histories, in the columns of an InputSchema. Rows are oldest first, and padded on the right."""

    events: Columns  # Each is [batch, length].
    lengths: Ints  # [batch]
    requests: Columns  # Each is [batch].

    @classmethod
    def from_inputs(cls, inputs: Mapping[str, Ints]) -> "Windows":
        requests = {name: column for name, column in inputs.items() if name.startswith(REQUEST)}
        events = {name: column for name, column in inputs.items() if name != LENGTHS and name not in requests}
        return cls(events, inputs[LENGTHS], requests)

    def inputs(self) -> Columns:
        """Every column, under its name in the graph."""
        return {**self.events, LENGTHS: self.lengths, **self.requests}

    @property
    def items(self) -> Ints:
        return self.events[ITEMS]

    def of_rows(self, rows: Ints | list[int] | slice, longest: int | None = None) -> "Windows":
        """Those rows, with no more padding than they need. With `longest`, each keeps its first events only."""
        lengths = self.lengths[rows] if longest is None else self.lengths[rows].clip(max=longest)
        length = lengths.max()
        return Windows(
            {name: column[rows, :length] for name, column in self.events.items()},
            lengths,
            {name: column[rows] for name, column in self.requests.items()},
        )


def cut_windows(events: Columns, starts: Ints, ends: Ints, requests: Columns, size: int, step: int = 1) -> Windows:
    """Keep the last `size` events of each history events[start:end]. No history may be empty.

    A full window starts at whichever of its first `step` events has the lowest hash. That start then holds for
    about step / 2 new events, so their keys and values can be cached, and it needs no count of the events before.
    """
    lengths = np.minimum(ends - starts, size)
    if step > 1:
        full = lengths == size
        firsts = (ends[full] - size)[:, None] + np.arange(step)
        lengths[full] -= _hash(events[ITEMS][firsts], events[TIMES][firsts]).argmin(axis=1)
    if len(lengths) == 1:  # It needs no padding.
        newest = slice(ends[0] - lengths[0], ends[0])
        return Windows({name: column[None, newest].copy() for name, column in events.items()}, lengths, requests)
    # Padding repeats the last event, so that every value is one that the graph can look up.
    positions = np.minimum((ends - lengths)[:, None] + np.arange(lengths.max()), ends[:, None] - 1)
    return Windows({name: column[positions] for name, column in events.items()}, lengths, requests)


def _hash(items: Ints, times: Ints) -> Ints:
    """A bundle's test figures depend on this function's every bit."""
    mixed = (times * 0x1E3779B97F4A7C15 + items) * 0x3F58476D1CE4E5B9
    hashes: Ints = (mixed ^ (mixed >> 32)) * 0x14D049BB133111EB
    return hashes
