"""Table look-up. A table [codebooks, codes] has a number for each code, and an item gets the sum of its own."""

import threading

import faiss
import numpy as np

from nownext_core.util.arrays import Bytes, Floats, Ints

_ITEMS_AT_ONCE = 2048  # Their places stay in the cache.


class LookUp:
    """Sums table entries for a fixed set of items. It keeps their places, which cost more to find than to read."""

    def __init__(self, codes: Bytes, codes_a_book: int) -> None:
        self._places = codes + np.arange(codes.shape[1]) * codes_a_book
        self._ones = np.ones(codes.shape[1], dtype=np.float32)

    def sums(self, table: Floats) -> Floats:
        sums: Floats = table.take(self._places, mode="wrap") @ self._ones  # `wrap` skips the bounds check.
        return sums


def look_up(table: Floats, codes: Bytes) -> Floats:
    """The sum for each row of codes [items, codebooks]."""
    parts = (codes[start : start + _ITEMS_AT_ONCE] for start in range(0, len(codes), _ITEMS_AT_ONCE))
    return np.concatenate([LookUp(part, table.shape[1]).sums(table) for part in parts])


def item_vectors(code_vectors: Floats, codes: Bytes) -> Floats:
    """[items, width], each the sum of its codes' vectors. One dot product with it is the sum of theirs."""
    sums = np.zeros((len(codes), code_vectors.shape[2]), dtype=np.float32)
    for start in range(0, len(codes), _ITEMS_AT_ONCE):
        part = slice(start, start + _ITEMS_AT_ONCE)
        for vectors, column in zip(code_vectors, codes[part].T, strict=True):
            sums[part] += vectors[column]
    return sums


class Closeness:
    """Dot products between items' whitened vectors, as their codes give those back."""

    def __init__(self, centroids: Floats) -> None:
        self._rows = centroids.reshape(-1, centroids.shape[2])
        self._columns = np.ascontiguousarray(centroids.swapaxes(1, 2))
        self._offsets = np.arange(0, len(self._rows), centroids.shape[1])

    def table(self, codes: Bytes, weights: Floats) -> Floats:
        """For the direction of these items' weighted sum."""
        direction = weights @ self._rows.take(codes + self._offsets, axis=0).reshape(len(codes), -1)
        direction /= float(direction @ direction) ** 0.5 + 1e-9
        table: Floats = (direction.reshape(len(self._columns), 1, -1) @ self._columns)[:, 0]
        return table


class Scan:
    """Finds the items with the highest sums, by FAISS. It is several times quicker than LookUp."""

    def __init__(self, codes: Bytes) -> None:
        codebooks = codes.shape[1]
        # With one-dimensional centroids and a query of ones, the centroids are the table.
        self._index = faiss.IndexPQ(codebooks, codebooks, 8, faiss.METRIC_INNER_PRODUCT)
        self._index.is_trained = True
        self._index.add_sa_codes(np.ascontiguousarray(codes))
        self._table = faiss.rev_swig_ptr(self._index.pq.centroids.data(), codebooks * 256).reshape(codebooks, 256)
        self._ones, self._lock = np.ones((1, codebooks), dtype=np.float32), threading.Lock()
        self._size = len(codes)

    def best(self, table: Floats, count: int) -> tuple[Ints, Floats]:
        """Rows and their sums, best first."""
        faiss.omp_set_num_threads(1)  # It holds for the calling thread only.
        with self._lock:
            self._table[:, : table.shape[1]] = table
            sums, rows = self._index.search(self._ones, min(count, self._size))
        return rows[0], sums[0]
