"""How long the worst legal requests hold up other callers of one worker. All is made up. It needs Linux and Redis.

    python benchmarks/worst_requests.py [--items 200000] [--bundle FOLDER] [--only WORD]

One connection asks for ordinary lists all the time, while a second sends each bad request.
"Delay" is the slowest ordinary reply meanwhile, less the usual time of one.
"CPU" is the most CPU time that the worker used during one ordinary reply. Other work on the machine changes it less.
"""

import argparse
import asyncio
import json
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from statistics import median
from typing import Any, NamedTuple

import psutil

from harness import check, redis_server, server
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.starter import write_starter
from nownext_core.data.catalogue import Item
from nownext_core.recommend.cursor import write_cursor
from nownext_core.util.progress import progress_bar
from nownext_service.store import open_store

TARGET_MS = 50
SECONDS_TO_SETTLE = 3  # A new worker first looks after its journal.
SECONDS_AFTER = 0.3  # Some work follows the reply.
SECONDS_TO_FREE = 45  # The worker reads its catalogue anew.


class Call(NamedTuple):
    name: str
    body: Any
    route: str = "POST /recommend"
    status: int = 200


def record(number: int, random: Random) -> dict[str, Any]:
    attributes = {
        "price": random.randrange(100_000) / 100,
        "brand": f"brand {number // 2000}",
        "added": f"2026-{random.randrange(1, 13):02}-{random.randrange(1, 29):02}T{random.randrange(10**6):06}",
        "tags": [f"tag {random.randrange(300)}" for _ in range(3)],
    }
    if number % 10 < 3:
        attributes["parent_id"] = f"family {number // 10}"
    shelf = random.randrange(2000)
    categories = [f"Department {shelf % 20} > Shelf {shelf}"]
    return {"title": f"Product {random.randrange(10**6)} of a shop", "categories": categories, "attributes": attributes}


async def fill(url: str, ids: list[str]) -> None:
    random = Random(0)
    async with open_store(url) as store:
        with progress_bar() as bar:
            for start in bar.track(range(0, len(ids), 2000), description="Items"):
                numbered = enumerate(ids[start : start + 2000], start)
                await store.items.put({item_id: Item(**record(number, random)) for number, item_id in numbered})


