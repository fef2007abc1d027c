"""Scoring a large catalogue: FAISS scans four-bit codes for a shortlist, and only that is scored exactly."""

import math
from collections import defaultdict
from collections.abc import Sequence

import faiss
import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.retrieval.cells import best_of
from nownext_core.retrieval.constraints import Constraints, add_bonus_to_cells, allowed_cells
from nownext_core.retrieval.dot_products import DotProducts
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.index import Codes, Groups, Index
from nownext_core.retrieval.retriever import Encode
from nownext_core.retrieval.score_table import Cells, ScoreTable, cells_in
from nownext_core.retrieval.top_k import Ranking, rankings_in, top_k
from nownext_core.util.arrays import ITEM_BITS, Bools, Floats, Ints, split_keys, split_list, starts_run
from nownext_core.util.lazy import lazy

_BEST = 10  # The usual shortlist is chosen to hold so many.
_LONGEST = 2**15  # Beyond this, a shortlist saves little.
_SHARE_LEFT = 0.75  # Of a shortlist, after filters. With less, every eligible item is scored.
_SHARE_TO_FILTER_FIRST = 0.3  # Below it, the index applies the filter. Above it, a longer shortlist is filtered.
_SHARE_TO_GATHER = 0.125  # Up to this share of the items, scoring only those is quicker than scoring all.
_GATHERS_A_FETCH = 8  # Scoring so many items costs as much as one more item in a search.
_SPARE_ITEMS = 32  # For those that are left out. They come in steps of so many, so that requests can share a search.
_NO_ITEMS = np.empty(0, dtype=np.int64)


class ShortlistRetriever(ExactRetriever):
    """Scores only the items that an index finds. Where filters leave too few, it scores all eligible ones."""

    def __init__(
        self, encode: Encode, vectors: Floats, codes: Codes, shortlist: int, threads: int, groups: Groups | None = None
    ) -> None:
        """`shortlist` is how many eligible items hold the best ten nearly always."""
        super().__init__(encode, vectors.T)
        self.vectors = vectors
        self.shortlist = shortlist
        self.groups = groups
        self._threads = threads
        self._index = Index(vectors, codes, groups)

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        return self.score_table(windows, constraints).rankings(n, n, constraints)

    def score_table(self, windows: Windows, constraints: Sequence[Constraints]) -> "_ShortlistScores":
        return _ShortlistScores(self, DotProducts(self.vectors, windows, self._encode(windows)), constraints)

    def search(self, user_vectors: Floats, count: int, blocked: Bools | None = None, spare: int = 0) -> list[Ints]:
        """Find `count + spare` items for each user. A higher count, or a filter, reads as many times more groups."""
        faiss.omp_set_num_threads(self._threads)  # It holds for the calling thread only.
        if self.groups is None:
            return self._index.search(user_vectors, count + spare, blocked)
        every = len(self.groups.centres)
        depth = max(count / self.shortlist / Constraints(blocked).open_share(), 1)
        first = min(math.ceil(self.groups.read * depth), every)
        found = self._index.search(user_vectors, count + spare, blocked, first)
        for row in range(len(found)):
            read = first
            while len(found[row]) < count + spare and read < every:  # Those groups were small.
                read = min(2 * read, every)
                (found[row],) = self._index.search(user_vectors[row : row + 1], count + spare, blocked, read)
        return found


