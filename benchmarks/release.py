"""Today's code beside an earlier commit: what each costs, and whether the lists are the same. It needs wrk.

    python benchmarks/release.py LOG [--commit 55e0baf] [--alone] [-- FLAGS OF TRAIN]

Both train with one seed, on core 0, in turns. Each then serves its own bundle from one Redis, also in turns.
With --alone, today's model has no second stage, and should be the same model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median

import httpx

import load
from harness import NETWORK_ALONE, NOWNEXT, free_port, redis_server, running
from nownext_core.data.times import now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say

ROOT = Path(__file__).parents[1]
Command = list[object]


def commands(commit: str, folder: Path) -> dict[str, Command]:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    (folder / "source").mkdir()
    subprocess.run(["tar", "-x", "-C", folder / "source"], input=archive, check=True)
    packages = os.pathsep.join(str(folder / "source" / name) for name in ("", "core", "training", "export", "service"))
    # -P keeps the current folder off the path, as it may hold today's code.
    pinned: Command = ["taskset", "-c", 0, "env", "OMP_NUM_THREADS=1"]
    return {
        "before": [*pinned, f"PYTHONPATH={packages}", sys.executable, "-P", *NOWNEXT[1:]],
        "today": [*pinned, *NOWNEXT],
    }


def timed(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def in_turns(names: list[str], number: int) -> list[str]:
    return names[:: -1 if number % 2 else 1]


def ratios(name: str, found: dict[str, list[float]]) -> str:
    each = [today / before for before, today in zip(found["before"], found["today"], strict=True)]
    return f"{name}: {median(each):.3f}× the earlier commit's ({min(each):.3f} to {max(each):.3f} by round)"


def train(nownext: dict[str, Command], log: Path, flags: dict[str, list[str]], rounds: int, folder: Path) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in nownext}
    for number in range(rounds):
        for name in in_turns(list(nownext), number):
            seconds[name].append(
                timed(*nownext[name], "train", log, "--out", folder / f"{name}-{number}", *flags[name])
            )
            say(f"Round {number + 1}, {name}: trained in {seconds[name][-1]:.1f} s")
    runs = [folder / f"{name}-0" for name in nownext]
    losses = [[epoch["loss"] for epoch in json.loads((run / "run.json").read_text())["epochs"]] for run in runs]
    weights = [(run / "weights.safetensors").read_bytes() for run in runs]
    print(f"The same loss in every epoch: {losses[0] == losses[1]}. The same weights: {weights[0] == weights[1]}")
    print(ratios("Training time", seconds), flush=True)


def serve(nownext: dict[str, Command], log: Path, rounds: int, folder: Path) -> None:
    read, random, urls = read_log(log, LogOptions()), Random(0), {}
    users, items = read.user_ids, read.item_ids
    script = load.write_script(folder / "load.lua", ({"user_id": user} for user in users))
    events = (
        {"events": [{"user_id": random.choice(users), "item_id": item}]} for item in random.choices(items, k=50_000)
    )
    writes = load.write_script(folder / "writes.lua", events, "/events")
    with ExitStack() as stack:
        store, http = stack.enter_context(redis_server(folder)), stack.enter_context(httpx.Client(trust_env=False))
        for database, (name, command) in enumerate(nownext.items()):
            port, own_store = free_port(), f"{store}/{database}"
            urls[name] = f"http://127.0.0.1:{port}"
            timed(*command, "export", folder / f"{name}-0", "--out", folder / name)
            timed(*command, "load", log, "--store", own_store)
            flags = ("--model", f"a={folder / name}", "--store", own_store, "--port", port)
            stack.enter_context(
                running(
                    [*command, "serve", *flags], lambda name=name: http.get(f"{urls[name]}/readyz").raise_for_status()
                )
            )
        asked = [{"user_id": user, "at": at} for at in [now()] for user in users[:: len(users) // 2000 + 1]]
        lists = [[http.post(f"{url}/recommend", json=body).json()["items"] for body in asked] for url in urls.values()]
        same = sum(before == today for before, today in zip(*lists, strict=True))
        print(f"The same items and scores for {same:,} of {len(asked):,} users", flush=True)
        for url in urls.values():
            load.finish(load.start(url, script, 32, 10))  # A user's first exposure costs more than later ones.
        rates: dict[str, list[float]] = {name: [] for name in urls}
        latencies: dict[str, list[float]] = {name: [] for name in urls}
        for number in range(rounds):
            for name in in_turns(list(urls), number):
                many, one = (load.finish(load.start(urls[name], script, *how)) for how in ((32, 2), (1, 1)))
                if many.refused or many.broken:
                    raise SystemExit(f"{name} failed requests: {many}")
                rates[name].append(many.rate)
                latencies[name].append(one.p50)
                say(f"Round {number + 1}, {name}: {many.rate:,.0f} requests a second; alone {one.p50} ms")
        print(ratios("Throughput", rates), ratios("p50 on one connection", latencies), sep="\n", flush=True)
        costs: dict[str, list[float]] = {name: [] for name in urls}
        for number in range(rounds // 3):
            for name in in_turns(list(urls), number):
                written = load.finish(load.start(urls[name], writes, 32, 4))
                if written.refused or written.broken:
                    raise SystemExit(f"{name} failed writes: {written}")
                costs[name].append(1 / written.rate)
        print(ratios("Time for POST /events", costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("flags", nargs="*", help="for train")
    parser.add_argument("--commit", default="55e0baf")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--trainings", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=30, help="of serving")
    arguments = parser.parse_intermixed_args()
    os.sched_setaffinity(0, {1})  # Redis and wrk inherit it.
    with tempfile.TemporaryDirectory() as scratch:
        nownext = commands(arguments.commit, Path(scratch))
        flags = {"before": arguments.flags, "today": [*arguments.flags, *(NETWORK_ALONE if arguments.alone else ())]}
        train(nownext, arguments.log, flags, arguments.trainings, Path(scratch))
        serve(nownext, arguments.log, arguments.rounds, Path(scratch))


if __name__ == "__main__":
    main()