def calls(ids: list[str]) -> Iterator[Call]:
    random = Random(1)
    now = int(time.time())
    some = random.sample(ids, 10_000)
    events = [{"item_id": item_id, "timestamp": now - 20_000 + place} for place, item_id in enumerate(some)]
    user = {"user_id": "0"}

    def boosts(clause: str, count: int) -> list[dict[str, Any]]:
        def text() -> str:
            return " or ".join(clause.replace("#", str(random.randrange(1000))) for _ in range(count))

        return [{"filter": text(), "factor": 2} for _ in range(20)]

    yield Call(
        "10,000 events of one user", {"events": [event | {"user_id": "long"} for event in events]}, "POST /events"
    )
    of_many = [event | {"user_id": f"u{place}"} for place, event in enumerate(events)]
    yield Call("10,000 events of as many users", {"events": of_many}, "POST /events")
    yield Call("10,000 bad events", {"events": [{"user_id": [], "colour": 1}] * 10_000}, "POST /events")
    ids_in = {"boost": boosts("item_id in :p", 100), "params": {"p": some}}
    yield Call("2,000 times 10,000 ids", user | ids_in, status=422)
    yield Call("2,000 comparisons of titles", user | {"boost": boosts("title < 'Product #'", 100)}, status=422)
    yield Call("20 comparisons of titles", user | {"boost": boosts("title < 'Product #'", 1)})
    yield Call("300 conditions on a list", user | {"boost": boosts("'tag #' in tags", 15)})
    prices = {"p": [number / 100 for number in range(2500)]}
    yield Call("20 times 2,500 prices", user | {"boost": boosts("price in :p", 1), "params": prices})
    yield Call("5 times 10,000 ids", user | {"filter": " or ".join(["item_id in :p"] * 5), "params": {"p": some}})
    yield Call("A filter on date text", user | {"filter": "added > '2026-06-01'"})
    yield Call("A filter for items without events", {"history": [], "filter": "price > 5", "exclude": ids[:10_000]})
    yield Call("Three misspelt categories", user | {"categories": [f"Departmnt {n} > Shelf {n}" for n in range(3)]})
    yield Call("k = 1,000 with fields", user | {"k": 1000, "fields": ["price", "brand", "added", "tags", "categories"]})
    yield Call("10,000 candidates", user | {"candidates": some, "k": 1000})
    yield Call("900 candidates", user | {"candidates": some[:900]})
    pins = [{"item_id": item_id, "position": place + 1} for place, item_id in enumerate(some[-100:])]
    yield Call("100 pins among 10,000 excluded", user | {"pin": pins, "exclude": some})
    yield Call("The last page", user | {"cursor": write_cursor(some[:9000]), "k": 1000})
    yield Call("A sent history of 10,000", {"history": events, "k": 1000})
    yield Call("A long history", {"user_id": "long", "k": 100})
    yield Call("explain for a long history", {"user_id": "long", "explain": True, "k": 1000})
    yield Call("only_seen for a long history", {"user_id": "long", "only_seen": True})
    yield Call("min_new for a long history", {"user_id": "long", "exclude_seen": False, "k": 100, "min_new": 100})
    yield Call("sort by title", user | {"sort": "-title"})
    yield Call("sort by id", user | {"sort": "item_id", "k": 1000})
    yield Call("max_per against the sort", user | {"sort": "brand", "max_per": {"brand": 1}, "k": 100})
    yield Call("max_per that few can meet", user | {"max_per": {"brand": 1, "tags": 1}, "k": 1000})
    yield Call("max_per on a short page", user | {"max_per": {"brand": 1, "tags": 1, "categories": 1}, "k": 100})
    yield Call("/similar, k = 1,000", {"item_id": ids[5], "user_id": "long", "k": 1000}, "POST /similar")
    yield Call("/complements of 1,000 items", {"item_ids": some[:1000], "k": 1000}, "POST /complements")
    yield Call("A body of 490,000 lists", user | {"exclude": [[]] * 245_000}, status=422)
    yield Call("A body of a million values", user | {"exclude": [1] * 10**6}, status=413)
    yield Call("Reading a long history", None, "GET /history?user_id=long")
    changed = [{"item_id": item_id, **record(number, random)} for number, item_id in enumerate(some)]
    yield Call("10,000 changed items", {"items": changed}, "PUT /items")
    yield Call("One new member of a family", {"items": [{"item_id": "new", "parent_id": "family 7"}]}, "PUT /items")
    yield Call("A set of 200,000", {"name": "all", "items": ids[:200_000]}, "PUT /item-sets")
    yield Call("Reading that set", None, "GET /item-sets?name=all")
    yield Call("An erasure", None, "DELETE /history?user_id=long")
    for turn in range(1, 11):  # So many changes make the worker rebuild its catalogue.
        numbers = random.sample(range(len(ids)), 10_000)
        changed = [{"item_id": ids[number], **record(number, random)} for number in numbers]
        yield Call(f"10,000 further changed items, {turn} of 10", {"items": changed}, "PUT /items")


