"""A worker with two copies of a model: its start, its memory, and what a very long history costs. It needs wrk.

python benchmarks/worker.py BUNDLE LOG
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import psutil

import load
from harness import nownext, redis_server, server
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import HOUR, now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log

USERS = 20  # Of each length.


def give_histories(url: str, item_ids: list[str], length: int) -> list[str]:
    chance, users = random.Random(0), [f"{length}-events-{number}" for number in range(USERS)]
    for user_id in users:
        chosen = enumerate(chance.sample(item_ids, length))
        events = [{"user_id": user_id, "item_id": item, "timestamp": now() - age * HOUR} for age, item in chosen]
        httpx.post(f"{url}/events", json={"events": events}, trust_env=False).raise_for_status()
    return users


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path, help="with 5,000 items or more")
    parser.add_argument("log", type=Path)
    arguments = parser.parse_args()
    bundle, users = Bundle(arguments.bundle), read_log(arguments.log, LogOptions()).user_ids
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as store:

        def script(name: object, user_ids: list[str]) -> Path:
            return load.write_script(Path(scratch, f"{name}.lua"), ({"user_id": user_id} for user_id in user_ids))

        nownext("load", arguments.log, "--store", store)
        started = time.perf_counter()
        with server(*(f"--model={name}={arguments.bundle}" for name in "ab"), "--store", store) as (url, process):
            print(f"Ready in {time.perf_counter() - started:.1f} s")
            load.finish(load.start(url, script("all", users), 64, 5))
            print(f"{psutil.Process(process.pid).memory_info().rss / 1e6:.0f} MB resident after load", flush=True)
            scripts = [script(n, give_histories(url, bundle.item_ids, n)) for n in (bundle.card.window, 5000)]
            rounds = [[load.finish(load.start(url, one, 1, 2)).p50 for one in scripts] for _ in range(5)]
    print(
        f"p50 with a full window: {median(full for full, _ in rounds):.2f} ms; "
        f"with 5,000 events, {median(long / full for full, long in rounds):.2f}× that"
    )


if __name__ == "__main__":
    main()
