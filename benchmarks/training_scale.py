"""One epoch of `train`, with the defaults, on a generated log and on a tenth of it.

python benchmarks/training_scale.py [--events 10000000] [--items 200000]
"""

import argparse
import json
import tempfile
from pathlib import Path

from generated import measured, write_log
from harness import NETWORK_ALONE, NOWNEXT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=200_000)
    arguments = parser.parse_args()
    for events in (arguments.events // 10, arguments.events):
        with tempfile.TemporaryDirectory() as scratch:
            log, run = write_log(Path(scratch, "log.csv"), events, arguments.items), Path(scratch, "run")
            seconds, memory, _ = measured(
                [*NOWNEXT, "train", log, "--out", run, "--split", "leave-one-out", "--epochs", 1, *NETWORK_ALONE]
            )
            epoch = json.loads((run / "run.json").read_text())["epochs"][0]["seconds"]
            print(f"{events:,} events: epoch {epoch:.0f} s, whole command {seconds:.0f} s, {memory:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
