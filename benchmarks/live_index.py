"""The live index under floods and at size: accuracy, delay, erasures, memory and the time until a worker is ready.

    python benchmarks/live_index.py BUNDLE LOG [floods] [speed] [erasures] [worker] [million]

BUNDLE is trained on LOG with --no-refit, and a user of LOG is a session. Accuracy is NDCG@10 of its newest events.
"""

import argparse
import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import redis
from prometheus_client.parser import text_string_to_metric_families

from harness import redis_server, server
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History
from nownext_core.data.log import Log, Reading
from nownext_core.data.recent import RECENT_EVENTS, pack_recent, user_mark
from nownext_core.data.times import DAY, MINUTE, SECOND, now
from nownext_core.logs.reader import read_log
from nownext_core.recommend.evidence.bounded import LARGEST, BoundedIndex
from nownext_core.recommend.evidence.index import Events
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.util.arrays import Ints
from nownext_service.offline.loading import load_events
from nownext_service.store import open_store

FLOOD_CASES = 2000
SESSION_EVENTS = 5
RANDOM = np.random.default_rng(0)


def ranked(bundle: Bundle, log: Log, targets: Ints, flood: Events | None = None) -> tuple[np.ndarray, list[list[str]]]:
    """Return each target's NDCG@10, and the list that its user got just before it."""
    recommender = Recommender(bundle)
    live = BoundedIndex(recommender.counting)
    for events in (Events.of(log), flood) if flood else (Events.of(log),):
        live.add(events)
    live.trim()
    recommender.follow(live.index)
    options = RecommendOptions(k=10)
    requests = []
    for target in targets:
        earlier = range(log.offsets[log.users[target]], target)
        events = (
            Event(log.item_ids[log.items[at]], int(log.times[at]), log.type_names[log.types[at]]) for at in earlier
        )
        requests.append(Request(options, History.of(events), int(log.times[target])))
    lists = [[item["item_id"] for item in result["items"]] for result in recommender.recommend(requests)]
    wanted = [log.item_ids[item] for item in log.items[targets]]
    pairs = zip(wanted, lists, strict=True)
    return np.array([1 / np.log2(2 + own.index(item)) if item in own else 0 for item, own in pairs]), lists


def has_history(log: Log) -> np.ndarray:
    return np.arange(len(log)) > log.offsets[log.users]


