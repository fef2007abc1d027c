"""What rules cost a server. It needs wrk.

    python benchmarks/rules.py BUNDLE LOG ITEMS

ITEMS has the columns brand and price. The server has core 0. Redis, wrk and the sender of changes share core 1.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median

import load
from harness import nownext, redis_server, server
from nownext.client import Client
from nownext_core.logs.items import read_items
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say

BRANCHES, CHANGES_A_SECOND, CHANGES_A_CALL = 20, 1000, 50


def send_changes(shop: Client, items: list[str], during: subprocess.Popen[str]) -> float:
    """Half are prices, and half are stock. Returns how many were made in a second."""
    random, started, calls = Random(), time.monotonic(), 0
    while during.poll() is None:
        some = random.sample(items, CHANGES_A_CALL)
        if calls % 2:
            shop.put_items({"item_id": item, "attributes": {"price": random.randrange(4000) / 100}} for item in some)
        else:
            shop.put_item_set(random.randrange(BRANCHES), add=some[::2], remove=some[1::2])
        calls += 1
        time.sleep(max(started + calls * CHANGES_A_CALL / CHANGES_A_SECOND - time.monotonic(), 0))
    return calls * CHANGES_A_CALL / (time.monotonic() - started)


def ratio(name: str, these: list[float], those: list[float]) -> str:
    each = [this / that for this, that in zip(these, those, strict=True)]
    spread = f"({min(each):.2f} to {max(each):.2f} by round)"
    return f"{name}: {median(each):.3f}× {spread}; {median(these):,.1f} and {median(those):,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("bundle", "log", "items"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, random = parser.parse_args(), Random(0)
    os.sched_setaffinity(0, {1})
    users, catalogue = read_log(arguments.log, LogOptions()).user_ids, read_items(arguments.items)[0].catalogue
    items, categories = list(catalogue), Counter(name for item in catalogue.values() for name in item.categories or ())
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        store = stack.enter_context(redis_server(folder))
        nownext("load", arguments.log, "--items", arguments.items, "--store", store)
        url, process = stack.enter_context(server("--model", f"a={arguments.bundle}", "--store", store))
        os.sched_setaffinity(process.pid, {0})
        shop = stack.enter_context(Client(url))
        for branch in range(BRANCHES):
            shop.put_item_set(branch, random.sample(items, len(items) // 2))
        shop.put_scenario(
            "page",
            filter="price < 30 and brand != 'Acme' and :shelf in categories and in_set(:branch)",
            params={"shelf": categories.most_common(1)[0][0]},
            boost=[{"filter": "price < 10", "factor": 2}],
            max_per={"brand": 2},
        )
        ruled = [{"user_id": u, "scenario": "page", "params": {"branch": random.randrange(BRANCHES)}} for u in users]
        assert len(shop.recommend(**ruled[0]).items) == 10
        plain = load.write_script(folder / "plain.lua", ({"user_id": user} for user in users))
        scenario = load.write_script(folder / "scenario.lua", ruled)
        cases = {"no rules": (plain, False), "scenario": (scenario, False), "changes": (scenario, True)}
        load.finish(load.start(url, plain, 32, 10))  # A user's first exposure costs more than later ones.
        rates, p99s, made = defaultdict(list), defaultdict(list), []
        for number in range(arguments.rounds):
            for name in list(cases)[:: -1 if number % 2 else 1]:
                script, with_changes = cases[name]
                started = load.start(url, script, 16, 3)
                if with_changes:
                    made.append(send_changes(shop, items, started))
                figures = load.finish(started)
                if figures.refused or figures.broken:
                    raise SystemExit(f"{name} failed requests: {figures}")
                rates[name].append(figures.rate)
                p99s[name].append(figures.p99)
                say(f"Round {number + 1}, {name}: {figures.rate:,.0f} requests a second, p99 {figures.p99} ms")
    print(ratio("Throughput of the scenario, against no rules", rates["scenario"], rates["no rules"]))
    print(ratio(f"p99 with {median(made):,.0f} changes a second, against none", p99s["changes"], p99s["scenario"]))


if __name__ == "__main__":
    main()
