"""Scoring a large catalogue: FAISS scans four-bit codes for a shortlist, and only that is scored exactly."""

import math
from collections.abc import Sequence
from functools import cache, partial

import faiss
import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.index import Codes, Groups, Index
from nownext_core.retrieval.retriever import Encode, Encoded
from nownext_core.retrieval.score_table import Cells, ScoreTable, cells_in
from nownext_core.retrieval.top_k import Ranking, top_k
from nownext_core.util.arrays import Bools, Floats, Ints

_LONGEST = 2**15  # Beyond this, a shortlist saves little.
_SHARE_LEFT = 0.75  # Of a shortlist, after filters. With less, every eligible item is scored.
_SHARE_TO_FILTER_FIRST = 0.3  # Below it, the index applies the filter. Above it, a longer shortlist is filtered.
_SHARE_TO_GATHER = 0.125  # Up to this share of the items, scoring only those is quicker than scoring all.
_GATHERS_A_FETCH = 8  # Scoring so many items costs as much as one more item in a search.


class ShortlistRetriever(ExactRetriever):
    """Scores only the items that an index finds. Where filters leave too few, it scores all eligible ones."""

    def __init__(
        self, encode: Encode, vectors: Floats, codes: Codes, shortlist: int, threads: int, groups: Groups | None = None
    ) -> None:
        """`shortlist` is how many eligible items hold the best ten nearly always."""
        super().__init__(encode, vectors.T)
        self.vectors, self.shortlist, self.groups, self._threads = vectors, shortlist, groups, threads
        self._index = Index(vectors, codes, groups)

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        faiss.omp_set_num_threads(self._threads)  # It holds for the calling thread only.
        encoded = self._encode(windows)
        return [self._row(windows, encoded, row, constraints[row]).top(n[row], n[row]) for row in range(len(n))]

    def score_table(self, windows: Windows, constraints: Sequence[Constraints]) -> ScoreTable:
        faiss.omp_set_num_threads(self._threads)
        encoded = self._encode(windows)
        return _ShortlistScores([self._row(windows, encoded, row, own) for row, own in enumerate(constraints)])

    def _row(self, windows: Windows, encoded: Encoded, row: int, constraints: Constraints) -> "_Row":
        return _Row(self, windows.of_rows([row]), encoded.of_rows([row]), constraints)

    def search(self, user_vectors: Floats, count: int, blocked: Bools | None = None) -> Ints:
        """A longer list comes from as many times more groups, and so does one under a filter."""
        if self.groups is None:
            return self._index.search(user_vectors, count, blocked)
        depth, every = max(count / self.shortlist / Constraints(blocked).open_share(), 1), len(self.groups.centres)
        read = math.ceil(self.groups.read * depth)
        while len(found := self._index.search(user_vectors, count, blocked, min(read, every))) < count and read < every:
            read *= 2  # Those groups were small.
        return found


