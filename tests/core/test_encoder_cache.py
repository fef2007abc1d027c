"""A server's batches and its long lists run in different threads, and share one cache of keys and values."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from cachetools import LRUCache

from nownext_core.bundle.encoder import CachingEncoder
from nownext_core.model.runtime import open_graph
from nownext_core.model.windows import Windows

_GRAPH = """<ir_version: 8, opset_import: ["": 17]>
encoder (int64[1, L] items, int64[1] lengths, float[1, 1, 1, P, 1] past)
    => (float[1, L] user_vectors, float[1, 1, 1, L, 1] added) <int64[3] axes = {1, 2, 4}> {
    user_vectors = Cast<to = 1>(items)
    added = Unsqueeze(user_vectors, axes)
}"""


class _InterruptedCache(LRUCache):
    """Gives other threads a turn in the middle of each change."""

    def __delitem__(self, key):
        time.sleep(0.001)
        super().__delitem__(key)


def test_threads_can_share_the_cache():
    graph = open_graph(onnx.parser.parse_model(_GRAPH).SerializeToString(), "cpu", threads=1)
    encoder = CachingEncoder(graph, {}, cache_bytes=40)
    encoder.cache = _InterruptedCache(encoder.cache.maxsize, encoder.cache.getsizeof)

    def encode(item):
        return encoder.encode(Windows({"items": np.full((1, 5), item)}, np.array([5]), {})).user_vectors[0, 0]

    items = [0, 1, 2] * 30
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(encode, items)) == items
