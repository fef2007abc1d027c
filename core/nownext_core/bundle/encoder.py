"""Running a bundle's graph on windows, with as little work as gives the same answer."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nownext_core.bundle.runtime import Graph
from nownext_core.model.windows import Windows
from nownext_core.util.arrays import Bytes, Floats, Ints

PAST, ADDED = "past", "added"  # A caching graph's last input and output: [slots, batch, groups, events, head width]
CODES = "codes"  # With semantic ids: [batch, length, codebooks]. So a new item needs no new graph.
_EVENTS_THAT_COST_A_RUN = 80
_EVENTS_IN_A_KEY = 4


def open_encoder(graph: Graph, cache_bytes: int, codes: Bytes | None = None) -> "Encoder":
    return CachingEncoder(graph, cache_bytes, codes) if graph.get_inputs()[-1].name == PAST else Encoder(graph, codes)


class Encoder:
    def __init__(self, graph: Graph, codes: Bytes | None = None) -> None:
        self._graph, self._codes = graph, codes
        self._outputs = [output.name for output in graph.get_outputs()]

    def encode(self, windows: Windows) -> list[Floats]:
        """The user vectors [batch, width], then any boosts [batch, length]."""
        if len(windows.lengths) == 1:
            return self._run(windows)
        groups = list(self._groups(windows.lengths))
        parts = [self._run(windows.of_rows(rows)) for rows in groups]
        vectors = np.empty((len(windows.lengths), parts[0][0].shape[1]), dtype=np.float32)
        for rows, part in zip(groups, parts, strict=True):
            vectors[rows] = part[0]
        if len(parts[0]) == 1:
            return [vectors]
        boosts = np.zeros(windows.items.shape, dtype=np.float32)
        for rows, (_, part_boosts) in zip(groups, parts, strict=True):
            boosts[rows, : part_boosts.shape[1]] = part_boosts
        return [vectors, boosts]

    def _groups(self, lengths: Ints) -> Iterator[Ints]:
        order = np.argsort(-lengths, kind="stable")
        return (order[start:end] for start, end in _spans(lengths[order].tolist(), 0, len(order)))

    def _run(self, windows: Windows) -> list[Floats]:
        outputs: list[Floats] = self._graph.run(self._outputs, self._inputs(windows))
        return outputs

    def _inputs(self, windows: Windows) -> dict[str, Any]:
        inputs = windows._asdict()
        if self._codes is not None:
            inputs[CODES] = self._codes.take(windows.items, axis=0)
        return inputs


def _spans(lengths: list[int], start: int, end: int) -> list[tuple[int, int]]:
    """Split falling lengths wherever the padding that it saves costs more than another run."""
    saved, cut = max(((lengths[start] - lengths[at]) * (end - at), at) for at in range(start, end))
    return (
        _spans(lengths, start, cut) + _spans(lengths, cut, end) if saved > _EVENTS_THAT_COST_A_RUN else [(start, end)]
    )


class _Remembered(NamedTuple):
    events: Ints  # [length, (item, time)]
    past: Floats  # Of all but the last event, whose state depends on the request time.


class CachingEncoder(Encoder):
    """Keeps recent windows' keys and values. One thread at a time may use it.

    Entries are found and checked by their events, not by user, so none can be stale.
    """

    def __init__(self, graph: Graph, cache_bytes: int, codes: Bytes | None = None) -> None:
        super().__init__(graph, codes)
        slots, _, groups, _, head_width = graph.get_inputs()[-1].shape
        self._no_past = np.empty((slots, 1, groups, 0, head_width), dtype=np.float32)
        self._entries: OrderedDict[bytes, _Remembered] = OrderedDict()
        self._limit, self.held_bytes = cache_bytes, 0

    def _groups(self, lengths: Ints) -> Iterator[Ints]:
        return iter(np.arange(len(lengths))[:, None])  # Each row has a past of its own length.

    def _run(self, windows: Windows) -> list[Floats]:
        events = np.stack([windows.items[0], windows.times[0]], axis=1)[: windows.lengths[0]]
        key = events[:_EVENTS_IN_A_KEY].tobytes()
        past = self._take(key, events)
        outputs: list[Floats] = self._graph.run(self._outputs, {**self._inputs(windows), PAST: past})
        added = outputs.pop()
        if settled := len(events) - 1 - past.shape[3]:
            past = np.concatenate([past, added[:, :, :, :settled]], axis=3)
        if len(events) >= _EVENTS_IN_A_KEY:
            self._keep(key, _Remembered(events, past))
        return outputs

    def _take(self, key: bytes, events: Ints) -> Floats:
        """A position's state also depends on the time of the event after it, so the last shared one is left out."""
        entry = self._entries.pop(key, None)
        if entry is None:
            return self._no_past
        self.held_bytes -= entry.past.nbytes
        length = min(len(events), len(entry.events))
        shared = int((events[:length] == entry.events[:length]).all(axis=1).cumprod().sum())
        return np.ascontiguousarray(entry.past[:, :, :, : shared - 1])

    def _keep(self, key: bytes, entry: _Remembered) -> None:
        self._entries[key] = entry
        self.held_bytes += entry.past.nbytes
        while self.held_bytes > self._limit:
            self.held_bytes -= self._entries.popitem(last=False)[1].past.nbytes
