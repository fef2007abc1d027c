"""How often the gate of `retrain` lets a model go live, by simulation on real users' results.

    python benchmarks/gate.py LOG --out FOLDER

Two models that differ only in their seed learn the first 60% of the log, and rank the rest. A simulated user is a real
one, and a coin says which model is the new one. So the two are equally good. A worse model then loses a tenth of its
hits: each one by chance, or all those of one user in ten.
"""

import argparse
from pathlib import Path

import numpy as np

from nownext.retraining.gate import FEWEST_USERS, MARGIN, decide, rules_out_a_loss, user_weeks
from nownext_core.evaluation.against import ranks_as_served, shared_cases
from nownext_core.evaluation.metrics import MISS, ndcg
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.arrays import expand_ranges

TRIES = {"hits": 500, "users": 500, "none": 100}  # For each kind of loss.
NIGHTS = 30


def rank_twice(path: Path, out: Path) -> None:
    from nownext_training.fit.trainer import train
    from nownext_training.hardware import Hardware, find_device
    from nownext_training.run import Run
    from nownext_training.setup.job import JobSpec, plan_job

    log = read_log(path, LogOptions())
    cut = int(np.quantile(log.times, 0.6))
    ranks = {}
    for seed, name in enumerate("ab"):
        spec = JobSpec(log.where(log.times < cut), LogOptions(), {"split": "time", "refit": False, "seed": seed})
        train(plan_job(spec), out / name, Hardware(find_device("cpu")), resume=True)
        model = Run(out / name).model()
        cases = shared_cases(model.card, model.card, log, cut)
        ranks[name] = ranks_as_served(model, log, cases)
    np.savez(out / "ranks.npz", users=log.users[cases.targets], times=log.times[cases.targets], **ranks)


class Shop:
    """Draws users from a log's."""

    def __init__(self, file: Path) -> None:
        found = np.load(file)
        users = user_weeks(found["users"], found["times"])
        self.ranks = np.stack([found["a"], found["b"]])[:, np.argsort(users, kind="stable")]
        self.sizes = np.bincount(users)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.random = np.random.default_rng(0)

    def first_pass(self, loss: str, windows: list[slice]) -> int:
        """Return the number of the first window of users on which the new model goes live, or 0."""
        count = windows[-1].stop
        drawn = self.random.integers(len(self.sizes), size=count)
        users, cases = expand_ranges(self.starts[drawn], self.sizes[drawn])
        coin = self.random.integers(2, size=count)[users]
        new = self.ranks[coin, cases]
        live = self.ranks[1 - coin, cases]
        if loss == "hits":
            new[self.random.random(len(new)) < MARGIN] = MISS
        if loss == "users":
            new[(self.random.random(count) < MARGIN)[users]] = MISS
        sums = np.stack([np.bincount(users, ndcg(ranks, 10)) for ranks in (new, live)])
        for number, window in enumerate(windows, 1):
            if window.stop - window.start >= FEWEST_USERS and rules_out_a_loss(*sums[:, window]):  # The quick part.
                own = slice(*np.searchsorted(users, [window.start, window.stop]))
                if decide(users[own] - window.start, new[own], live[own]).result == "live":
                    return number
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if not (arguments.out / "ranks.npz").exists():
        rank_twice(arguments.log, arguments.out)
    shop = Shop(arguments.out / "ranks.npz")
    for users in (30, 100, 300, 1000):
        for loss in TRIES:
            passes = [shop.first_pass(loss, [slice(0, users)]) for _ in range(TRIES[loss])]
            print(f"One try on {users} users, loss {loss}: {np.mean(passes):.1%} go live", flush=True)
    for users in (10, 100):
        newer_halves = [slice(users * night // 2, users * night) for night in range(1, NIGHTS + 1)]
        for loss in TRIES:
            nights = np.array([shop.first_pass(loss, newer_halves) for _ in range(TRIES[loss])])
            median = np.median(np.where(nights, nights, np.inf))
            print(
                f"{NIGHTS} nights of {users} users, loss {loss}: {np.mean(nights > 0):.1%} go live, "
                f"half of all by night {median:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