class _Row:
    """One request to a ShortlistRetriever."""

    def __init__(
        self, retriever: ShortlistRetriever, window: Windows, encoded: Encoded, constraints: Constraints
    ) -> None:
        self._retriever, self._window, self._encoded, self.constraints = retriever, window, encoded, constraints
        self._search = cache(partial(retriever.search, encoded.user_vectors))

    def top(self, n: int, sure: int, skipped: Ints | None = None) -> Ranking:
        """The n best. The shortlist is long enough to hold the `sure` best nearly always."""
        constraints, numbers = self.constraints, self._shortlist(sure)
        if skipped is not None:
            constraints = constraints.without(skipped)
        ranking = [] if numbers is None else self._best_of(constraints.among(self._with_own(numbers)), n)
        if len(ranking) >= n or constraints.candidates is not None:
            return ranking
        if constraints.blocked is not None and constraints.open_share() <= _SHARE_TO_GATHER:
            return self._best_of(constraints.among(np.flatnonzero(~constraints.blocked)), n)
        return top_k(self._retriever.every_score(self._window, self._encoded)[0], n, constraints)

    def _best_of(self, numbers: Ints, n: int) -> Ranking:
        bonus = None if self.constraints.bonus is None else self.constraints.bonus[numbers]
        ranking = top_k(self.scores(numbers), n, Constraints(bonus=bonus))
        return [(int(numbers[place]), score) for place, score in ranking]

    def highest(self) -> float:
        count = min(self._retriever.shortlist + len(self.constraints.excluded), len(self._retriever.vectors))
        return float(self.scores(self._with_own(self._search(count))).max())

    def scores(self, numbers: Ints) -> Floats:
        """`numbers` rise."""
        own, repeat_scores = self._window.items[0], self._encoded.repeat_scores
        scores: Floats = self._retriever.vectors.take(numbers, axis=0) @ self._encoded.user_vectors[0]
        if repeat_scores is not None:
            listed = np.flatnonzero(np.isin(own, numbers))
            scores[np.searchsorted(numbers, own[listed])] += repeat_scores[0, listed]
        return scores

    def _shortlist(self, n: int) -> Ints | None:
        """None where the filters leave too few of a shortlist to trust it."""
        constraints = self.constraints
        if constraints.candidates is not None:
            return np.array(constraints.candidates, dtype=np.int64)
        if constraints.bonus is None:
            return self._found_by_the_index(n, constraints)
        # The index knows nothing of boosts, so it searches among the other items, and all boosted ones are added.
        changed = constraints.bonus != 0
        boosted = np.flatnonzero(changed)
        if len(boosted) > _SHARE_TO_GATHER * len(changed):
            return None
        blocked = changed if constraints.blocked is None else changed | constraints.blocked
        numbers = self._found_by_the_index(n, constraints._replace(blocked=blocked))
        return None if numbers is None else np.concatenate([numbers, boosted])

    def _found_by_the_index(self, n: int, constraints: Constraints) -> Ints | None:
        count, wanted = len(self._retriever.vectors), self._retriever.shortlist * max(n, 10) // 10
        share = constraints.open_share()
        allowed, is_narrow = round(count * share), share < _SHARE_TO_FILTER_FIRST
        if is_narrow:  # Fewer items leave the best ones fewer rivals.
            wanted = max(round(wanted * math.sqrt(share)), min(wanted, 25 * n), 1)
        fetched = (wanted if is_narrow else wanted * count // allowed) + len(constraints.excluded)
        if fetched > min(_LONGEST, allowed) or allowed <= min(_SHARE_TO_GATHER * count, _GATHERS_A_FETCH * fetched):
            return None
        if is_narrow:
            numbers = constraints.among(
                self._retriever.search(self._encoded.user_vectors, fetched, constraints.blocked)
            )
        else:
            numbers = constraints.among(self._search(fetched))
        return numbers if len(numbers) >= _SHARE_LEFT * wanted else None

    def _with_own(self, numbers: Ints) -> Ints:
        """Distinct and rising. The index knows nothing of repeat scores, so the window's items join a shortlist."""
        repeats = self._encoded.repeat_scores is not None
        numbers = np.sort(np.concatenate([numbers, self._window.items[0]]) if repeats else numbers)
        return numbers[np.diff(numbers, prepend=-1) > 0]


class _ShortlistScores(ScoreTable):
    def __init__(self, rows: list[_Row]) -> None:
        self._rows, self.highest = rows, np.array([row.highest() for row in rows], dtype=np.float32)
        self.constraints = [row.constraints for row in rows]

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        # A second stage asks for about five times as many as it lists.
        found = [
            row.top(count, count // 5, None if skipped is None else skipped[1][skipped[0] == place])
            for place, (row, count) in enumerate(zip(self._rows, n, strict=True))
        ]
        return cells_in(found)

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores = np.full(len(items), -np.inf, dtype=np.float32)
        for place, row in enumerate(self._rows):
            start, end = np.searchsorted(rows, [place, place + 1])
            eligible = row.constraints.among(items[start:end])
            scores[start + np.searchsorted(items[start:end], eligible)] = row.scores(eligible)
        return scores
