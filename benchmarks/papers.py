"""The papers' tables, at a size that two cores allow. It goes on from where it was stopped.

    python benchmarks/papers.py DATA --out FOLDER [--seeds 3] [--only table|ablation]

DATA has a folder for each log, with its interactions.csv.gz. Request context and the repeat boost are off, as
neither paper has them, and every row of a table has the same size.
"""

import argparse
from pathlib import Path

from harness import nownext

TABLE = "index-ape,index-time-ape,relative-bias,index-rope,time-rope,index-rope-time-ape,torope-early"
TABLE += ",torope-split-head,torope-split-dim"
ABLATION = "index-ape,rote-timestamp,rote-y,rote-ym,rote"
SHORT = "split = 'leave-one-out'\nepochs = 12\naverage_epochs = 2\nrepeats = false\ncontext = false\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=("table", "ablation"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def run(command: str, log: str, name: str, settings: str, *flags: object) -> str:
        config = arguments.out / f"{name}.toml"
        config.write_text(SHORT + settings)
        events, folder = arguments.data / log / "interactions.csv.gz", arguments.out / name
        return nownext(command, events, "--out", folder, "--preset", "sasrec", "--config", config, *flags)

    if arguments.only in (None, "table"):
        print(run("compare", "foursquare-nyc", "table", "heads = 4", "--encodings", TABLE, "--seeds", arguments.seeds))
    if arguments.only in (None, "ablation"):
        flags = ("--encodings", ABLATION, "--seeds", arguments.seeds, "--stamp", "event")
        print(run("compare", "amazon-toys", "ablation", "", *flags))


if __name__ == "__main__":
    main()
