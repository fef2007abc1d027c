"""Scoring a large catalogue: FAISS scans four-bit codes for a shortlist, and only that is scored exactly."""

from collections.abc import Sequence
from typing import NamedTuple

import faiss
import numpy as np

from nownext_core.model.windows import Windows
from nownext_core.ranking.exact import Ask, Scorer
from nownext_core.ranking.top_k import Eligibility, Ranking, top_k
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


class ShortlistScorer(Scorer):
    def __init__(self, vectors: Floats, codes: Codes, shortlist: int, threads: int) -> None:
        """`shortlist` is how many eligible items hold the best ten nearly always."""
        super().__init__(vectors.T)
        self._vectors, self.shortlist, self._threads = vectors, shortlist, threads
        width = vectors.shape[1]
        self._plain = faiss.IndexPQ(
            width, width // 2, _BITS, faiss.METRIC_INNER_PRODUCT
        )  # The fast index points into it.
        faiss.copy_array_to_vector(codes.centroids, self._plain.pq.centroids)
        self._plain.is_trained = True
        self._plain.add_sa_codes(codes.codes)
        self._index = faiss.IndexPQFastScan(self._plain)  # type: ignore[arg-type]

    def rank(
        self, asks: Sequence[Ask], windows: Windows, user_vectors: Floats, boosts: Floats | None = None
    ) -> list[Ranking]:
        faiss.omp_set_num_threads(self._threads)  # It holds for the calling thread only.
        rankings = []
        for row, (ask, length) in enumerate(zip(asks, windows.lengths, strict=True)):
            lifted = None if boosts is None else (windows.items[row, :length], boosts[row, :length])
            numbers = self._contenders(ask, user_vectors[row])
            ranking = [] if numbers is None else self._best_of(numbers, ask, user_vectors[row], lifted)
            if len(ranking) < ask.k and ask.eligibility.candidates is None:
                own = None if boosts is None else boosts[[row], :length]
                (ranking,) = super().rank([ask], windows.of_rows(np.array([row])), user_vectors[[row]], own)
            rankings.append(ranking)
        return rankings

    def _contenders(self, ask: Ask, user_vector: Floats) -> Ints | None:
        """None where the filters leave too few of a shortlist to trust it."""
        eligibility, count = ask.eligibility, len(self._vectors)
        if eligibility.candidates is not None:
            return np.array(eligibility.candidates, dtype=np.int64)
        wanted = self.shortlist * max(ask.k, 10) // 10
        open_items = count if eligibility.blocked is None else count - int(np.count_nonzero(eligibility.blocked))
        fetched = wanted * count // max(open_items, 1) + len(eligibility.excluded)
        if fetched > min(_LONGEST, count):
            return None
        numbers: Ints = self._index.search(user_vector[None], fetched)[1][0]
        numbers = eligibility.among(numbers[numbers >= 0])
        return numbers if len(numbers) >= _SHARE_LEFT * wanted else None

    def _best_of(self, numbers: Ints, ask: Ask, user_vector: Floats, lifted: tuple[Ints, Floats] | None) -> Ranking:
        numbers = np.sort(numbers if lifted is None else np.concatenate([numbers, lifted[0]]))
        numbers = ask.eligibility.among(numbers[np.diff(numbers, prepend=-1) > 0])
        scores = self._vectors[numbers] @ user_vector
        if lifted is not None:
            present = np.isin(lifted[0], numbers)
            scores[np.searchsorted(numbers, lifted[0][present])] += lifted[1][present]
        rejects = ask.eligibility.rejects
        late = Eligibility(rejects=None if rejects is None else lambda place: rejects(int(numbers[place])))
        best = top_k(scores.copy(), ask.k, late)
        if rejects is not None and best and ask.eligibility.candidates is None:
            passed_over = np.count_nonzero(scores > best[-1][1]) - len(best)
            if passed_over > (1 - _SHARE_LEFT) * len(numbers):
                return []  # The shortlist's far end is no better than what it missed.
        return [(int(numbers[place]), score) for place, score in best]
