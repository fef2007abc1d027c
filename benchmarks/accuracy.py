"""The figures of docs/accuracy.md. It takes hours, and goes on from where it was stopped.

    python benchmarks/accuracy.py DATA --out FOLDER [--seeds 0 1 2] [--only beauty]

DATA has a folder for each log, with its interactions.csv.gz and, for rpg, its items.csv.gz.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean

from harness import nownext

AMAZON = {"published": "--stamp event --no-context", "defaults": "", "index-rope": "--encoding index-rope"}
RPG = {
    "rpg-defaults": "--preset rpg",
    **{
        f"rpg-{encoding}": f"--preset rpg --encoding {encoding} --stamp event --keep-seen"
        for encoding in ("rote", "index-ape", "torope-split-dim")
    },
}
SETTINGS = {
    "amazon-beauty": AMAZON | RPG,
    "amazon-toys": AMAZON,
    "amazon-sports": AMAZON,
    "foursquare-nyc": {"defaults": "", "index-rope": "--encoding index-rope"},
    "online-retail": {
        "defaults": "--split time --ties basket",
        "rpg-defaults": "--preset rpg --split time --ties basket",
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", default="", help="run only names such as amazon-toys/defaults that hold this")
    arguments = parser.parse_args()
    found = defaultdict(list)
    for seed in arguments.seeds:
        for log, settings in SETTINGS.items():
            for setting, flags in settings.items():
                if arguments.only in (name := f"{log}/{setting}"):
                    events, run = arguments.data / log / "interactions.csv.gz", arguments.out / f"{name}-{seed}"
                    items = ("--items", events.with_name("items.csv.gz")) if setting in RPG else ()
                    nownext("train", events, "--out", run, "--seed", seed, "--resume", *items, *flags.split())
                    found[name].append(json.loads((run / "run.json").read_text())["card"]["metrics"])
    for name, runs in found.items():
        each = " ".join(f"{run['ndcg@10']:.4f}" for run in runs)
        ndcg, later = (mean(part["ndcg@10"] for part in parts) for parts in (runs, [run["later"] for run in runs]))
        print(f"{name:28} NDCG@10 {ndcg:.4f} ({each}), later {later:.4f}")


if __name__ == "__main__":
    main()
