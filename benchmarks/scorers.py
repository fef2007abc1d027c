"""The semantic scorer's cost beside the id scorer's, for the top ten on one thread, with random vectors and codes.

python benchmarks/scorers.py
"""

import time
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from nownext_core.model.windows import Windows
from nownext_core.ranking.exact import Ask, Scorer
from nownext_core.ranking.semantic.cold_items import Placing
from nownext_core.ranking.semantic.ranker import Added, SemanticScorer
from nownext_core.ranking.top_k import Eligibility

CODEBOOKS, HISTORY = 32, 10


def compare(items: int, width: int, batch: int, per_codebook: bool = False, filtered: bool = False) -> str:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, dtype=np.float32)

    codes = random.integers(256, size=(items, CODEBOOKS), dtype=np.uint8)
    parts = (normal(CODEBOOKS, 256, width), normal(CODEBOOKS, 256, 8) / 16, codes)
    tenth = Added(items // 10, Placing([(0.25, 0.3), (512, 0.13)], exposure=2))
    scorers = [Scorer(normal(width, items)), *(SemanticScorer(*parts, added, per_codebook) for added in (None, tenth))]
    blocked = np.arange(items) % 5 > 0 if filtered else None
    taken = np.zeros((30 if items * batch > 10**6 else 300, len(scorers)))
    for row in taken:
        seen = random.integers(items, size=(batch, HISTORY))
        windows = Windows(seen, np.zeros_like(seen), np.full(batch, HISTORY), np.zeros(batch, dtype=np.int64))
        asks = [Ask(10, Eligibility(blocked, own)) for own in seen.tolist()]
        for turn in random.permutation(len(scorers)):
            question = (asks, windows, normal(batch, width * (CODEBOOKS if turn and per_codebook else 1)))
            scorers[turn].rank(*question)  # A server has one scorer in the processor's cache, not three.
            started = time.perf_counter()
            scorers[turn].rank(*question)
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
