"""The papers' tables, at a size that two cores allow. It goes on from where it was stopped.

    python benchmarks/papers.py DATA --out FOLDER [--seeds 3] [--only table|ratios|ablation]

DATA has a folder for each log, with its interactions.csv.gz. Request context and the repeat boost are off, as
neither paper has them, and every row of a table has the same size.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

from harness import NETWORK_ALONE, nownext

TABLE = "index-ape,index-time-ape,relative-bias,index-rope,time-rope,index-rope-time-ape,torope-early"
TABLE += ",torope-split-head,torope-split-dim"
ABLATION = "index-ape,rote-timestamp,rote-y,rote-ym,rote"
RATIOS = {"torope-split-dim": (0.1, 0.3, 0.9), "torope-split-head": (0.3, 0.9)}  # Of four heads, 0.1 is 0.3.
SHORT = "split = 'leave-one-out'\nepochs = 12\naverage_epochs = 2\nrepeats = false\ncontext = false\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=("table", "ratios", "ablation"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def run(command: str, log: str, name: str, settings: str, *flags: object) -> str:
        config = arguments.out / f"{name}.toml"
        config.write_text(SHORT + settings)
        events, folder = arguments.data / log / "interactions.csv.gz", arguments.out / name
        return nownext(command, events, "--out", folder, "--preset", "sasrec", "--config", config, *flags)

    if arguments.only in (None, "table"):
        print(run("compare", "foursquare-nyc", "table", "heads = 4", "--encodings", TABLE, "--seeds", arguments.seeds))
    for encoding, ratios in RATIOS.items() if arguments.only in (None, "ratios") else ():
        for ratio in ratios:
            found = []
            for seed in range(arguments.seeds):
                name, flags = (
                    f"{encoding}-{ratio}-{seed}",
                    ("--encoding", encoding, "--seed", seed, "--resume", *NETWORK_ALONE),
                )
                run("train", "foursquare-nyc", name, f"heads = 4\nsplit_ratio = {ratio}", *flags)
                found.append(json.loads((arguments.out / name / "run.json").read_text())["card"]["metrics"]["ndcg@10"])
            print(f"{encoding} at {ratio}: NDCG@10 {mean(found):.4f}", flush=True)
    if arguments.only in (None, "ablation"):
        flags = ("--encodings", ABLATION, "--seeds", arguments.seeds, "--stamp", "event")
        print(run("compare", "amazon-toys", "ablation", "", *flags))


if __name__ == "__main__":
    main()
