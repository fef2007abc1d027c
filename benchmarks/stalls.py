"""The slowest request while a server does its heaviest background work. All is made up. It needs wrk.

    python benchmarks/stalls.py [--items 500000] [--items-a-day 300000]

First a model is swapped, with all its items in the bundle and in Redis.
Then a server on SQLite takes an event for each of many different items.
"""

import argparse
import asyncio
import os
import shutil
import tempfile
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

import load
from harness import redis_server, server
from large_catalogue import fill, large_bundle
from nownext.client import Client

USERS, CONNECTIONS, SECONDS = 200, 4, 10


def requests_of_users(url: str, ids: list[str], folder: Path) -> Path:
    with Client(url) as shop:
        shop.add_events({"user_id": number % USERS, "item_id": ids[number]} for number in range(5 * USERS))
    return load.write_script(folder / "users.lua", ({"user_id": user} for user in range(USERS)))


def line(name: str, figures: load.Figures, url: str) -> None:
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    degraded = sum(s.value for family in families for s in family.samples if s.labels.get("source") == "degraded")
    print(
        f"{name}: {figures.requests:,.0f} requests, {figures.refused + figures.broken:.0f} failed, "
        f"{degraded:.0f} degraded; p99 {figures.p99:.0f} ms, the slowest {figures.longest:.0f} ms",
        flush=True,
    )


def swap(folder: Path, ids: list[str]) -> None:
    shutil.copytree(folder / "bundle", folder / "models" / "next")
    with redis_server(folder) as store:
        asyncio.run(fill(store, ids, sets=0))
        with server("--model", f"a={folder}/bundle", "--models-dir", folder / "models", "--store", store) as (url, _):
            script = requests_of_users(url, ids, folder)
            line("No swap", load.finish(load.start(url, script, CONNECTIONS, SECONDS)), url)
            traffic, started = load.start(url, script, CONNECTIONS, 600), time.monotonic()
            with httpx.Client(base_url=url, trust_env=False) as http:
                http.put("/models/a", json={"bundle": "next"}).raise_for_status()
                while not http.get("/models").json()["models"]["a"]["loaded"]["bundle"] and traffic.poll() is None:
                    time.sleep(0.5)
            seconds = time.monotonic() - started
            time.sleep(5)  # The old model's memory is freed after the swap.
            line(f"A swap, which took {seconds:.0f} s", load.stop(traffic), url)


def many_items_a_day(folder: Path, ids: list[str], count: int) -> None:
    with server("--model", f"a={folder}/bundle", "--store", f"sqlite:///{folder}/store.db") as (url, _):
        traffic = load.start(url, requests_of_users(url, ids, folder), CONNECTIONS, 600)
        with Client(url) as shop:
            for start in range(0, count, 100):
                shop.add_events({"user_id": f"v{n // 10}", "item_id": ids[n]} for n in range(start, start + 100))
        time.sleep(3 * SECONDS)
        line(f"SQLite with {count:,} items in a day", load.stop(traffic), url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=500_000)
    parser.add_argument("--items-a-day", type=int, default=300_000)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        ids = large_bundle(Path(scratch), max(arguments.items, arguments.items_a_day), titles=True)
        swap(Path(scratch), ids)
        many_items_a_day(Path(scratch), ids, arguments.items_a_day)


if __name__ == "__main__":
    main()
