"""`inspect`, `train`, `export` and `load` with their defaults, on generated logs with an item for every hundred events.

    python benchmarks/training_scale.py [--events 1000000 10000000 100000000] [--steps inspect train redis sqlite]
        [--event-ids]

Each command runs on one core. `train` takes a hundredth of the steps of one epoch and of the refit, tests on 10,000
cases, and does all else in full. `load` also writes the journal, and then both are read as `retrain` does.
Redis's own use is not counted.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from generated import measured, write_log
from harness import NOWNEXT, redis_server

SHARE_OF_AN_EPOCH = 0.01


def inspect(log: Path, _: Path) -> None:
    print(f"  inspect: {measured([*NOWNEXT, 'inspect', log])}", flush=True)


def train(log: Path, folder: Path) -> None:
    command = sys.executable, Path(__file__).with_name("part_of_an_epoch.py"), SHARE_OF_AN_EPOCH
    usage = measured([*command, "train", log, "--out", folder / "run", "--epochs", 1])
    events, seconds = map(float, re.findall(r"Steps: (\d+) events in (\S+) s", usage.output)[0])
    print(f"  train: {usage}; the steps took {seconds / events * 1e6:.0f} s of CPU for a million events", flush=True)
    print(f"  export: {measured([*NOWNEXT, 'export', folder / 'run', '--out', folder / 'bundle'])}", flush=True)


def load(log: Path, folder: Path, store: str) -> None:
    usage = measured([*NOWNEXT, "load", log, "--store", store, "--journal", folder / "journal"])
    print(f"  load into {store.partition(':')[0]}: {usage}. {usage.output.strip()}", flush=True)
    usage = measured([sys.executable, Path(__file__).with_name("stored_events.py"), store, folder / "journal"])
    print(f"  retrain's reading of it: {usage}. {usage.output.strip()}", flush=True)


def load_redis(log: Path, folder: Path) -> None:
    with redis_server(folder) as url:
        load(log, folder, url)


def load_sqlite(log: Path, folder: Path) -> None:
    load(log, folder, f"sqlite:///{folder}/store.db")


def main() -> None:
    steps = {"inspect": inspect, "train": train, "redis": load_redis, "sqlite": load_sqlite}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[10**6, 10**7, 10**8])
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--event-ids", action="store_true", help="give each row an id of 32 characters")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
    for events in arguments.events:
        print(f"{events:,} events, {events // 100:,} items", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            log = write_log(Path(scratch, "log.csv"), events, events // 100, event_ids=arguments.event_ids)
            for name in arguments.steps:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    steps[name](log, Path(folder))


if __name__ == "__main__":
    main()
