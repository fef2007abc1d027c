"""Ranking on a GPU. Item vectors, filters and scores stay there, and only the best items come back."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from cachetools import LRUCache

from nownext_core.model.runtime import BoundGraph, Device, OnDevice, open_graph
from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints, allowed_cells
from nownext_core.retrieval.graphs import cells_graph, score_graph, top_graph
from nownext_core.retrieval.retriever import Encode, Retriever
from nownext_core.retrieval.score_table import Cells, ScoreTable, cells_in
from nownext_core.retrieval.top_k import Ranking
from nownext_core.util.arrays import Floats, Ints

_OFFSET_BYTES = 2**28
_LOWEST = np.finfo(np.float32).min  # CUDA's TopK can pad with it.


class DeviceRetriever(Retriever):
    """Scores every item by a dot product, in ONNX Runtime. Its graphs also run on the CPU."""

    def __init__(
        self, encode: Encode, vectors: Floats, similarities: Callable[[int], Floats], device: Device, half: bool = False
    ) -> None:
        self._encode, self._similarities, self._size = encode, similarities, len(vectors)
        graphs = score_graph(half), top_graph(), cells_graph()
        self._score, self._top, self._cells = (BoundGraph(open_graph(graph, device, 1)) for graph in graphs)
        self._vectors = self._score.upload(np.ascontiguousarray(vectors, np.float16 if half else np.float32))
        # By the identity of the arrays. An entry holds them, so that no other array can take their identity.
        self._offsets: LRUCache[tuple[int, int], tuple[OnDevice, Constraints]] = LRUCache(
            min(max(_OFFSET_BYTES // (4 * self._size), 1), 1000)
        )
        self._lock = threading.Lock()

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        return self.best_of(self._scored(windows)[0], constraints, n)

    def scores(self, windows: Windows) -> Floats:
        return np.array(self._scored(windows)[0].numpy())

    def score_table(self, windows: Windows, constraints: Sequence[Constraints]) -> ScoreTable:
        return _DeviceScores(self, *self._scored(windows), constraints)

    def similarities(self, item: int) -> Floats:
        return self._similarities(item)

    def best_of(self, scores: OnDevice, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        """Rows that have the same filter and boosts share a run."""
        alike, rankings = defaultdict(list), dict[int, Ranking]()
        for row, own in enumerate(constraints):
            alike[id(own.blocked), id(own.bonus)].append(row)
        for key, rows in alike.items():
            best, items = self._top.run(
                scores=scores,
                rows=np.array(rows),
                offsets=self._offsets_of(key, constraints[rows[0]]),
                k=np.array([min(max(n[row] for row in rows), self._size)]),
                **_limits([constraints[row] for row in rows]),
            )
            for row, found, numbers in zip(rows, best, items, strict=True):
                order = np.lexsort((numbers, -found))[: min(n[row], int((found > _LOWEST).sum()))]
                rankings[row] = list(zip(numbers[order].tolist(), found[order].tolist(), strict=True))
        return [rankings[row] for row in range(len(n))]

    def cells_of(self, scores: OnDevice, rows: Ints, items: Ints) -> Floats:
        found: Floats = self._cells.run(scores=scores, cells=np.stack([rows, items], axis=1))[0]
        return found

    def _scored(self, windows: Windows) -> tuple[OnDevice, Floats]:
        users, repeats = self._encode(windows)
        if repeats is None:
            cells, added = np.zeros((1, 2), np.int64), np.zeros(1, np.float32)
        else:
            real = np.nonzero(np.arange(repeats.shape[1]) < windows.lengths[:, None])
            cells, added = np.stack([real[0], windows.items[real]], axis=1), repeats[real]
        scores, highest = self._score.run("scores", users=users, vectors=self._vectors, cells=cells, repeats=added)
        return scores, highest

    def _offsets_of(self, key: tuple[int, int], own: Constraints) -> OnDevice:
        with self._lock:
            if key not in self._offsets:
                shared = Constraints(own.blocked, bonus=own.bonus)
                offsets = np.zeros(self._size, np.float32) if own.bonus is None else own.bonus.astype(np.float32)
                shared.mask(offsets)
                self._offsets[key] = self._top.upload(offsets), shared
            return self._offsets[key][0]


def _limits(constraints: Sequence[Constraints]) -> dict[str, Floats | Ints]:
    """A row with candidates is closed but for those. Any other is open but for its excluded items."""
    of_rows = np.array([[0 if own.candidates is None else -np.inf] for own in constraints], np.float32)
    named = [own.excluded if own.candidates is None else {*own.candidates} - {*own.excluded} for own in constraints]
    rows = np.repeat(np.arange(len(named)), list(map(len, named)))
    if not len(rows):  # A cell that changes nothing, so that no kernel gets an empty tensor.
        return {"of_rows": of_rows, "cells": np.zeros((1, 2), np.int64), "of_cells": of_rows[0]}
    cells = np.stack([rows, np.fromiter(chain(*named), np.int64)], axis=1)
    return {"of_rows": of_rows, "cells": cells, "of_cells": np.where(of_rows[rows, 0], 0, -np.inf).astype(np.float32)}


class _DeviceScores(ScoreTable):
    def __init__(
        self, retriever: DeviceRetriever, scores: OnDevice, highest: Floats, constraints: Sequence[Constraints]
    ) -> None:
        self._retriever, self._scores, self.highest, self.constraints = retriever, scores, highest, constraints

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        constraints = [
            own if skipped is None else own.without(skipped[1][skipped[0] == row].tolist())
            for row, own in enumerate(self.constraints)
        ]
        return cells_in(self._retriever.best_of(self._scores, constraints, n))

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores = self._retriever.cells_of(self._scores, rows, items) if len(rows) else np.empty(0, np.float32)
        scores[~allowed_cells(self.constraints, rows, items)] = -np.inf
        return scores