def floods(bundle: Bundle, log: Log) -> None:
    """Each flood but the backfills comes in the minute before the newest cases."""
    targets = np.flatnonzero(has_history(log))
    targets = targets[np.argsort(log.times[targets])[-FLOOD_CASES:]]
    start = int(log.times[targets[0]]) - MINUTE
    past = np.flatnonzero(log.times < bundle.card.fitted_on_until)
    common = np.bincount(log.items[log.times < start][-20_000:]).argmax()

    def made(users: Ints, items: Ints, times: Ints) -> Events:
        marks = RANDOM.integers(2**62, size=users.max() + 1)[users]
        return Events(marks, items, np.zeros_like(items), times, [*log.item_ids, "on sale"], log.type_names)

    def backfill(size: int) -> Events:
        """Copies of the training events, as of other users and a year or more earlier."""
        copies, places = np.divmod(np.arange(size), len(past))
        events = past[places]
        times = log.times[events] - (365 + copies) * DAY
        return made(copies * len(log.user_ids) + log.users[events], log.items[events], times)

    def sudden(users: Ints, items: Ints) -> Events:
        return made(users, items, np.sort(RANDOM.integers(start, start + MINUTE // 2, len(items))))

    sale = np.full(40_000, len(log.item_ids))
    kinds = {
        "258,000 year-old events": backfill(258_000),
        "2.9 million of them, which just fit": backfill(2_900_000),
        "3 million of them, so that the index is trimmed": backfill(3_000_000),
        "25,000 one-event cookies": sudden(np.arange(25_000), RANDOM.integers(len(log.item_ids), size=25_000)),
        "40,000 events on one item, by 10,000 users": sudden(np.arange(40_000) // 4, sale),
        "The same, each after one other item": sudden(
            np.arange(50_000) // 5, np.insert(sale, slice(0, None, 4), common)
        ),
    }
    is_new = ~np.isin(np.array(log.item_ids)[log.items[targets]], bundle.item_ids)
    plain, plain_lists = ranked(bundle, log, targets)
    print(f"No flood: {plain.mean():.4f}; {plain[is_new].mean():.4f} in {is_new.sum()} cases with an untrained item")
    for name, flood in kinds.items():
        gains, lists = ranked(bundle, log, targets, flood)
        same = np.mean([own == other for own, other in zip(lists, plain_lists, strict=True)])
        changes = (f"{gains[cases].mean() / plain[cases].mean() - 1:+.1%}" for cases in (slice(None), is_new))
        print(f"{name}: {' and '.join(changes)}; {same:.0%} of the lists are the same", flush=True)


def speed(bundle: Bundle, log: Log) -> None:
    """The sessions that begin after the training keep their order and their inner gaps, and begin closer together."""
    starts = log.times[log.offsets[:-1]]
    is_late = starts > bundle.card.fitted_on_until
    late = np.flatnonzero(is_late)[np.argsort(starts[is_late])]
    events_before = np.diff(log.offsets)[late].cumsum()
    targets = np.flatnonzero(has_history(log) & is_late[log.users])
    figures = []
    for rate in (4, 4000):
        moves = np.zeros_like(starts)
        moves[late] = starts[late[0]] + events_before * SECOND // rate - starts[late]
        figures.append(ranked(bundle, replace(log, times=log.times + moves[log.users]), targets)[0].mean())
        print(f"{rate:,} events a second: {figures[-1]:.4f} in {len(targets):,} cases", flush=True)
    print(f"The faster keeps {figures[1] / figures[0]:.1%}")


def sessions(events: int, items: int) -> Log:
    """Return made-up sessions of the last five days. Half of the events are spread evenly over the items."""
    users = np.arange(events) // SESSION_EVENTS
    starts = np.sort(RANDOM.integers(now() - 5 * DAY, now() - MINUTE, users[-1] + 1))
    times = starts[users] + np.arange(events) % SESSION_EVENTS * SECOND
    numbers = np.where(np.arange(events) % 2, items ** RANDOM.random(events) - 1, np.arange(events) // 2 % items)
    user_ids = [f"user-{number}" for number in range(len(starts))]
    item_ids = [f"item-{number}" for number in range(items)]
    columns = users, numbers.astype(np.int64), times, np.zeros_like(users)
    return Log(user_ids, item_ids, [DEFAULT_TYPE], *columns, Reading({}, {}, []))


@contextmanager
def loaded_worker(bundle: Path, models: int, events: int, items: int) -> Iterator[tuple[str, str, psutil.Process]]:
    """Yield the URLs of a worker and of its Redis, and the worker's process."""

    async def fill(url: str) -> None:
        async with open_store(url) as store:
            await load_events(store, sessions(events, items))

    flags = [part for number in range(models) for part in ("--model", f"m{number}={bundle}")]
    with tempfile.TemporaryDirectory() as folder, redis_server(Path(folder)) as store:
        with server(*flags, "--store", store) as (_, process):
            print(f"A worker with {models} models and an empty store: {memory(psutil.Process(process.pid))}")
        asyncio.run(fill(store))
        started = time.monotonic()
        with server(*flags, "--store", store) as (url, process):
            worker = psutil.Process(process.pid)
            print(f"With {events:,} events on {items:,} items: ready after {time.monotonic() - started:.0f} s")
            while indexed_events(url) < events and time.monotonic() < started + 300:
                time.sleep(0.5)
            print(
                f"It has {indexed_events(url):,} events after {time.monotonic() - started:.0f} s, "
                f"and {sum(worker.cpu_times()[:2]):.0f} s of the processor; {memory(worker)}",
                flush=True,
            )
            yield url, store, worker


def indexed_events(url: str) -> int:
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    return next(int(family.samples[0].value) for family in families if family.name == "nownext_live_index_events")


def memory(process: psutil.Process) -> str:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    peak = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    return f"{process.memory_info().rss / 1e6:.0f} MB, and at most {peak * 1024 / 1e6:.0f} MB so far"


@asynccontextmanager
async def watched(http: httpx.AsyncClient, name: str) -> AsyncIterator[None]:
    """Meanwhile, ask for lists and post new items. Then say how long those took to be answered and to be listed."""
    waits = []
    delays = []
    sources: Counter[str] = Counter()
    is_over = asyncio.Event()

    async def ask() -> None:
        while not is_over.is_set():
            started = time.monotonic()
            reply = await http.post("/recommend", json={"user_id": f"user-{1000 + len(waits)}", "model": "m0"})
            waits.append(1000 * (time.monotonic() - started))
            sources[reply.json().get("source", str(reply.status_code))] += 1
            await asyncio.sleep(0.01)

    async def post() -> None:
        while not is_over.is_set():
            delays.append(await seconds_until_listed(http))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(ask())
        tasks.create_task(post())
        yield
        is_over.set()
    print(
        f"{name}: {len(delays)} events counted after {np.median(delays):.1f} s, and at most {max(delays):.1f} s. "
        f"Replies {dict(sources)}: p50 {np.median(waits):.0f} ms, p99 {np.percentile(waits, 99):.0f} ms, "
        f"the slowest {max(waits):.0f} ms",
        flush=True,
    )


async def seconds_until_listed(http: httpx.AsyncClient) -> float:
    """Three users go from one new item to another. Wait until every model lists the second after the first."""
    first, second = (f"{name} {time.monotonic_ns()}" for name in ("first", "second"))
    events = [{"user_id": f"{first} {user}", "item_id": item} for user in range(3) for item in (first, second)]
    history = [{"item_id": first, "timestamp": now() - MINUTE}]
    models = (await http.get("/models")).json()["models"]
    started = time.monotonic()
    (await http.post("/events", json={"events": events})).raise_for_status()
    async with asyncio.timeout(120):
        for model in models:
            asked = {"history": history, "model": model}
            while second not in (await http.post("/recommend", json=asked)).text:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    return time.monotonic() - started


async def feed(url: str, rate: int, seconds: int, items: int) -> None:
    """Add so many events a second to the feed, as other workers would."""
    async with open_store(url) as store:
        started = time.monotonic()
        for step in range(10 * seconds):
            marks = [user_mark(f"{started} {step} {user}") for user in range(rate // 10 // SESSION_EVENTS)]
            numbers = iter((items ** RANDOM.random(rate // 10)).astype(int).tolist())
            times = (now() - SESSION_EVENTS + np.arange(SESSION_EVENTS)).tolist()
            await store.recent.add([pack_recent(m, Event(f"item-{next(numbers)}", at)) for m in marks for at in times])
            await asyncio.sleep(started + (step + 1) / 10 - time.monotonic())


async def under_load(url: str, store: str, process: psutil.Process, events: int, items: int) -> None:
    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
        async with watched(http, "At rest"):
            await asyncio.sleep(8)
        used = sum(process.cpu_times()[:2])
        seconds = (LARGEST.events - events) // 4000 + 75
        async with watched(http, "At 4,000 events a second, through a trimming"):
            await asyncio.to_thread(asyncio.run, feed(store, 4000, seconds, items))
        print(f"The worker used {(sum(process.cpu_times()[:2]) - used) / seconds:.0%} of a core; {memory(process)}")
        print(f"Its index has {indexed_events(url):,} events")


async def erase_in_bursts(url: str, store: str, newest_user: int) -> None:
    """The newest users are erased, because their events are in the feed."""
    client = redis.Redis.from_url(store)
    sizes = [client.memory_usage(key, samples=0) for key in client.scan_iter("*recent*", count=100_000)]
    print(f"The feed takes {sum(sizes) / 1e6:.0f} MB of Redis")
    statuses: Counter[int] = Counter()
    seconds = []
    client.config_resetstat()
    connect = partial(httpx.AsyncClient, base_url=url, trust_env=False, timeout=60)
    async with connect() as http, connect() as admin, watched(http, "Meanwhile"):
        for first in range(newest_user - 2000, newest_user, 100):
            started = time.monotonic()
            calls = (admin.delete("/history", params={"user_id": f"user-{n}"}) for n in range(first, first + 100))
            statuses.update(reply.status_code for reply in await asyncio.gather(*calls))
            seconds.append(time.monotonic() - started)
    in_scripts = client.info("commandstats")["cmdstat_eval"]["usec"] / 1000 / len(seconds)
    print(
        f"{len(seconds)} times 100 erasures at once: {dict(statuses)}. "
        f"A hundred take {np.median(seconds):.2f} s, with {in_scripts:.0f} ms of scripts in Redis"
    )


def erasures(bundle: Path) -> None:
    events = 2 * RECENT_EVENTS
    with loaded_worker(bundle, models=4, events=events, items=200_000) as (url, store, _):
        asyncio.run(erase_in_bursts(url, store, events // SESSION_EVENTS))


def worker(bundle: Path) -> None:
    events = LARGEST.events - 60_000
    with loaded_worker(bundle, models=4, events=events, items=200_000) as started:
        asyncio.run(under_load(*started, events, items=200_000))


def million(bundle: Path) -> None:
    with loaded_worker(bundle, models=1, events=2_900_000, items=1_000_000):
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    bundle = Bundle(arguments.bundle)
    log = read_log(arguments.log, bundle.card.log_options)
    parts: dict[str, Callable[[], None]] = {
        "floods": lambda: floods(bundle, log),
        "speed": lambda: speed(bundle, log),
        "erasures": lambda: erasures(arguments.bundle),
        "worker": lambda: worker(arguments.bundle),
        "million": lambda: million(arguments.bundle),
    }
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
