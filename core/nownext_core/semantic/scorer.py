"""From the encoder's outputs to scores and lists, exactly, by looking up every item's codes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nownext_core.arrays import Bytes, Floats, Ints
from nownext_core.ranking import Eligibility, Ranking, best_numbers, top_k
from nownext_core.scoring import Ask
from nownext_core.semantic.newcomers import PLACES, Merits, last_place
from nownext_core.semantic.tables import Closeness, Scan, item_vectors, look_up
from nownext_core.windows import Windows

_LONGEST_SCAN = 2048  # Keeping more of the best than this costs more than keeping all.
_FEWEST_FOR_A_PRODUCT = 3  # From this batch size, one matrix product is quicker than a scan for each row.


class _User(NamedTuple):
    table: Floats  # [codebooks, codes]
    history: Ints
    boosts: Floats | None  # One for each event of the history.
    sums: Floats | None  # Every trained item's, if they are known already.


class SemanticScorer:
    def __init__(
        self,
        code_vectors: Floats,
        centroids: Floats,
        codes: Bytes,
        added: int = 0,
        bar: float = 0,
        per_codebook: bool = False,
    ) -> None:
        """code_vectors [codebooks, codes, width]. The last `added` rows of `codes` are newcomers.

        With `per_codebook`, a user has a vector for each codebook, end to end, and not one for all.
        """
        self._columns = np.ascontiguousarray(code_vectors.transpose(2, 0, 1))  # [width, codebooks, codes]
        self._centroids, self._codes, self._trained, self._bar = centroids, codes, len(codes) - added, bar
        self._scan, self._newcomer_scan = Scan(codes[: self._trained]), Scan(codes[self._trained :])
        self._item_columns = None if per_codebook else item_vectors(code_vectors, codes[: self._trained]).T.copy()
        self._closeness = Closeness(centroids)
        self.merits = Merits(self._closeness, codes, self._trained)

    def tables(self, user_vectors: Floats) -> Floats:
        """[batch, codebooks, codes]"""
        width, codebooks, codes = self._columns.shape
        if self._item_columns is not None:
            return (user_vectors @ self._columns.reshape(width, -1)).reshape(-1, codebooks, codes)
        by_codebook = user_vectors.reshape(-1, codebooks, width).swapaxes(0, 1) @ self._columns.swapaxes(0, 1)
        return np.ascontiguousarray(by_codebook.swapaxes(0, 1))

    def score(self, windows: Windows, user_vectors: Floats, boosts: Floats | None = None) -> Floats:
        """[batch, items]"""
        return np.stack([self._scores(user) for user in self._users(windows, user_vectors, boosts)])

    def rank(
        self, asks: Sequence[Ask], windows: Windows, user_vectors: Floats, boosts: Floats | None = None
    ) -> list[Ranking]:
        return [
            self._rank_by_scan(user, *ask) or top_k(self._scores(user, ask.eligibility), *ask)
            for user, ask in zip(self._users(windows, user_vectors, boosts), asks, strict=True)
        ]

    def similarities(self, item: int) -> Floats:
        """Every item's cosine with one item, by what their codes keep of their texts."""
        table = self._closeness.table(self._codes[[item]], np.ones(1, dtype=np.float32))
        return look_up(table, self._codes) / self._norms

    @cached_property
    def _norms(self) -> Floats:
        squares: Floats = look_up(np.square(self._centroids).sum(axis=2), self._codes) + np.float32(1e-12)
        return np.sqrt(squares)

    def _users(self, windows: Windows, user_vectors: Floats, boosts: Floats | None) -> list[_User]:
        sums: Floats | list[None] = [None] * len(user_vectors)
        if self._item_columns is not None and len(user_vectors) >= _FEWEST_FOR_A_PRODUCT:
            sums = user_vectors @ self._item_columns
        return [
            _User(table, windows.items[row, :length], None if boosts is None else boosts[row, :length], sums[row])
            for row, (table, length) in enumerate(zip(self.tables(user_vectors), windows.lengths.tolist(), strict=True))
        ]

    def _scores(self, user: _User, eligibility: Eligibility | None = None) -> Floats:
        """Every item's. Those that a filter rules out are not looked up."""
        numbers = np.arange(len(self._codes))
        if eligibility and eligibility.candidates is not None:
            numbers = np.array(eligibility.candidates, dtype=np.int64)
        elif eligibility and eligibility.blocked is not None:
            numbers = np.flatnonzero(~eligibility.blocked)
        scores = np.full(len(self._codes), -np.inf, dtype=np.float32)
        newcomer_table = user.table
        if (numbers >= self._trained).any():
            newcomer_table = self._newcomer_table(user, *self._best_trained(user, PLACES + len(user.history)))
        scores[numbers] = self._look_up(user, newcomer_table, numbers)
        if user.boosts is not None:
            scores[user.history] += user.boosts
        return scores

    def _rank_by_scan(self, user: _User, k: int, eligibility: Eligibility) -> Ranking | None:
        """None unless the scan's best are sure to hold the answer."""
        if eligibility.candidates is not None:
            return None
        count = max(k + 4, PLACES) + len(eligibility.excluded) + len(user.history) * bool(self._newcomer_scan.size)
        if eligibility.blocked is not None:
            open_share = 1 - np.count_nonzero(eligibility.blocked) / len(self._codes)
            if open_share < 0.25:
                return None
            count += int(4 * k * (1 / open_share - 1))
        if count > _LONGEST_SCAN:
            return None
        numbers, scores = self._best_trained(user, count)
        floor, found = float(scores[-1]), dict(zip(numbers.tolist(), scores.tolist(), strict=True))
        newcomer_table = user.table
        if self._newcomer_scan.size:
            newcomer_table = self._newcomer_table(user, numbers, scores)
            rows, scores = self._newcomer_scan.best(newcomer_table, count)
            floor = max(floor, float(scores[-1])) if count < self._newcomer_scan.size else floor
            found.update(zip((rows + self._trained).tolist(), scores.tolist(), strict=True))
        if user.boosts is not None:
            scores = self._look_up(user, newcomer_table, user.history) + user.boosts
            found.update(zip(user.history.tolist(), scores.tolist(), strict=True))
        return _best_above(floor, found, k, eligibility)

    def _best_trained(self, user: _User, count: int) -> tuple[Ints, Floats]:
        if user.sums is None:
            return self._scan.best(user.table, count)
        numbers = best_numbers(user.sums, count)
        return numbers, user.sums[numbers]

    def _newcomer_table(self, user: _User, best: Ints, best_scores: Floats) -> Floats:
        table, worth = self.merits.table(user.table, user.history)
        table *= worth
        table[0] += last_place(best, best_scores, user.history) - worth * self._bar
        return table

    def _look_up(self, user: _User, newcomer_table: Floats, numbers: Ints) -> Floats:
        if user.sums is None:
            scores = look_up(user.table, self._codes.take(numbers, axis=0))
        else:
            scores = user.sums.take(numbers, mode="clip")
        if newcomer_table is not user.table:
            new = numbers >= self._trained
            scores[new] = look_up(newcomer_table, self._codes[numbers[new]])
        return scores


def _best_above(floor: float, found: dict[int, float], k: int, eligibility: Eligibility) -> Ranking | None:
    """Items that were not found score at most `floor`. Of equal scores, the lower number comes first, as in top_k."""
    for number in eligibility.excluded:
        found.pop(number, None)
    blocked, rejects, ranking = eligibility.blocked, eligibility.rejects, []
    for number in sorted(sorted(found), key=found.__getitem__, reverse=True):
        if not found[number] > floor:
            break
        if not ((blocked is not None and blocked[number]) or (rejects is not None and rejects(number))):
            ranking.append((number, found[number]))
            if len(ranking) == k:
                return ranking
    return None
