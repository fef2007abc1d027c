"""Does the service give the accuracy that `evaluate` prints?

    python benchmarks/replay.py RUN LOG [--rate 30]

RUN was trained on LOG with --split time. Redis gets the events before the test period. Each later event is first asked
for over HTTP, at its time, and only then posted. Fails if the two NDCG@10 differ by more than 2%.

A worker's counts are about a second old. At a high rate that second holds many events, and accuracy falls.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from harness import nownext, redis_server, server
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import MISS, Requests, summarise
from nownext_core.logs.reader import read_log
from nownext_core.util.arrays import Ints
from nownext_core.util.progress import progress_bar
from nownext_training.run import Run

TOLERANCE = 0.02


def event_at(log: Log, place: int) -> dict[str, Any]:
    return {
        "user_id": log.user_ids[log.users[place]],
        "item_id": log.item_ids[log.items[place]],
        "timestamp": int(log.times[place]),
        "type": log.type_names[log.types[place]],
    }


def served_ranks(url: str, log: Log, cases: Cases, later: Ints, rate: float) -> Ints:
    requests, asked_before = Requests(log, cases), {}
    for row, end in enumerate(requests.firsts.ends.tolist()):
        asked_before.setdefault(end, []).append(row)
    lists: list[list[str]] = [[] for _ in range(len(requests))]
    with httpx.Client(base_url=url, trust_env=False) as http, progress_bar() as bar:
        started = time.monotonic()
        for count, place in enumerate(bar.track(later.tolist(), description="Replaying")):
            time.sleep(max(started + count / rate - time.monotonic(), 0))
            for row in asked_before.get(place, ()):
                target = event_at(log, requests.firsts.targets[row])
                body = {"user_id": target["user_id"], "at": target["timestamp"], "target_type": target["type"]}
                reply = http.post("/recommend", json=body).raise_for_status().json()
                lists[row] = [item["item_id"] for item in reply["items"]]
            http.post("/events", json={"events": [event_at(log, place)]}).raise_for_status()
    pairs = zip(requests.rows, (log.item_ids[item] for item in log.items[cases.targets]), strict=True)
    return np.array([lists[row].index(wanted) + 1 if wanted in lists[row] else MISS for row, wanted in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--rate", type=float, default=30, help="events a second")
    arguments = parser.parse_args()
    card = Run(arguments.run).record().card
    if card.split != "time" or card.refit:
        raise SystemExit("Train the run with --no-refit.")
    log = card.readable(read_log(arguments.log, card.log_options))
    cases, by_time = card.split_log(log).test, np.argsort(log.times, kind="stable")
    earlier, later = np.split(by_time, [np.searchsorted(log.times[by_time], log.times[cases.targets].min())])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        nownext("export", arguments.run, "--out", folder / "bundle")
        offline = json.loads(nownext("evaluate", folder / "bundle", arguments.log, "--json"))
        with (folder / "earlier.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(event_at(log, 0)))
            writer.writeheader()
            writer.writerows(event_at(log, place) for place in earlier)
        with redis_server(folder) as store:
            nownext("load", folder / "earlier.csv", "--store", store)
            with server("--model", f"a={folder / 'bundle'}", "--store", store) as (url, _):
                served = summarise(served_ranks(url, log, cases, later, arguments.rate))
    for name, figures in (("evaluate", offline), ("served", served)):
        print(f"{name:9} HR@10 {figures['hr@10']:.4f}  NDCG@10 {figures['ndcg@10']:.4f}  {figures['cases']:,} cases")
    if abs(served["ndcg@10"] / offline["ndcg@10"] - 1) > TOLERANCE:
        raise SystemExit(f"The two differ by more than {TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
