"""Ranking by the score of every item."""

from functools import cached_property

import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encode, Encoded, Retriever
from nownext_core.util.arrays import Floats


class ExactRetriever(Retriever):
    """Scores every item by the dot product of its vector and the user's."""

    def __init__(self, encode: Encode, columns: Floats) -> None:
        self._encode, self._columns = encode, columns  # [width, items]

    @property
    def item_vectors(self) -> Floats:
        return self._columns.T

    def scores(self, windows: Windows) -> Floats:
        return self.every_score(windows, self._encode(windows))

    def similarities(self, item: int) -> Floats:
        """The mean vector is taken out first, because all items share it."""
        mean, norms = self._spread
        direction = (self._columns[:, item] - mean) / norms[item]
        cosines: Floats = (direction @ self._columns - direction @ mean) / norms
        return cosines

    def every_score(self, windows: Windows, encoded: Encoded) -> Floats:
        return encoded.with_repeats(encoded.user_vectors @ self._columns, windows)

    @cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        mean = self._columns.mean(axis=1)
        parts = np.array_split(self._columns, self._columns.shape[1] // 2**14 + 1, axis=1)
        return mean, np.concatenate([np.linalg.norm(part - mean[:, None], axis=0) for part in parts]) + 1e-6
