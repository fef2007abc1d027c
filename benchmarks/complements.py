"""Hide one item of each later basket. Do the complements find it more often than simple counts do?

    python benchmarks/complements.py LOG [--validation]

Everything is counted on the training period of --split time. A hidden item that is newer than that is a miss for all.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import sparse

from nownext_core.data.splits import split_log
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.event_types import EventTypes
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import progress_bar
from nownext_training.data.baskets import basket_events, fit_complements, number_baskets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--validation", action="store_true", help="use those baskets, and not the test period's")
    arguments = parser.parse_args()
    log, random = read_log(arguments.log, LogOptions()), np.random.default_rng(0)
    bought, count = basket_events(log, EventTypes()), len(log.item_ids)
    split, numbers = split_log(log, "time", "basket", bought), number_baskets(log.users, log.times)
    past = split.training & bought
    ours = fit_complements(log.users[past], log.items[past], log.times[past], count)
    assert ours
    baskets = sparse.csr_array((np.ones(past.sum()), (numbers[past], log.items[past])), (numbers[-1] + 1, count)).sign()
    together, popular, lately = (baskets.T @ baskets).tocsr(), baskets.sum(axis=0), log.recent_popularity(past)

    def complements(basket: list[int]) -> Floats:
        weights = np.zeros(count, dtype=np.float32)
        ours.add_weights(np.array(basket), weights)
        return weights + ours.priors + (weights > 0)  # Filler comes last.

    methods = {
        "Complements": complements,
        "Co-occurrence counts": lambda basket: together[basket].sum(axis=0) + popular / (1 + popular.max()),
        "Popular": lambda _: popular,
        "Popular lately": lambda _: lately,
    }

    first, end = (log.times[cases.targets].min() for cases in (split.validation, split.test))
    later = np.flatnonzero(
        bought & ((log.times >= first) & (log.times < end) if arguments.validation else log.times >= end)
    )
    asked = [np.unique(log.items[part]) for part in np.split(later, np.flatnonzero(np.diff(numbers[later])) + 1)]
    asked = [random.permutation(basket) for basket in asked if len(basket) > 1]
    ranks = np.empty((len(methods), len(asked)))
    with progress_bar() as bar:
        for case, (hidden, *rest) in enumerate(bar.track(asked, description="Baskets")):
            for row, method in enumerate(methods.values()):
                scores = np.array(method(rest), dtype=float)
                scores[rest] = -np.inf
                ranks[row, case] = np.count_nonzero(scores >= scores[hidden]) if popular[hidden] else np.inf
    gains = np.where(ranks <= 10, 1 / np.log2(1 + ranks), 0)
    print(f"{len(asked):,} baskets")
    for name, own, found in zip(methods, gains, ranks <= 10, strict=True):
        error = np.std(gains[0] - own) / np.sqrt(len(asked))
        print(
            f"{name}: NDCG@10 {own.mean():.4f}, HR@10 {found.mean():.4f}; standard error of the difference {error:.4f}"
        )


if __name__ == "__main__":
    main()
