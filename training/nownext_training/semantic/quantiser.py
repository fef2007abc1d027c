"""From item vectors to codes: whitening, then product quantisation. It needs no PyTorch."""

import math
from typing import NamedTuple

import faiss
import numpy as np

from nownext_core.errors import NownextError
from nownext_core.util.arrays import Bytes, Floats

_DIMENSIONS_A_CODEBOOK = 8
_ITEMS_A_PARAMETER = 8  # With fewer for each dimension or code, every item ends up as far from one as from another.
_LEAST_VARIANCE = 1e-4  # Of the largest. Whitening would blow anything weaker up into noise.
_MOST_VECTORS = 2**16


class Quantiser(NamedTuple):
    """Turns vectors into codes. It is plain arrays, as FAISS's own files could change between its releases."""

    mean: Floats  # [dimensions]
    projection: Floats  # [dimensions, codebooks * part width]
    centroids: Floats  # [codebooks, codes, part width]

    def encode(self, vectors: Floats) -> Bytes:
        """[items, codebooks]"""
        codebooks, codes, _ = self.centroids.shape
        product = faiss.ProductQuantizer(self.projection.shape[1], codebooks, int(math.log2(codes)))
        faiss.copy_array_to_vector(self.centroids.ravel(), product.centroids)
        packed = product.compute_codes(whitened(vectors, self.mean, self.projection))
        unpacked: Bytes = faiss.unpack_bitstrings(packed, codebooks, product.nbits).astype(np.uint8)
        return unpacked


def whitened(vectors: Floats, mean: Floats, projection: Floats) -> Floats:
    projected = (vectors - mean) @ projection
    unit: Floats = projected / (np.linalg.norm(projected, axis=1, keepdims=True) + np.float32(1e-12))
    return unit


def fit_quantiser(vectors: Floats, codebooks: int) -> Quantiser:
    random = np.random.default_rng(0)
    if len(vectors) > _MOST_VECTORS:
        vectors = random.choice(vectors, _MOST_VECTORS, replace=False)
    if (vectors == vectors[0]).all():
        raise NownextError("All items have the same text or vector, so codes cannot tell them apart. Check --items.")
    affordable = max(len(vectors) // _ITEMS_A_PARAMETER, 2)
    variances, axes = np.linalg.eigh(np.cov(vectors.T))  # Weakest first.
    strong = np.count_nonzero(variances > _LEAST_VARIANCE * variances[-1])
    kept = min(int(strong), affordable, codebooks * _DIMENSIONS_A_CODEBOOK)
    # A rotation gives every codebook a like share, also of fewer dimensions than there are codebooks.
    rotation = np.linalg.qr(random.normal(size=(codebooks * math.ceil(kept / codebooks), kept))).Q.T
    projection = (axes[:, -kept:] / np.sqrt(variances[-kept:]) @ rotation).astype(np.float32)
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    product = faiss.ProductQuantizer(projection.shape[1], codebooks, min(int(math.log2(affordable)), 8))
    product.cp.min_points_per_centroid = 1
    product.train(whitened(vectors, mean, projection))
    return Quantiser(mean, projection, faiss.vector_to_array(product.centroids).reshape(codebooks, product.ksub, -1))
