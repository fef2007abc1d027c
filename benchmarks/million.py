"""A server with a million items beside one with 12,000. It needs wrk and two cores.

    python benchmarks/million.py FOLDER [--only-train]

It first trains both models for one epoch, with the default signals, and keeps them in FOLDER. That takes a quarter of
an hour. The logs are generated, and have as many events for each item.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
import numpy as np

from generated import EVENTS_A_USER, write_log
from harness import nownext, redis_server
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.retrieval.exact import ExactRetriever
from racing import Started, ours, race

SIZES = {"12,000 items": 13_800, "a million items": 1_150_000}  # Some items get no event.
_EVENTS_AN_ITEM = 3.5
_QUICK = "epochs = 1\nrefit = false\nranker_requests = 10000\nvalidation_cases = 2000\nbatch_events = {}\n"
_STEPS_AN_EPOCH = 125
_USERS_TO_ASK = 50_000
_LISTS_TO_COMPARE = 300


def prepare(folder: Path, items: int) -> None:
    if not (folder / "bundle").exists():
        folder.mkdir(parents=True, exist_ok=True)
        events = int(items * _EVENTS_AN_ITEM)
        write_log(folder / "log.csv", events, items)
        (folder / "quick.toml").write_text(_QUICK.format(events // _STEPS_AN_EPOCH))
        nownext("train", folder / "log.csv", "--out", folder / "run", "--config", folder / "quick.toml", "--resume")
        nownext("export", folder / "run", "--out", folder / "bundle")


def kept_by_the_index(folder: Path) -> float:
    """Return the share of the top ten that stays, against the same model when it scores every item."""
    query = "SELECT list((item_id, timestamp)) FROM read_csv(?) GROUP BY user_id ORDER BY hash(user_id) LIMIT ?"
    users = duckdb.execute(query, [str(folder / "log.csv"), _LISTS_TO_COMPARE]).fetchall()
    histories = [History.of(Event(item_id, time * 1000) for item_id, time in events) for (events,) in users]
    requests = [Request(RecommendOptions(exclude_seen=True), history, now()) for history in histories]
    bundle = Bundle(folder / "bundle")
    recommender = Recommender(bundle)
    with_index = recommender.recommend(requests)
    recommender.model.retriever = ExactRetriever(bundle.encoder.encode, bundle.retriever.item_vectors.T)
    shares = []
    for found, exact in zip(with_index, recommender.recommend(requests), strict=True):
        ids = [{item["item_id"] for item in result["items"]} for result in (found, exact)]
        shares.append(len(set.intersection(*ids)) / 10)
    return float(np.mean(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only-train", action="store_true")
    arguments = parser.parse_args()
    folders = {name: arguments.folder / str(items) for name, items in SIZES.items()}
    for name, items in SIZES.items():
        prepare(folders[name], items)
    if arguments.only_train:
        return
    small, large = SIZES
    print(f"The index keeps {kept_by_the_index(folders[large]):.1%} of the top ten.")
    os.sched_setaffinity(0, {1})  # Redis and wrk inherit it.
    with ExitStack() as stack:
        servers = []
        for name, folder in folders.items():
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            store = stack.enter_context(redis_server(scratch))
            nownext("load", folder / "log.csv", "--store", store)
            count = min(int(SIZES[name] * _EVENTS_AN_ITEM) // EVENTS_A_USER, _USERS_TO_ASK)
            users = [f"u{number}" for number in range(count)]
            servers.append(Started(ours(name, folder / "bundle", store), stack, users, scratch))
            servers[-1].wait_until_idle()
        rounds = race(servers, count=7, seconds=3)
    print(f"Throughput with {large}, against {small}: {rounds.ratio(large, small, 'rate')}")


if __name__ == "__main__":
    main()
