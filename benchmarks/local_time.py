"""What local time adds, on check-ins from several cities. It goes on from where it was stopped.

    python benchmarks/local_time.py LOG ITEMS --out FOLDER [--seeds 0 1 2]

A venue gives its time zone away, so its category stands for it. LOG has a column utc_offset_minutes.
"""

import argparse
from pathlib import Path

import duckdb
import numpy as np

from harness import nownext
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay
from nownext_core.evaluation.verdict import judge
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.run import Run

BY_CATEGORY = """
    SELECT user_id, categories AS item_id, timestamp, utc_offset_minutes
    FROM read_csv($log) JOIN read_csv($items) USING (item_id) ORDER BY user_id, timestamp, categories
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    events = arguments.out / "log.csv"
    duckdb.sql(BY_CATEGORY, params={"log": str(arguments.log), "items": str(arguments.items)}).write_csv(str(events))
    log, ranks, users = read_log(events, LogOptions()), {}, []
    for flag in ("--local-time", "--no-local-time"):
        found, users = [], []
        for seed in arguments.seeds:
            folder = arguments.out / f"{flag[2:]}-{seed}"
            nownext("train", events, "--out", folder, "--no-refit", "--seed", seed, "--resume", flag)
            model = Run(folder).model()
            cases = model.card.split_log(log).test
            found.append(Replay(model, log).ranks(cases).ranks)
            users.append(log.users[cases.targets])
        ranks[flag] = np.concatenate(found)
        print(f"{flag}: NDCG@10 {summarise(ranks[flag])['ndcg@10']:.4f}; {model.card.metrics['verdict']}")
    gain = judge(np.concatenate(users), ranks["--local-time"], {"UTC": ranks["--no-local-time"]})
    print("Gain {:+.1%}, 95% interval over users {:+.1%} to {:+.1%}".format(gain["lift"], *gain["interval"]))


if __name__ == "__main__":
    main()
