"""From the encoder's outputs to scores and lists, exactly, by every item's codes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nownext_core.model.windows import Windows, boosted
from nownext_core.ranking.exact import Ask
from nownext_core.ranking.semantic.cold_items import PLACES, Merits, Placing
from nownext_core.ranking.semantic.tables import LookUp, Scan, item_vectors, look_up
from nownext_core.ranking.top_k import Eligibility, Ranking, best_numbers, top_k
from nownext_core.util.arrays import Bytes, Floats, Ints

_LONGEST_SCAN = 512  # Keeping more of the best than this costs more than keeping all.
_LARGEST_BATCH_TO_SCAN = 2


class Added(NamedTuple):
    """The items at the end that were not trained."""

    size: int
    placing: Placing


class SemanticScorer:
    """With one user vector for all codebooks, an item's look-ups fold into one dot product with its codes' sum.

    That is used where it is quicker: for a batch, a narrow filter, or fewer items than the table has entries.
    """

    def __init__(
        self,
        code_vectors: Floats,
        centroids: Floats,
        codes: Bytes,
        added: Added | None = None,
        per_codebook: bool = False,
    ) -> None:
        """code_vectors [codebooks, codes, width]. With `per_codebook`, a user has a vector for each, end to end."""
        self._columns = np.ascontiguousarray(code_vectors.transpose(2, 0, 1))  # [width, codebooks, codes]
        self._centroids, self._codes, self._added = centroids, codes, added
        self._trained = trained = len(codes) - (added.size if added else 0)
        self._scan, self._newcomer_scan = Scan(codes[:trained]), Scan(codes[trained:])
        self._folded = None if per_codebook else item_vectors(code_vectors, codes[:trained]).T.copy()
        self._newcomers = LookUp(codes[trained:], centroids.shape[1])
        self.merits = Merits(centroids, codes, trained)

    def tables(self, user_vectors: Floats) -> Floats:
        """Every code's logit, [batch, codebooks, codes]."""
        width, codebooks, codes = self._columns.shape
        if self._folded is not None:
            return (user_vectors @ self._columns.reshape(width, -1)).reshape(-1, codebooks, codes)
        by_codebook = user_vectors.reshape(-1, codebooks, width).swapaxes(0, 1) @ self._columns.swapaxes(0, 1)
        return np.ascontiguousarray(by_codebook.swapaxes(0, 1))

    def score(self, windows: Windows, user_vectors: Floats, boosts: Floats | None = None) -> Floats:
        """[batch, items]"""
        scores = np.empty((len(user_vectors), len(self._codes)), dtype=np.float32)
        if self._folded is not None:
            np.matmul(user_vectors, self._folded, out=scores[:, : self._trained])
        for row, table in enumerate(self.tables(user_vectors) if self._added or self._folded is None else ()):
            of_trained, history = scores[row, : self._trained], windows.items[row, : windows.lengths[row]]
            if self._folded is None:
                of_trained[:] = look_up(table, self._codes[: self._trained])
            if self._added:
                best = best_numbers(of_trained, max(PLACES) + len(history))
                merits = self._newcomers.sums(self.merits.table(table, history))
                scores[row, self._trained :] = self._added.placing.among(best, of_trained[best], history)(merits)
        return boosted(scores, windows, boosts)

    def rank(
        self, asks: Sequence[Ask], windows: Windows, user_vectors: Floats, boosts: Floats | None = None
    ) -> list[Ranking]:
        rankings: list[Ranking | None] = [None] * len(asks)
        if self._folded is None or (len(asks) <= _LARGEST_BATCH_TO_SCAN and self._trained > self._columns[0].size):
            counts = [self._scan_length(*ask) for ask in asks]
            for row, table in enumerate(self.tables(user_vectors) if any(counts) else ()):
                if counts[row]:
                    events = (row, slice(windows.lengths[row]))
                    own = None if boosts is None else boosts[events]
                    rankings[row] = self._rank_by_scan(asks[row], counts[row], table, windows.items[events], own)
        if left := [row for row, ranking in enumerate(rankings) if ranking is None]:
            if len(left) < len(asks):
                windows, user_vectors = windows.of_rows(np.array(left)), user_vectors[left]
                boosts = None if boosts is None else boosts[left]
            for row, scores in zip(left, self.score(windows, user_vectors, boosts), strict=True):
                rankings[row] = top_k(scores, *asks[row])
        return [ranking or [] for ranking in rankings]

    def similarities(self, item: int) -> Floats:
        """Every item's cosine with one item, by what their codes keep of their texts."""
        table = self.merits.closeness.table(self._codes[[item]], np.ones(1, dtype=np.float32))
        return look_up(table, self._codes) / self._norms

    @cached_property
    def _norms(self) -> Floats:
        squares: Floats = look_up(np.square(self._centroids).sum(axis=2), self._codes) + np.float32(1e-12)
        return np.sqrt(squares)

    def _scan_length(self, k: int, eligibility: Eligibility) -> int:
        """How many of the best items are likely to hold k eligible ones, or 0 if too many."""
        count = k + 4 + len(eligibility.excluded) + (0 if eligibility.rejects is None else 64)
        if eligibility.blocked is not None:
            open_share = 1 - np.count_nonzero(eligibility.blocked) / len(self._codes)
            if open_share < 0.75:
                return 0  # A category's items score alike, so the best may hold none of them.
            count += int(4 * k * (1 / open_share - 1))
        return count if eligibility.candidates is None and count <= _LONGEST_SCAN else 0

    def _rank_by_scan(
        self, ask: Ask, count: int, table: Floats, history: Ints, boosts: Floats | None
    ) -> Ranking | None:
        """None unless the scan's best are sure to hold the answer."""
        numbers, scores = self._scan.best(table, max(count, max(PLACES) + len(history)) if self._added else count)
        floor = float(scores[:count][-1])
        found = dict(zip(numbers[:count].tolist(), scores[:count].tolist(), strict=True))
        of_history = None if boosts is None else look_up(table, self._codes[history])
        if self._added:
            merit_table, placed = self.merits.table(table, history), self._added.placing.among(numbers, scores, history)
            rows, merits = self._newcomer_scan.best(merit_table, count)
            scores = placed(merits)
            floor = max(floor, float(scores[-1])) if count < self._added.size else floor
            found.update(zip((rows + self._trained).tolist(), scores.tolist(), strict=True))
            if of_history is not None and (new := history >= self._trained).any():
                of_history[new] = placed(look_up(merit_table, self._codes[history[new]]))
        if of_history is not None and boosts is not None:
            found.update(zip(history.tolist(), (of_history + boosts).tolist(), strict=True))
        return _best_above(floor, found, *ask)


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
