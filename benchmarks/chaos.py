"""Two replicas under mixed traffic, with random faults. It takes about 15 minutes.

    PYTHONPATH=tests python benchmarks/chaos.py [--faults 200] [--losses 1000] [--seed 0]

--faults hit a Redis cluster of six nodes. --losses hit one Redis with its own defaults, which loses what it holds.
It fails on a 500, a lost or doubled event, an erased user who is back, or a cluster's recovery of over 5 s.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from harness import nownext
from support.chaos import run_chaos
from support.logs import shop_rows, write_csv
from support.losses import run_losses

MODELS = "rote", "torope-split-dim"
LONGEST_RECOVERY_SECONDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--losses", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = write_csv(folder / "log.csv", shop_rows())
        for name in MODELS:
            nownext("train", log, "--out", folder / f"{name}-run", "--preset", "tiny", "--encoding", name, "--trends")
            nownext("export", folder / f"{name}-run", "--out", folder / name)
        problems = on_a_cluster(folder, arguments.faults, arguments.seed) if arguments.faults else []
        if arguments.losses:
            (folder / "losses").mkdir()
            found = run_losses(folder / "losses", folder / MODELS[0], arguments.losses, 50, arguments.seed)
            print(", ".join(f"{count:,} {name}" for name, count in sorted(found.counts.items())))
            print(f"Whole again after {median(found.recoveries):.1f} s, and {max(found.recoveries):.1f} s at most")
            problems += found.problems
    print(f"{len(problems)} problems")
    if problems:
        raise SystemExit("\n".join(problems))


def on_a_cluster(folder: Path, faults: int, seed: int) -> list[str]:
    found = run_chaos(folder, folder, MODELS, faults, seed)
    problems = found.problems
    for kind, seconds in found.recoveries.items():
        print(f"{kind}: {len(seconds)} faults; normal after {median(seconds):.2f} s, and {max(seconds):.2f} s at most")
        problems += [f"a slow recovery after {kind}"] * (max(seconds) > LONGEST_RECOVERY_SECONDS)
    print("Replies: " + ", ".join(f"{count:,} with {status}" for status, count in sorted(found.statuses.items())))
    print(f"Of {found.acknowledged:,} acknowledged events, {found.lost} are lost")
    return problems


if __name__ == "__main__":
    main()
