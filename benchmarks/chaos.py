"""Two replicas and a Redis cluster of six nodes under mixed traffic, with random faults. It takes about 10 minutes.

    PYTHONPATH=tests python benchmarks/chaos.py [--faults 200] [--seed 0]

It fails on a 500, a doubled event, a loss that no failover explains, or a recovery of over 5 s.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from harness import nownext
from support.chaos import run_chaos
from support.logs import shop_rows, write_csv

MODELS = "rote", "torope-split-dim"
LONGEST_RECOVERY_SECONDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = write_csv(folder / "log.csv", shop_rows())
        for name in MODELS:
            nownext("train", log, "--out", folder / f"{name}-run", "--preset", "tiny", "--encoding", name, "--trends")
            nownext("export", folder / f"{name}-run", "--out", folder / name)
        found = run_chaos(folder, folder, MODELS, arguments.faults, arguments.seed)
    problems = found.problems
    for kind, seconds in found.recoveries.items():
        print(f"{kind}: {len(seconds)} faults; normal after {median(seconds):.2f} s, and {max(seconds):.2f} s at most")
        problems += [f"a slow recovery after {kind}"] * (max(seconds) > LONGEST_RECOVERY_SECONDS)
    print("Replies: " + ", ".join(f"{count:,} with {status}" for status, count in sorted(found.statuses.items())))
    print(f"Of {found.acknowledged:,} acknowledged events, {found.lost} are lost")
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
