"""The figures of the shop logs in docs/accuracy.md. A seed takes about half an hour on one core.

It goes on from where it was stopped.

    python benchmarks/accuracy.py DATA --out FOLDER [--seeds 0 1 2] [--only taobao]

DATA has a folder for each log, with its interactions.csv.gz and its item files.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from harness import nownext

SHOP = "--no-refit"  # The figures are taken before a refit.
ITEMS = "--items items.csv.gz"
SETTINGS = {
    "yoochoose": SHOP,
    "trivago": f"{SHOP} {ITEMS}",
    "taobao": f"{SHOP} --target-types purchase",
    "online-retail": f"{SHOP} {ITEMS}",
    "complete-journey": f"{SHOP} {ITEMS} --epochs 2",
    "amazon-beauty": f"{SHOP} --items attributes.csv.gz",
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
    parser.add_argument("--only", default="", help="run only the logs whose names hold this")
    arguments = parser.parse_args()
    found = defaultdict(list)
    for seed in arguments.seeds:
        for name, flags in SETTINGS.items():
            if arguments.only in name:
                folder = arguments.data / name
                run = arguments.out / f"{name}-{seed}"
                words = [folder / word if word.endswith(".csv.gz") else word for word in flags.split()]
                nownext("train", folder / "interactions.csv.gz", "--out", run, "--seed", seed, "--resume", *words)
                found[name].append(json.loads((run / "run.json").read_text())["card"]["metrics"])
    for name, runs in found.items():
        print(f"{name}\n  {summary(runs)}")


if __name__ == "__main__":
    main()
