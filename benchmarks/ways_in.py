"""What the signals cost over HTTP, and `batch` beside HTTP. Each has core 0. It needs wrk and two cores.

    python benchmarks/ways_in.py LOG ITEMS

LOG is a CSV with user_id, item_id and timestamp, such as Beauty's. Every fifth event is given a second type. The two
models have two epochs, because their speed does not depend on that. For `batch`, each user is stored five times.
"""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb

from generated import measured
from harness import NETWORK_ALONE, NOWNEXT, nownext, redis_server
from nownext_core.util.progress import say
from peer_servers import Contender
from serving import Started

COPIES = 5


def prepare(log: Path, items: Path, folder: Path) -> list[str]:
    """Returns the users."""
    events = duckdb.read_csv(str(log), all_varchar=True)
    typed = events.select("user_id, item_id, timestamp, if(hash(user_id, item_id) % 5 = 0, 'buy', 'view') AS type")
    typed.write_csv(str(folder / "typed.csv"))
    copies = f"SELECT * REPLACE (user_id || repeat('+', range) AS user_id) FROM typed, range({COPIES})"
    duckdb.sql(copies).write_csv(str(folder / "copies.csv"))
    for name, flags in {"off": NETWORK_ALONE, "on": ("--items", items, "--target-types", "buy")}.items():
        nownext(
            "train", folder / "typed.csv", "--split", "time", "--epochs", 2, "--out", folder / f"{name}-run", *flags
        )
        nownext("export", folder / f"{name}-run", "--out", folder / name)
    return [user_id for (user_id,) in events.select("user_id").distinct().fetchall()]


def compare(name: str, ours: list[float], others: list[float]) -> None:
    each = [one / other for one, other in zip(ours, others, strict=True)]
    print(f"{name}: {median(ours):,.0f}/s, {median(each):.2f}× ({min(each):.2f} to {max(each):.2f} by round)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("items", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        users = prepare(arguments.log, arguments.items, folder)
        os.sched_setaffinity(0, {1})  # Redis and wrk inherit it.
        store, servers = stack.enter_context(redis_server(folder)), {}
        for database, (name, log) in enumerate({"off": "typed", "on": "typed", "batch": "copies"}.items()):
            nownext("load", folder / f"{log}.csv", "--store", f"{store}/{database}")
            serve = [*NOWNEXT, "serve", "--model", f"a={folder / name}", "--store", f"{store}/{database}", "--port"]
            if name != "batch":
                ours = Contender(name, lambda port, serve=serve: [*serve, port], items=lambda reply: reply["items"])
                servers[name] = Started(ours, stack, users, folder)
        batch = ["taskset", "-c", 0, *NOWNEXT, "batch", folder / "off", "--store", f"{store}/2"]
        rates: dict[str, list[float]] = {"off": [], "on": [], "batch": [], "around": []}
        for number in range(arguments.rounds):
            for name in ("off", "on", "on", "off") * 2:
                with servers[name].awake():
                    servers[name].measure(32, 1)
                    rates[name].append(servers[name].measure(32, 2).rate)
            rates["around"].append(median(rates["off"][-4:]))
            rates["batch"].append(COPIES * len(users) / measured([*batch, "--out", folder / "lists.parquet"])[0])
            say(f"Round {number + 1} of {arguments.rounds}")
    compare("Live signals, types and attributes, against none", rates["on"], rates["off"])
    compare("batch with its start, against HTTP", rates["batch"], rates["around"])


if __name__ == "__main__":
    main()
