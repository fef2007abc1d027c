"""Scoring a large catalogue: FAISS scans four-bit codes for a shortlist, and only that is scored exactly."""

from collections.abc import Sequence
from typing import NamedTuple

import faiss
import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.exact import ExactRanker
from nownext_core.ranking.ranker import Encode, Encoded
from nownext_core.ranking.top_k import Ranking, top_k
from nownext_core.util.arrays import Bytes, Floats, Ints

_BITS = 4
_LONGEST = 2**15  # Beyond this, a shortlist saves little.
_SHARE_LEFT = 0.75  # Of a shortlist, after filters. With less, every item is scored.


class Codes(NamedTuple):
    """Product quantisation, as plain arrays: FAISS's own files could change between its releases."""

    centroids: Floats
    codes: Bytes


def quantise(vectors: Floats) -> Codes:
    width = vectors.shape[1]
    quantiser = faiss.ProductQuantizer(width, width // 2, _BITS)
    quantiser.cp.max_points_per_centroid, quantiser.cp.min_points_per_centroid = 4096, 1
    quantiser.train(vectors)
    return Codes(faiss.vector_to_array(quantiser.centroids), quantiser.compute_codes(vectors))


class ShortlistRanker(ExactRanker):
    """Scores only the items that an index finds. Where filters leave too few of those, it scores every item."""

    def __init__(self, encode: Encode, vectors: Floats, codes: Codes, shortlist: int, threads: int) -> None:
        """`shortlist` is how many eligible items hold the best ten nearly always."""
        super().__init__(encode, vectors.T)
        self._vectors, self.shortlist, self._threads = vectors, shortlist, threads
        width = vectors.shape[1]
        # The fast index points into this one, so it has to be kept.
        self._plain = faiss.IndexPQ(width, width // 2, _BITS, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(codes.centroids, self._plain.pq.centroids)
        self._plain.is_trained = True
        self._plain.add_sa_codes(codes.codes)
        self._index = faiss.IndexPQFastScan(self._plain)  # type: ignore[arg-type]

    def top(self, windows: Windows, constraints: Sequence[Constraints], n: Sequence[int]) -> list[Ranking]:
        faiss.omp_set_num_threads(self._threads)  # It holds for the calling thread only.
        encoded = self._encode(windows)
        return [
            self._top_of_one(windows.of_rows([row]), encoded.of_rows([row]), constraints[row], n[row])
            for row in range(len(n))
        ]

    def _top_of_one(self, window: Windows, encoded: Encoded, constraints: Constraints, n: int) -> Ranking:
        numbers = self._find_shortlist(encoded.user_vectors, constraints, n)
        ranking = [] if numbers is None else self._best_of(numbers, window, encoded, constraints, n)
        if len(ranking) < n and constraints.candidates is None:
            return top_k(self._scores(window, encoded)[0], n, constraints)
        return ranking

    def _find_shortlist(self, user_vectors: Floats, constraints: Constraints, n: int) -> Ints | None:
        """None where the filters leave too few of a shortlist to trust it."""
        if constraints.candidates is not None:
            return np.array(constraints.candidates, dtype=np.int64)
        count, wanted = len(self._vectors), self.shortlist * max(n, 10) // 10
        fetched = wanted * count // max(round(count * constraints.open_share()), 1) + len(constraints.excluded)
        if fetched > min(_LONGEST, count):
            return None
        numbers: Ints = self._index.search(user_vectors, fetched)[1][0]
        numbers = constraints.among(numbers[numbers >= 0])
        return numbers if len(numbers) >= _SHARE_LEFT * wanted else None

    def _best_of(self, numbers: Ints, window: Windows, encoded: Encoded, constraints: Constraints, n: int) -> Ranking:
        own = window.items[0]  # The index knows nothing of repeat scores, so these items join the shortlist.
        numbers = np.sort(numbers if encoded.repeat_scores is None else np.concatenate([numbers, own]))
        numbers = constraints.among(numbers[np.diff(numbers, prepend=-1) > 0])
        scores = self._vectors[numbers] @ encoded.user_vectors[0]
        if encoded.repeat_scores is not None:
            listed = np.flatnonzero(np.isin(own, numbers))
            scores[np.searchsorted(numbers, own[listed])] += encoded.repeat_scores[0, listed]
        return [(int(numbers[place]), score) for place, score in top_k(scores, n, Constraints())]
