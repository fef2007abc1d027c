"""FAISS's index of a large catalogue: four-bit codes for each item, and groups of like items."""

import math
from typing import Any, NamedTuple

import faiss
import numpy as np

from nownext_core.util.arrays import Bools, Bytes, Floats, Ints

_BITS = 4


class Codes(NamedTuple):
    """Product quantisation, as plain arrays: FAISS's own files could change between its releases."""

    centroids: Floats
    codes: Bytes


class Groups(NamedTuple):
    """A search reads only the groups whose centres score best."""

    centres: Floats
    of_items: Ints  # Items that were added later have none here, and join the nearest.
    read: int  # So many hold a shortlist's best ten nearly always.
    residual: bool = True  # Whether a code says how an item differs from its centre, which tells like items apart.


def quantise(vectors: Floats, groups: Groups | None = None) -> Codes:
    width = vectors.shape[1]
    quantiser = faiss.ProductQuantizer(width, width // 2, _BITS)
    quantiser.cp.max_points_per_centroid, quantiser.cp.min_points_per_centroid = 4096, 1
    if groups and groups.residual:
        vectors = vectors - groups.centres[_groups_of(vectors, groups)]
    quantiser.train(vectors)
    return Codes(faiss.vector_to_array(quantiser.centroids), quantiser.compute_codes(vectors))


def with_more(codes: Codes, vectors: Floats, centres: Floats | None) -> Codes:
    """The same index, with rows for more items. Pass the groups' centres if its codes are residual."""
    quantiser = faiss.ProductQuantizer(vectors.shape[1], vectors.shape[1] // 2, _BITS)
    faiss.copy_array_to_vector(codes.centroids, quantiser.centroids)
    if centres is not None:
        vectors = vectors - centres[_nearest(vectors, centres)]
    return Codes(codes.centroids, np.concatenate([codes.codes, quantiser.compute_codes(vectors)]))


def grouped(vectors: Floats) -> Groups:
    count = round(math.sqrt(len(vectors)))
    means = faiss.Kmeans(vectors.shape[1], count, niter=10, min_points_per_centroid=1, max_points_per_centroid=64)
    means.train(vectors)
    centres = np.array(means.centroids)
    return Groups(centres, _nearest(vectors, centres), count)


def _groups_of(vectors: Floats, groups: Groups) -> Ints:
    return np.concatenate([groups.of_items, _nearest(vectors[len(groups.of_items) :], groups.centres)])


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    numbers: Ints = faiss.knn(vectors, centres, 1)[1][:, 0] if len(vectors) else np.empty(0, np.int64)
    return numbers


class Index:
    """Finds the items whose codes score best."""

    def __init__(self, vectors: Floats, codes: Codes, groups: Groups | None) -> None:
        width, metric = vectors.shape[1], faiss.METRIC_INNER_PRODUCT
        # A fast index points into the plain ones, so those have to be kept.
        if groups is None:
            self._plain: Any = faiss.IndexPQ(width, width // 2, _BITS, metric)
        else:
            self._centres = faiss.IndexFlatIP(width)
            self._centres.add(groups.centres)
            self._plain = faiss.IndexIVFPQ(self._centres, width, len(groups.centres), width // 2, _BITS, metric)
            self._plain.by_residual = groups.residual
        faiss.copy_array_to_vector(codes.centroids, self._plain.pq.centroids)
        self._plain.is_trained = True
        if groups is None:
            self._plain.add_sa_codes(codes.codes)
            self._fast: Any = faiss.IndexPQFastScan(self._plain)
            return
        of_items = _groups_of(vectors, groups)
        # FAISS reads an item's group from the bytes before its codes.
        heads = of_items.astype("<u4").view(np.uint8).reshape(-1, 4)[:, : self._plain.coarse_code_size()]
        self._plain.add_sa_codes(np.concatenate([heads, codes.codes], axis=1), np.arange(len(of_items)))
        self._fast = faiss.IndexIVFPQFastScan(self._plain)

    def search(self, user_vectors: Floats, count: int, blocked: Bools | None, groups: int = 0) -> list[Ints]:
        """Return each user's items. It reads so many groups, if it has any."""
        how: Any = faiss.SearchParametersIVF() if groups else faiss.SearchParameters()
        if groups:
            how.nprobe = groups
        if blocked is not None:  # FAISS holds only pointers to these two.
            bits = ~np.packbits(blocked, bitorder="little")
            how.sel = selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))  # noqa: F841
        _, found = self._fast.search(user_vectors, count, params=how)
        return [items if items[-1] >= 0 else items[items >= 0] for items in found]
