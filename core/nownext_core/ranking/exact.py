"""From the encoder's outputs to scores and lists, over every item."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from nownext_core.model.windows import Windows, boosted
from nownext_core.ranking.top_k import Eligibility, Ranking, top_k
from nownext_core.util.arrays import Floats


class Ask(NamedTuple):
    k: int
    eligibility: Eligibility


class Scoring(Protocol):
    def score(self, windows: Windows, user_vectors: Floats, boosts: Floats | None = None) -> Floats: ...

    def rank(
        self, asks: Sequence[Ask], windows: Windows, user_vectors: Floats, boosts: Floats | None = None
    ) -> list[Ranking]: ...

    def similarities(self, item: int) -> Floats: ...


class Scorer:
    def __init__(self, columns: Floats) -> None:
        self._columns = columns  # [width, items]

    def score(self, windows: Windows, user_vectors: Floats, boosts: Floats | None = None) -> Floats:
        """[batch, items]"""
        return boosted(user_vectors @ self._columns, windows, boosts)

    def rank(
        self, asks: Sequence[Ask], windows: Windows, user_vectors: Floats, boosts: Floats | None = None
    ) -> list[Ranking]:
        rows = self.score(windows, user_vectors, boosts)
        return [top_k(scores, *ask) for scores, ask in zip(rows, asks, strict=True)]

    def similarities(self, item: int) -> Floats:
        """Every item's cosine with one item, about the mean vector, which all of them share."""
        mean, norms = self._spread
        direction = (self._columns[:, item] - mean) / norms[item]
        cosines: Floats = (direction @ self._columns - direction @ mean) / norms
        return cosines

    @cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        mean = self._columns.mean(axis=1)
        parts = np.array_split(self._columns, self._columns.shape[1] // 2**14 + 1, axis=1)
        return mean, np.concatenate([np.linalg.norm(part - mean[:, None], axis=0) for part in parts]) + 1e-6
