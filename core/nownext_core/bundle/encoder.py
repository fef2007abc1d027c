"""Running a bundle's graph on windows, with as little work as gives the same answer."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from nownext_core.model.runtime import Graph
from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.util.arrays import Floats, Ints

PAST, ADDED = "past", "added"  # A caching graph's last input and output: [slots, batch, groups, events, head width]
ItemColumns = Mapping[str, NDArray[Any]]  # Each has a row for every item.
_EVENTS_THAT_COST_A_RUN = 55
_EVENTS_IN_A_KEY = 4


def open_encoder(graph: Graph, item_columns: ItemColumns, cache_bytes: int) -> "Encoder":
    caches = graph.get_inputs()[-1].name == PAST
    return CachingEncoder(graph, item_columns, cache_bytes) if caches else Encoder(graph, item_columns)


class Encoder:
    """Turns windows into user vectors. Windows of like length run together, so that little is padding."""

    def __init__(self, graph: Graph, item_columns: ItemColumns) -> None:
        self._graph, self._item_columns = graph, item_columns
        self._outputs = [output.name for output in graph.get_outputs()]

    def encode(self, windows: Windows) -> Encoded:
        if len(windows.lengths) == 1:
            return self._run(windows)
        groups = list(self._groups(windows.lengths))
        parts = [self._run(windows.of_rows(rows)) for rows in groups]
        vectors = np.empty((len(windows.lengths), parts[0].user_vectors.shape[1]), dtype=np.float32)
        repeats = None if parts[0].repeat_scores is None else np.zeros(windows.items.shape, dtype=np.float32)
        for rows, part in zip(groups, parts, strict=True):
            vectors[rows] = part.user_vectors
            if repeats is not None and part.repeat_scores is not None:
                repeats[rows, : part.repeat_scores.shape[1]] = part.repeat_scores
        return Encoded(vectors, repeats)

    def _groups(self, lengths: Ints) -> Iterator[Ints]:
        order = np.argsort(-lengths, kind="stable")
        return (order[start:end] for start, end in _spans(lengths[order].tolist(), 0, len(order)))

    def _run(self, windows: Windows) -> Encoded:
        return Encoded(*self._graph.run(self._outputs, self._inputs(windows)))

    def _inputs(self, windows: Windows) -> dict[str, Any]:
        inputs = windows.inputs()
        for name, rows in self._item_columns.items():
            inputs[name] = rows.take(windows.items, axis=0)
        return inputs


def _spans(lengths: list[int], start: int, end: int) -> list[tuple[int, int]]:
    """Split falling lengths wherever the padding that it saves costs more than another run."""
    saved, cut = max(((lengths[start] - lengths[at]) * (end - at), at) for at in range(start, end))
    return (
        _spans(lengths, start, cut) + _spans(lengths, cut, end) if saved > _EVENTS_THAT_COST_A_RUN else [(start, end)]
    )


class _Cached(NamedTuple):
    events: Ints  # [length, event columns]
    past: Floats  # Of all but the last event, whose state depends on the request.


class CachingEncoder(Encoder):
    """An Encoder that keeps the keys and values of recent windows. Several threads may use it at once.

    Entries are found and checked by their events, not by user, so none can be stale.
    """

    def __init__(self, graph: Graph, item_columns: ItemColumns, cache_bytes: int) -> None:
        super().__init__(graph, item_columns)
        slots, _, groups, _, head_width = graph.get_inputs()[-1].shape
        self._no_past = np.empty((slots, 1, groups, 0, head_width), dtype=np.float32)
        self.cache: LRUCache[bytes, _Cached] = LRUCache(cache_bytes, getsizeof=lambda entry: entry.past.nbytes)
        self._lock = threading.Lock()

    def _groups(self, lengths: Ints) -> Iterator[Ints]:
        return iter(np.arange(len(lengths))[:, None])  # Each row has a past of its own length.

    def _run(self, windows: Windows) -> Encoded:
        events = np.stack([column[0] for column in windows.events.values()], axis=1)[: windows.lengths[0]]
        key = events[:_EVENTS_IN_A_KEY].tobytes()
        past = self._take(key, events)
        *outputs, added = self._graph.run(self._outputs, {**self._inputs(windows), PAST: past})
        if settled := len(events) - 1 - past.shape[3]:
            past = np.concatenate([past, added[:, :, :, :settled]], axis=3)
        if len(events) >= _EVENTS_IN_A_KEY and past.nbytes <= self.cache.maxsize:
            with self._lock:
                self.cache[key] = _Cached(events, past)
        return Encoded(*outputs)

    def _take(self, key: bytes, events: Ints) -> Floats:
        """A position's state also depends on the event after it, so the last shared one is left out."""
        with self._lock:
            entry = self.cache.pop(key, None)
        if entry is None:
            return self._no_past
        length = min(len(events), len(entry.events))
        shared = int((events[:length] == entry.events[:length]).all(axis=1).cumprod().sum())
        return np.ascontiguousarray(entry.past[:, :, :, : shared - 1])
