"""The exact scores of a few items for each request."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, compiled_for_sums, scratch


class DotProducts(NamedTuple):
    """Scores any items for a batch. A score does not depend on the rest of the batch, to the last bit."""

    vectors: Floats  # [items, width]
    windows: Windows
    encoded: Encoded

    def of(self, rows: Ints, items: Ints) -> Floats:
        """The rows must rise."""
        user_vectors, repeat_scores = self.encoded
        scores = _dot_products(user_vectors, self.vectors, rows, items)
        if repeat_scores is not None:
            own = np.ascontiguousarray(self.windows.items)
            _add_repeats(scores, rows, items, own, self.windows.lengths, repeat_scores, scratch(len(self.vectors)))
        return scores


@compiled_for_sums
def _dot_products(user_vectors: Floats, vectors: Floats, rows: Ints, items: Ints) -> Floats:
    scores = np.empty(len(items), dtype=np.float32)
    for cell, item in enumerate(items):
        row = rows[cell]
        total = np.float32(0)
        for column in range(vectors.shape[1]):
            total += user_vectors[row, column] * vectors[item, column]
        scores[cell] = total
    return scores


@compiled
def _add_repeats(
    scores: Floats, rows: Ints, items: Ints, own: Ints, lengths: Ints, repeat_scores: Floats, places: NDArray[np.int32]
) -> None:
    cell = 0
    for row, length in enumerate(lengths):
        for place in range(length):
            places[own[row, place]] = place + 1
        while cell < len(rows) and rows[cell] == row:
            if places[items[cell]]:
                scores[cell] += repeat_scores[row, places[items[cell]] - 1]
            cell += 1
        for place in range(length):
            places[own[row, place]] = 0
