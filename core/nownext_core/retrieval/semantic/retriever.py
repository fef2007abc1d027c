"""Ranking items by their semantic ids."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.retriever import Encode, Encoded, Retriever
from nownext_core.retrieval.semantic.cold_items import PLACES, Relevance, RelevanceScale
from nownext_core.retrieval.semantic.tables import LookUp, Scan, item_vectors, look_up
from nownext_core.retrieval.top_k import Ranking, best_numbers, top_k
from nownext_core.util.arrays import Bytes, Floats, Ints

_LONGEST_SCAN = 512  # Keeping more of the best than this costs more than keeping all.
_LARGEST_BATCH_TO_SCAN = 2


class ColdItems(NamedTuple):
    """The items at the end that were not trained."""

    size: int
    scale: RelevanceScale


class SemanticRetriever(Retriever):
    """Scores every item exactly, as the sum of the logits of its codes.

    With one user vector for all codebooks, that sum is one dot product with the sum of the codes' vectors. This is
    used where it is quicker: for a batch, a narrow filter, or fewer items than the table has entries.
    """

    def __init__(
        self,
        encode: Encode,
        code_vectors: Floats,
        centroids: Floats,
        codes: Bytes,
        cold: ColdItems | None = None,
        per_codebook: bool = False,
    ) -> None:
        """code_vectors [codebooks, codes, width]. With `per_codebook`, a user has a vector for each, end to end."""
        self._encode = encode
        self._columns = np.ascontiguousarray(code_vectors.transpose(2, 0, 1))  # [width, codebooks, codes]
        self._centroids, self._codes, self._cold = centroids, codes, cold
        self._trained = trained = len(codes) - (cold.size if cold else 0)
        self._scan, self._cold_scan = Scan(codes[:trained]), Scan(codes[trained:])
        self._folded = None if per_codebook else item_vectors(code_vectors, codes[:trained]).T.copy()
        self._cold_look_up = LookUp(codes[trained:], centroids.shape[1])
        self.relevance = Relevance(centroids, codes, trained)

    @property
    def item_vectors(self) -> Floats | None:
        return None if self._cold or self._folded is None else self._folded.T

    def tables(self, user_vectors: Floats) -> Floats:
        """Every code's logit, [batch, codebooks, codes]."""
        width, codebooks, codes = self._columns.shape
        if self._folded is not None:
            return (user_vectors @ self._columns.reshape(width, -1)).reshape(-1, codebooks, codes)
        by_codebook = user_vectors.reshape(-1, codebooks, width).swapaxes(0, 1) @ self._columns.swapaxes(0, 1)
        return np.ascontiguousarray(by_codebook.swapaxes(0, 1))

    def scores(self, windows: Windows) -> Floats:
        return self._scores(windows, self._encode(windows))

    def _scores(self, windows: Windows, encoded: Encoded) -> Floats:
        user_vectors = encoded.user_vectors
        scores = np.empty((len(user_vectors), len(self._codes)), dtype=np.float32)
        if self._folded is not None:
            np.matmul(user_vectors, self._folded, out=scores[:, : self._trained])
        for row, table in enumerate(self.tables(user_vectors) if self._cold or self._folded is None else ()):
            of_trained, history = scores[row, : self._trained], windows.items[row, : windows.lengths[row]]
            if self._folded is None:
                of_trained[:] = look_up(table, self._codes[: self._trained])
            if self._cold:
                best = best_numbers(of_trained, max(PLACES) + len(history))
                relevances = self._cold_look_up.sums(self.relevance.table(table, history))
                scores[row, self._trained :] = self._cold.scale.among(best, of_trained[best], history)(relevances)
        return encoded.with_repeats(scores, windows)

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        encoded = self._encode(windows)
        rankings: list[Ranking | None] = [None] * len(n)
        if self._folded is None or (len(n) <= _LARGEST_BATCH_TO_SCAN and self._trained > self._columns[0].size):
            counts = list(map(_scan_length, constraints, n))
            for row, table in enumerate(self.tables(encoded.user_vectors) if any(counts) else ()):
                if counts[row]:
                    events = (row, slice(windows.lengths[row]))
                    repeats = None if encoded.repeat_scores is None else encoded.repeat_scores[events]
                    found, floor = self._scan_best(counts[row], table, windows.items[events], repeats)
                    rankings[row] = _best_above(floor, found, constraints[row], n[row])
        if left := [row for row, ranking in enumerate(rankings) if ranking is None]:
            if len(left) < len(n):
                windows, encoded = windows.of_rows(left), encoded.of_rows(left)
            for row, scores in zip(left, self._scores(windows, encoded), strict=True):
                rankings[row] = top_k(scores, n[row], constraints[row])
        return [ranking or [] for ranking in rankings]

    def similarities(self, item: int) -> Floats:
        """Every item's cosine with one item, by what their codes keep of their texts."""
        table = self.relevance.closeness.table(self._codes[[item]], np.ones(1, dtype=np.float32))
        return look_up(table, self._codes) / self._norms

    @cached_property
    def _norms(self) -> Floats:
        squares: Floats = look_up(np.square(self._centroids).sum(axis=2), self._codes) + np.float32(1e-12)
        return np.sqrt(squares)

    def _scan_best(
        self, count: int, table: Floats, history: Ints, repeats: Floats | None
    ) -> tuple[dict[int, float], float]:
        """The scores of the best items, and a floor that no other item is above."""
        numbers, scores = self._scan.best(table, max(count, max(PLACES) + len(history)) if self._cold else count)
        floor = float(scores[:count][-1])
        found = dict(zip(numbers[:count].tolist(), scores[:count].tolist(), strict=True))
        of_history = None if repeats is None else look_up(table, self._codes[history])
        if self._cold:
            relevance_table = self.relevance.table(table, history)
            placed = self._cold.scale.among(numbers, scores, history)
            rows, relevances = self._cold_scan.best(relevance_table, count)
            scores = placed(relevances)
            floor = max(floor, float(scores[-1])) if count < self._cold.size else floor
            found.update(zip((rows + self._trained).tolist(), scores.tolist(), strict=True))
            if of_history is not None and (new := history >= self._trained).any():
                of_history[new] = placed(look_up(relevance_table, self._codes[history[new]]))
        if of_history is not None and repeats is not None:
            found.update(zip(history.tolist(), (of_history + repeats).tolist(), strict=True))
        return found, floor


def _scan_length(constraints: Constraints, n: int) -> int:
    """How many of the best items are likely to hold n eligible ones, or 0 if too many."""
    open_share = constraints.open_share()
    if constraints.candidates is not None or constraints.bonus is not None or open_share < 0.75:
        return 0  # A category's items score alike, so the best may hold none of them.
    count = n + 4 + len(constraints.excluded) + int(4 * n * (1 / open_share - 1))
    return count if count <= _LONGEST_SCAN else 0


def _best_above(floor: float, found: dict[int, float], constraints: Constraints, n: int) -> Ranking | None:
    """None unless the items that were found are sure to hold the answer."""
    by_score = sorted(sorted(found), key=found.__getitem__, reverse=True)
    best = constraints.among(np.array(by_score))[:n].tolist()
    return [(number, found[number]) for number in best] if len(best) == n and found[best[-1]] > floor else None
