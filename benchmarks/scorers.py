"""The semantic scorer's cost beside the id scorer's, for the top ten on one thread, with random vectors and codes.

python benchmarks/scorers.py
"""

import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from nownext_core.ranking import Eligibility
from nownext_core.scoring import Ask, Scorer
from nownext_core.semantic.scorer import SemanticScorer
from nownext_core.windows import Windows

CODEBOOKS, HISTORY = 32, 10


def compare(items: int, width: int, batch: int) -> str:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, dtype=np.float32)

    codes = random.integers(256, size=(items, CODEBOOKS), dtype=np.uint8)
    parts = (normal(CODEBOOKS, 256, width), normal(CODEBOOKS, 256, 8) / 16, codes)
    scorers = (Scorer(normal(width, items)), SemanticScorer(*parts), SemanticScorer(*parts, items // 10, bar=0.2))
    taken = np.zeros((30 if items * batch > 10**6 else 300, len(scorers)))
    for row in taken:
        seen = random.integers(items, size=(batch, HISTORY))
        windows = Windows(seen, np.zeros_like(seen), np.full(batch, HISTORY), np.zeros(batch, dtype=np.int64))
        question = ([Ask(10, Eligibility(excluded=own)) for own in seen.tolist()], windows, normal(batch, width))
        for turn in random.permutation(len(scorers)):
            scorers[turn].rank(*question)  # A server has one scorer in the processor's cache, not three.
            started = time.perf_counter()
            scorers[turn].rank(*question)
            row[turn] = time.perf_counter() - started
    plain, with_new = np.median(taken[:, 1:] / taken[:, :1], axis=0)
    return f"by id {1000 * np.median(taken[:, 0]):.2f} ms; semantic {plain:.2f}×, with a tenth added {with_new:.2f}×"


def main() -> None:
    with threadpool_limits(1):
        for width, items, batch in product((64, 128, 448), (12_101, 200_000), (1, 32)):
            print(f"Width {width}, {items:,} items, batch of {batch}: {compare(items, width, batch)}", flush=True)


if __name__ == "__main__":
    main()
