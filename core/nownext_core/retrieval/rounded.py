"""Ranking by every item's score in eight bits. All items that could be among the best are then scored exactly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.runtime import open_graph
from nownext_core.model.windows import Windows
from nownext_core.retrieval.cells import Rounding
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.dot_products import DotProducts
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.retriever import Encode
from nownext_core.retrieval.score_table import DenseScores, ScoreTable
from nownext_core.retrieval.top_k import Ranking, top_k_of_rows
from nownext_core.util.arrays import Bytes, Floats
from nownext_core.util.compiled import compiled

_MOST_FOR_AN_ITEM = 127
_MOST_FOR_A_USER = 63  # Without VNNI, a processor adds two products in 16 bits, and a larger number could overflow.
_ZERO_OF_A_USER = 64
_ROOM_FOR_FLOAT32 = 1e-3


class RoundedRetriever(ExactRetriever):
    """Gives the lists of an ExactRetriever, because it knows the most by which rounding can move a score."""

    def __init__(self, encode: Encode, vectors: Floats, threads: int = 1) -> None:
        """`vectors` is [items, width]."""
        from nownext_core.retrieval.graphs import integer_graph  # A small catalogue is spared the import of onnx.

        super().__init__(encode, vectors.T)
        self._vectors = vectors
        self._mean = vectors.mean(axis=0)
        scaled = vectors - self._mean
        self._steps = np.maximum(np.abs(scaled).max(axis=0), np.float32(1e-12)) / np.float32(_MOST_FOR_AN_ITEM)
        scaled /= self._steps
        rounded = np.rint(scaled)
        self._longest = _longest_row(rounded), _longest_row(np.subtract(scaled, rounded, out=scaled))
        self._graph = open_graph(integer_graph(rounded.T.astype(np.int8), _ZERO_OF_A_USER), "cpu", threads)

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        scores, rounding = self._rough_scores(windows)
        return top_k_of_rows(scores, n, constraints, rounding)

    def score_table(self, windows: Windows, constraints: Sequence[Constraints]) -> ScoreTable:
        scores, rounding = self._rough_scores(windows)
        return DenseScores(scores, constraints, rounding)

    def _rough_scores(self, windows: Windows) -> tuple[Floats, Rounding]:
        encoded = self._encode(windows)
        users, units, offsets, errors = round_users(encoded.user_vectors, self._mean, self._steps, *self._longest)
        (sums,) = self._graph.run(["sums"], {"users": users})
        scores = encoded.with_repeats(as_scores(sums, units, offsets), windows)
        return scores, Rounding(errors, DotProducts(self._vectors, windows, encoded).of)


def _longest_row(rows: Floats) -> float:
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max()))


@compiled
def round_users(
    user_vectors: Floats, mean: Floats, steps: Floats, longest_item: float, longest_item_error: float
) -> tuple[Bytes, Floats, Floats, Floats]:
    """Return the users as bytes. Then for each: the unit and the offset of its sums, and the greatest error of a score.

    u · v less round(u) · round(v) is u · (v - round(v)) + (u - round(u)) · round(v). Their lengths bound both terms.
    """
    requests, width = user_vectors.shape
    users = np.empty((requests, width), dtype=np.uint8)
    units = np.empty(requests, dtype=np.float32)
    offsets = np.zeros(requests, dtype=np.float32)
    errors = np.empty(requests, dtype=np.float32)
    for row in range(requests):
        largest = 1e-30
        for column in range(width):
            largest = max(largest, abs(user_vectors[row, column] * steps[column]))
            offsets[row] += user_vectors[row, column] * mean[column]
        units[row] = largest / _MOST_FOR_A_USER
        squares = 0.0
        squares_of_errors = 0.0
        for column in range(width):
            scaled = user_vectors[row, column] * steps[column] / units[row]
            users[row, column] = np.rint(scaled) + _ZERO_OF_A_USER
            squares += scaled**2
            squares_of_errors += (scaled - np.rint(scaled)) ** 2
        in_units = np.sqrt(squares) * longest_item_error + np.sqrt(squares_of_errors) * longest_item
        errors[row] = units[row] * in_units + _ROOM_FOR_FLOAT32
    return users, units, offsets, errors


@compiled
def as_scores(sums: NDArray[np.int32], units: Floats, offsets: Floats) -> Floats:
    """It overwrites the sums."""
    scores = sums.view(np.float32)
    for row, unit in enumerate(units):
        offset = offsets[row]
        own = sums[row]
        for item in range(len(own)):
            own[item] = np.float32(np.float32(own[item]) * unit + offset).view(np.int32)
    return scores
