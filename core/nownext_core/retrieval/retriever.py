"""The one interface that every way of scoring items has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.score_table import DenseScores, ScoreTable
from nownext_core.retrieval.top_k import Ranking, top_k_of_rows
from nownext_core.util.arrays import Floats


class Retriever(ABC):
    """Finds the best items for histories. Every kind passes tests/core/test_retriever_contract.py."""

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        """Return each window's n best eligible items, or all of them if fewer are eligible.

        Scores include the bonus. Of equal ones, the lower item number comes first. A list does not depend on the
        rest of the batch.
        """
        return top_k_of_rows(self.scores(windows), n, constraints)

    @abstractmethod
    def scores(self, windows: Windows) -> Floats:
        """Return every item's exact score, [batch, items]."""

    def score_table(self, windows: Windows, constraints: Sequence[Constraints]) -> ScoreTable:
        """Return the scores in the form in which a second stage asks for them."""
        return DenseScores(self.scores(windows), constraints)

    @property
    def item_vectors(self) -> Floats | None:
        """[items, width], if every score is one dot product."""
        return None

    @abstractmethod
    def similarities(self, item: int) -> Floats:
        """Return every item's cosine with one item."""


class Encoded(NamedTuple):
    """What the network makes of some windows."""

    user_vectors: Floats  # [batch, width]
    repeat_scores: Floats | None = None  # [batch, length]. Each is added to the score of that event's item.

    def of_rows(self, rows: list[int]) -> "Encoded":
        return Encoded(self.user_vectors[rows], None if self.repeat_scores is None else self.repeat_scores[rows])

    def with_repeats(self, scores: Floats, windows: Windows) -> Floats:
        """Add the repeat scores in place. An item that is in a window twice gets its score once."""
        if self.repeat_scores is not None:
            rows, places = np.nonzero(np.arange(self.repeat_scores.shape[1]) < windows.lengths[:, None])
            scores[rows, windows.items[rows, places]] += self.repeat_scores[rows, places]
        return scores


Encode = Callable[[Windows], Encoded]
