"""The semantic scorer's cost beside the id scorer's, for the top ten on one thread, with random vectors and codes.

python benchmarks/scorers.py
"""

import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from nownext_core.model.windows import Windows
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.semantic.cold_items import RelevanceScale
from nownext_core.retrieval.semantic.retriever import ColdItems, SemanticRetriever

CODEBOOKS, HISTORY = 32, 10


def compare(items: int, width: int, batch: int, per_codebook: bool = False, filtered: bool = False) -> str:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, dtype=np.float32)

    def encode(_: Windows) -> Encoded:
        return encoded

    codes = random.integers(256, size=(items, CODEBOOKS), dtype=np.uint8)
    parts = (encode, normal(CODEBOOKS, 256, width), normal(CODEBOOKS, 256, 8) / 16, codes)
    tenth = ColdItems(items // 10, RelevanceScale([(0.25, 0.3), (512, 0.13)], boost=2))
    retrievers = [
        ExactRetriever(encode, normal(width, items)),
        *(SemanticRetriever(*parts, added, per_codebook) for added in (None, tenth)),
    ]
    blocked = np.arange(items) % 5 > 0 if filtered else None
    taken = np.zeros((30 if items * batch > 10**6 else 300, len(retrievers)))
    for row in taken:
        seen = random.integers(items, size=(batch, HISTORY))
        windows = Windows({"items": seen}, np.full(batch, HISTORY), {})
        question = (windows, [Constraints(blocked, own) for own in seen.tolist()], [10] * batch)
        for turn in random.permutation(len(retrievers)):
            encoded = Encoded(normal(batch, width * (CODEBOOKS if turn and per_codebook else 1)))
            retrievers[turn].top(*question)  # A server has one scorer in the processor's cache, not three.
            started = time.perf_counter()
            retrievers[turn].top(*question)
            row[turn] = time.perf_counter() - started
    plain, with_new = np.median(taken[:, 1:] / taken[:, :1], axis=0)
    return f"by id {1000 * np.median(taken[:, 0]):.2f} ms; semantic {plain:.2f}×, with a tenth added {with_new:.2f}×"


def main() -> None:
    with threadpool_limits(1):
        for items, batch in product((3000, 12_101, 200_000), (1, 32)):
            print(f"{items:,} items, batch of {batch}")
            print("  The preset, width 128:", compare(items, 128, batch))
            print("  The same, a fifth eligible:", compare(items, 128, batch, filtered=True))
            print("  The paper's heads, width 448:", compare(items, 448, batch, per_codebook=True), flush=True)


if __name__ == "__main__":
    main()
