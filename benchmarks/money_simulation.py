"""A/A tests on real baskets: how often one ever declares a winner, and how many users CUPED saves.

    PYTHONPATH=tests python benchmarks/money_simulation.py LOG

LOG has a column `price`. Each of its users is exposed at the start of several weeks, and the horizon is a week.
A test draws 50,000 of those exposures, and is looked at after every 500.
"""

import argparse
from pathlib import Path

import numpy as np

from nownext_core.api.plans import Goal
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import WEEK
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import progress_bar
from nownext_service.experiments.measuring import measure
from support.simulation import money_looks

TESTS, USERS, USERS_A_LOOK, EXPOSURES_A_USER = 1000, 50_000, 500, 6


def measured(path: Path, goals: list[Goal]) -> list[np.ndarray]:
    """For each goal, [exposures, the four measures], as the service reads them from histories."""
    log, random, found = read_log(path, LogOptions(value_col="price")), np.random.default_rng(0), []
    weeks = np.arange(log.times.min() + 8 * WEEK, log.times.max() - WEEK, WEEK)
    with progress_bar() as bar:
        for start, end in bar.track(list(zip(log.offsets, log.offsets[1:], strict=False)), description="Users"):
            times, baskets = np.unique(log.times[start:end], return_inverse=True)
            totals = np.bincount(baskets, np.nan_to_num(log.values[start:end]))
            history = History.of(
                Event("basket", t, "buy", v) for t, v in zip(times.tolist(), totals.tolist(), strict=True)
            )
            for time in random.choice(weeks, EXPOSURES_A_USER, replace=False).tolist():
                found.append([measure(goal, time, history, History()) for goal in goals])
    return list(np.array(found, dtype=float).swapaxes(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    money, activity = measured(parser.parse_args().log, [Goal(metric=m, horizon="7d") for m in ("value", "event")])
    random = np.random.default_rng(0)
    for name, outcomes, before, huge in (
        ("Value", money[:, 1], money[:, 3], 0.0),
        ("Value, and one order in 1,000 is 300 times as large", money[:, 1], money[:, 3], 0.001),
        ("Any event", activity[:, 0], activity[:, 3], 0.0),
    ):
        for share in (0.5, 0.05):
            declared, needed = [], []
            for _ in range(TESTS):
                drawn, treated = random.integers(len(outcomes), size=USERS), random.random(USERS) < share
                own, is_money = outcomes[drawn] * np.where(random.random(USERS) < huge, 300, 1), name != "Any event"
                tests = [[*money_looks(own, x, treated, USERS_A_LOOK, is_money)] for x in (0 * own, before[drawn])]
                declared.append([any(look.sign for look in test) for test in tests])
                plain, adjusted = ((test[-1].high or np.inf) - test[-1].low for test in tests)
                needed.append((adjusted / plain) ** 2)
            plain, adjusted = np.mean(declared, axis=0)
            print(
                f"{name}; {share:.0%} in the arm: {adjusted:.1%} ever declare a winner, and {plain:.1%} without CUPED. "
                f"With it, the same interval needs {1 - np.nanmedian(needed):.0%} fewer users",
                flush=True,
            )


if __name__ == "__main__":
    main()
