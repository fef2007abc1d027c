"""Does the service give the accuracy that `evaluate` prints?

Trains with the defaults, exports, loads all but each user's last event into Redis, and asks for each held-out
event over HTTP, at its time. Fails if the two HR@10 differ by more than 0.002.

    python benchmarks/replay.py LOG [--run RUN]
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

import httpx
import numpy as np

from harness import nownext, redis_server, server
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, split_log
from nownext_core.evaluation.metrics import MISS, summarise
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import progress_bar

TOLERANCE = 0.002


def write_without(log: Log, cases: Cases, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("user_id", "item_id", "timestamp"))
        for event in np.setdiff1d(np.arange(len(log)), cases.targets):
            writer.writerow((log.user_ids[log.users[event]], log.item_ids[log.items[event]], log.times[event] / 1000))


def served_ranks(url: str, log: Log, cases: Cases) -> list[int]:
    ranks = []
    with httpx.Client(base_url=url, trust_env=False) as http, progress_bar() as bar:
        for target in bar.track(cases.targets, description="Replaying"):
            request = {"user_id": log.user_ids[log.users[target]], "at": log.times[target] / 1000}
            reply = http.post("/recommend", json=request).raise_for_status().json()
            shown, wanted = [item["item_id"] for item in reply["items"]], log.item_ids[log.items[target]]
            ranks.append(shown.index(wanted) + 1 if wanted in shown else MISS)
    return ranks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--run", type=Path, help="a run that was trained on this log with the defaults")
    arguments = parser.parse_args()
    log = read_log(arguments.log, LogOptions())
    cases = split_log(log, "leave-one-out", "ordered").test
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if arguments.run is None:
            nownext("train", arguments.log, "--out", folder / "run", "--ties", "ordered")
        nownext("export", arguments.run or folder / "run", "--out", folder / "bundle")
        offline = json.loads(nownext("evaluate", folder / "bundle", arguments.log, "--json"))
        write_without(log, cases, folder / "earlier.csv")
        with redis_server(folder) as store:
            nownext("load", folder / "earlier.csv", "--store", store)
            with server("--model", f"a={folder / 'bundle'}", "--store", store) as (url, _):
                served = summarise(np.array(served_ranks(url, log, cases)))
    for name, figures in (("evaluate", offline), ("served", served)):
        print(f"{name:9} HR@10 {figures['hr@10']:.4f}  NDCG@10 {figures['ndcg@10']:.4f}  {figures['cases']:,} cases")
    if abs(served["hr@10"] - offline["hr@10"]) > TOLERANCE:
        raise SystemExit(f"The two differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
