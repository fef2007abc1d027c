"""The figures of docs/accuracy.md. It takes hours, and goes on from where it was stopped.

    python benchmarks/accuracy.py DATA --out FOLDER [--seeds 0 1 2] [--only /shop]

DATA has a folder for each log, with its interactions.csv.gz and its item files.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from harness import NETWORK_ALONE, nownext

SHOP, LAST = "--no-refit", "--split leave-one-out"  # The figures are taken before a refit.
PAPERS = f"{LAST} --stamp event --no-context"
ITEMS, ATTRIBUTES = "--items items.csv.gz", "--items attributes.csv.gz"
TEXT = "--text-model sentence-transformers/all-MiniLM-L6-v2"
ALONE = " ".join(NETWORK_ALONE)
LEAVE_ONE_OUT = {"defaults": LAST, "network": f"{LAST} {ALONE}", "index-rope": f"{LAST} --encoding index-rope {ALONE}"}
AMAZON = {**LEAVE_ONE_OUT, "papers-ids": PAPERS, "papers-attributes": f"{PAPERS} {ATTRIBUTES} {TEXT}"}
RPG = f"{LAST} --preset rpg {ITEMS} {ALONE}"
SETTINGS = {
    "yoochoose": {"shop": SHOP},
    "trivago": {"shop": SHOP, "shop-items": f"{SHOP} {ITEMS}"},
    "taobao": {"shop": f"{SHOP} --target-types purchase"},
    "online-retail": {"shop": f"{SHOP} {ITEMS}"},
    "complete-journey": {"shop": f"{SHOP} {ITEMS} --epochs 2"},
    "amazon-beauty": {
        "shop": f"{SHOP} {ATTRIBUTES}",
        **AMAZON,
        "rpg-defaults": RPG,
        **{
            f"rpg-{encoding}": f"{RPG} --encoding {encoding} --stamp event --keep-seen"
            for encoding in ("rote", "index-ape", "torope-split-dim")
        },
    },
    "amazon-toys": AMAZON,
    "amazon-sports": AMAZON | {"papers-attributes": f"{PAPERS} {ATTRIBUTES}"},  # It has no titles.
    "foursquare-nyc": LEAVE_ONE_OUT,
}


def summary(runs: list[dict[str, Any]]) -> str:
    def average(*parts: str) -> float:
        found = runs
        for part in parts:
            found = [figures[part] for figures in found]
        return mean(figures["ndcg@10"] for figures in found)

    each, baseline = " ".join(f"{run['ndcg@10']:.4f}" for run in runs), runs[0]["verdict"]["against"]
    low, high = (mean(run["verdict"]["interval"][end] for run in runs) for end in (0, 1))
    lines = [
        f"NDCG@10 {average():.4f} ({each}); {baseline} {average('baselines', baseline):.4f}; "
        f"lift {average() / average('baselines', baseline) - 1:+.1%} ({low:+.1%} to {high:+.1%})",
        ", ".join(
            f"{part} {average(part):.4f} "
            f"(baseline {average('baselines', baseline, part):.4f}, {runs[0][part]['cases']:,})"
            for part in ("later", "repeat", "new", "born_after_training")
        ),
        "By frequency: " + ", ".join(f"{part} {average('by_frequency', part):.4f}" for part in runs[0]["by_frequency"]),
    ]
    if "discovery" in runs[0]:
        lines.append(
            f"Discovery {average('discovery'):.4f}; live popularity {average('discovery', 'live_popular'):.4f}"
        )
    return "\n  ".join(lines)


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
                    folder, run = arguments.data / log, arguments.out / f"{name}-{seed}"
                    words = [folder / word if word.endswith(".csv.gz") else word for word in flags.split()]
                    nownext("train", folder / "interactions.csv.gz", "--out", run, "--seed", seed, "--resume", *words)
                    found[name].append(json.loads((run / "run.json").read_text())["card"]["metrics"])
    for name, runs in found.items():
        print(f"{name}\n  {summary(runs)}")


if __name__ == "__main__":
    main()