def send(connection: HTTPConnection, route: str, body: bytes | None) -> int:
    method, path = route.split()
    connection.request(method, path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    reply.read()
    return reply.status


def ordinary_replies(address: str, pid: int, stop: threading.Event) -> list[tuple[float, float]]:
    """Return the milliseconds of each reply, and those of the worker's CPU time meanwhile."""
    connection = HTTPConnection(address, timeout=60)
    cpu_clock = ~pid << 3 | 2  # What clock_getcpuclockid returns.
    times: list[tuple[float, float]] = []
    while not (times and stop.wait(0.002)):
        started = time.perf_counter()
        cpu_started = time.clock_gettime(cpu_clock)
        if (status := send(connection, "POST /recommend", b'{"user_id": "%d"}' % (len(times) % 50))) != 200:
            raise SystemExit(f"An ordinary request got {status}.")
        times.append((1000 * (time.perf_counter() - started), 1000 * (time.clock_gettime(cpu_clock) - cpu_started)))
    return times


def beside(address: str, pid: int, call: Call) -> tuple[float, list[tuple[float, float]]]:
    """Return the call's own milliseconds, and the ordinary replies' times."""
    body = None if call.body is None else json.dumps(call.body, separators=(",", ":")).encode()
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(ordinary_replies, address, pid, stop)
        try:
            started = time.perf_counter()
            status = send(HTTPConnection(address, timeout=60), call.route, body)
            own = 1000 * (time.perf_counter() - started)
            time.sleep(SECONDS_AFTER)
        finally:
            stop.set()
    if status != call.status:
        raise SystemExit(f"{call.name}: {status}, where {call.status} was expected.")
    return own, others.result()


def replace_a_set(address: str, pid: int) -> None:
    def megabytes() -> float:
        return float(psutil.Process(pid).memory_info().rss / 1e6)

    connection = HTTPConnection(address, timeout=60)
    before = megabytes()
    for turn in range(10):
        change = {"name": "changing", "items": [f"{turn}-{number}" for number in range(100_000)]}
        if (status := send(connection, "PUT /item-sets", json.dumps(change).encode())) != 200:
            raise SystemExit(f"A set got {status}.")
    send(connection, "DELETE /item-sets?name=changing", None)
    highest = megabytes()
    time.sleep(SECONDS_TO_FREE)
    print(f"\nTen large sets: from {before:.0f} MB to {highest:.0f}, and {megabytes():.0f} after {SECONDS_TO_FREE} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--items", type=int, default=200_000)
    parser.add_argument("--bundle", type=Path, help="By default, the starter bundle")
    parser.add_argument("--only", default="", help="Send only the requests whose names have this, after the first")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as store:
        bundle = arguments.bundle or Path(scratch, "starter")
        if not arguments.bundle:
            write_starter(bundle)
        ids = list(Bundle(bundle).item_ids) if arguments.bundle else []
        ids += [f"{number:010}" for number in range(arguments.items - len(ids))]
        asyncio.run(fill(store, ids))
        started = time.perf_counter()
        with server("--model", f"a={bundle}", "--store", store, "--journal", Path(scratch, "journal")) as (
            url,
            process,
        ):
            cpu = sum(psutil.Process(process.pid).cpu_times()[:2])
            print(f"{len(ids):,} items: ready in {time.perf_counter() - started:.0f} s ({cpu:.0f} s of CPU).")
            address = url.removeprefix("http://")
            visits = [{"user_id": number % 50, "item_id": ids[number * 7 % 200]} for number in range(500)]
            beside(address, process.pid, Call("", {"events": visits}, "POST /events"))
            time.sleep(SECONDS_TO_SETTLE)
            _, quiet = beside(address, process.pid, Call("", None, "GET /healthz"))
            usual = median(wall for wall, _ in quiet)
            print(f"An ordinary reply takes {usual:.1f} ms.\n\n| Request | Status | Its own time, ms | Delay | CPU |")
            print("|---|---|---|---|---|")
            delays = []
            for place, call in enumerate(list(calls(ids))):
                if arguments.only in call.name or not place:
                    own, others = beside(address, process.pid, call)
                    slowest, most_cpu = map(max, zip(*others, strict=True))
                    delays.append(slowest - usual)
                    print(
                        f"| {call.name} | {call.status} | {own:,.0f} | {delays[-1]:.0f} | {most_cpu:.0f} |", flush=True
                    )
            if arguments.only in "memory":
                for _ in range(3):  # The later times show whether the memory is used again.
                    replace_a_set(address, process.pid)
    check(f"the longest delay is {max(delays):.0f} ms, and the target {TARGET_MS}", max(delays) <= TARGET_MS)


if __name__ == "__main__":
    main()