class _ShortlistScores(ScoreTable):
    """One batch's requests to a ShortlistRetriever."""

    def __init__(
        self, retriever: ShortlistRetriever, products: DotProducts, constraints: Sequence[Constraints]
    ) -> None:
        self.constraints = constraints
        self._retriever = retriever
        self._products = products
        self._spares = [(len(own.excluded) // _SPARE_ITEMS + 1) * _SPARE_ITEMS for own in constraints]
        self._found: dict[tuple[int, int], Ints] = {}  # By row and count.

    @lazy
    def highest(self) -> Floats:
        every = range(len(self._spares))
        rows, items = self._cells([self._search(row, self._retriever.shortlist, every) for row in every])
        starts = rows.searchsorted(every)
        return np.maximum.reduceat(self._products.of(rows, items), starts)

    def best(self, n: Sequence[int], skipped: Cells | None = None) -> Cells:
        constraints = self.constraints
        if skipped is not None:
            of_rows = split_list(skipped[1].tolist(), np.bincount(skipped[0], minlength=len(n)))
            constraints = [own.without(items) for own, items in zip(constraints, of_rows, strict=True)]
        # A second stage asks for about five times as many as it lists.
        return cells_in(self.rankings(n, [count // 5 for count in n], constraints))

    def of(self, rows: Ints, items: Ints) -> Floats:
        scores = self._products.of(rows, items)
        scores[~allowed_cells(self.constraints, rows, items)] = -np.inf
        return scores

    def rankings(self, n: Sequence[int], sure: Sequence[int], constraints: Sequence[Constraints]) -> list[Ranking]:
        """Return each row's n best. Its shortlist is long enough to hold the `sure` best nearly always."""
        alike = defaultdict(list)
        for row, own in enumerate(constraints):
            alike[max(sure[row], _BEST), id(own.blocked), id(own.bonus), own.candidates is None].append(row)
        by_row = {row: self._shortlist(row, kind[0], rows) for kind, rows in alike.items() for row in rows}
        shortlists = [by_row[row] for row in range(len(n))]
        rankings = self._best_of(shortlists, n, constraints)
        for row, own in enumerate(constraints):
            if own.candidates is None and (shortlists[row] is None or len(rankings[row]) < n[row]):
                rankings[row] = self._of_all(row, n, constraints)
        return rankings

    def _of_all(self, row: int, n: Sequence[int], constraints: Sequence[Constraints]) -> Ranking:
        own = constraints[row]
        if own.blocked is not None and own.open_share() <= _SHARE_TO_GATHER:
            return self._best_of([*[None] * row, np.flatnonzero(~own.blocked)], n, constraints)[row]
        _, windows, encoded = self._products
        return top_k(self._retriever.every_score(windows.of_rows([row]), encoded.of_rows([row]))[0], n[row], own)

    def _best_of(
        self, shortlists: Sequence[Ints | None], n: Sequence[int], constraints: Sequence[Constraints]
    ) -> list[Ranking]:
        rows, items = self._cells(shortlists)
        scores = self._products.of(rows, items)
        add_bonus_to_cells(constraints, rows, items, scores)
        scores[~allowed_cells(constraints, rows, items)] = -np.inf
        return rankings_in(best_of(rows, items, scores, np.array(n)))

    def _cells(self, shortlists: Sequence[Ints | None]) -> Cells:
        """Return them sorted and distinct. The index knows nothing of repeat scores, so a window's items join in."""
        _, windows, encoded = self._products
        keys = [_NO_ITEMS]
        for row, items in enumerate(shortlists):
            if items is not None:
                with_own = items if encoded.repeat_scores is None else np.concatenate([items, windows.items[row]])
                keys.append(with_own + (row << ITEM_BITS))
        in_order = np.sort(np.concatenate(keys))
        return split_keys(in_order[starts_run(in_order)])

    def _search(self, row: int, count: int, alike: Sequence[int]) -> Ints:
        """Search without a filter. The rows in `alike` will ask for the same, so they share the search."""
        if (row, count) not in self._found:
            spare = self._spares[row]
            rows = [other for other in alike if self._spares[other] == spare and (other, count) not in self._found]
            users = self._products.encoded.user_vectors[rows]
            for other, found in zip(rows, self._retriever.search(users, count, spare=spare), strict=True):
                self._found[other, count] = found
        return self._found[row, count]

    def _shortlist(self, row: int, n: int, alike: Sequence[int]) -> Ints | None:
        """Return None where the filters leave too few of a shortlist to trust it."""
        constraints = self.constraints[row]
        if constraints.candidates is not None:
            return np.array(constraints.candidates, dtype=np.int64)
        if constraints.bonus is None:
            return self._found_by_the_index(row, n, constraints, alike)
        # The index knows nothing of boosts, so it searches among the other items, and all boosted ones are added.
        changed = constraints.bonus != 0
        boosted = np.flatnonzero(changed)
        if len(boosted) > _SHARE_TO_GATHER * len(changed):
            return None
        blocked = changed if constraints.blocked is None else changed | constraints.blocked
        numbers = self._found_by_the_index(row, n, constraints._replace(blocked=blocked), alike)
        return None if numbers is None else np.concatenate([numbers, boosted])

    def _found_by_the_index(self, row: int, n: int, constraints: Constraints, alike: Sequence[int]) -> Ints | None:
        size = len(self._retriever.vectors)
        wanted = self._retriever.shortlist * n // _BEST
        share = constraints.open_share()
        allowed = round(size * share)
        is_narrow = share < _SHARE_TO_FILTER_FIRST
        if is_narrow:  # Fewer items leave the best ones fewer rivals.
            wanted = max(round(wanted * math.sqrt(share)), min(wanted, 25 * n), 1)
        count = wanted if is_narrow else wanted * size // allowed
        fetched = count + self._spares[row]
        if fetched > min(_LONGEST, allowed) or allowed <= min(_SHARE_TO_GATHER * size, _GATHERS_A_FETCH * fetched):
            return None
        if is_narrow:
            user = self._products.encoded.user_vectors[row : row + 1]
            (numbers,) = self._retriever.search(user, count, constraints.blocked, self._spares[row])
        else:
            numbers = self._search(row, count, alike)
        if constraints.blocked is not None:
            numbers = numbers[~constraints.blocked[numbers]]
        return numbers if len(numbers) - len(constraints.excluded) >= _SHARE_LEFT * wanted else None
