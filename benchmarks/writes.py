"""What one newest event costs a store, for users at the history cap and for users with 20 events.

    python benchmarks/writes.py

Each kind of user gets one event a call, and then 256 users get one each in one call, in turns. Bytes are those of
Redis's append-only file, or of SQLite's write-ahead log. Redis's own time is that of its scripts.
"""

import asyncio
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import redis

from harness import redis_server
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.util.progress import progress_bar
from nownext_service.store import open_store
from nownext_service.store.base import DEFAULT_CAP, Store

Meter = Callable[[], tuple[float, float]]  # Bytes written so far, and the store's own seconds.
EVENTS_A_FULL_USER = 1200  # Enough for the rare writes of a whole history to count.


def events(start: int, count: int) -> History:
    return History.of(Event(f"i{number:06}", 1_700_000_000_000 + number) for number in range(start, start + count))


async def compare(store: Store, meter: Meter, users: int, rounds: int) -> str:
    full = [f"f{users}-{user}" for user in range(users)]
    await store.add(dict.fromkeys(full, events(0, DEFAULT_CAP)))
    costs = np.zeros((rounds, 2, 3))
    with progress_bar() as bar:
        for number in bar.track(range(rounds), description=f"{users} a call"):
            short = [f"s{users}-{number}-{user}" for user in range(users)]
            await store.add(dict.fromkeys(short, events(0, 20)))
            for kind, user_ids in enumerate((full, short)):
                new = dict.fromkeys(user_ids, events(DEFAULT_CAP + number, 1))
                before, started = meter(), time.perf_counter()
                await store.add(new)
                costs[number, kind] = time.perf_counter() - started, *np.subtract(meter(), before)
    (seconds, written, own), (short_seconds, short_written, short_own) = costs.mean(axis=0) / users
    line = (
        f"{users} a call: {seconds * 1e6:.0f} µs an event at the cap, {seconds / short_seconds:.2f}× that at 20; "
        f"{written:,.0f} bytes, {written / short_written:.2f}×; slowest call {costs[:, 0, 0].max() * 1e3:.0f} ms"
    )
    return f"{line}; Redis's own time {own * 1e6:.0f} µs, {own / short_own:.2f}×" if own else line


async def in_redis(folder: Path) -> None:
    options = ("--appendonly", "yes", "--auto-aof-rewrite-percentage", 0)
    with redis_server(folder, *options) as url, redis.Redis.from_url(url) as client:

        def meter() -> tuple[float, float]:
            scripts = client.info("commandstats")["cmdstat_eval"]
            return client.info("persistence")["aof_current_size"], scripts["usec"] / 1e6

        async with open_store(url) as store:
            for users in (1, 256):
                print("Redis,", await compare(store, meter, users, EVENTS_A_FULL_USER), flush=True)
        sizes = [client.memory_usage(key) / DEFAULT_CAP for key in client.scan_iter("*:h:f*", count=10_000)]
        print(f"Redis holds {max(sizes):.1f} bytes an event for the largest history at the cap")


async def in_sqlite(folder: Path) -> None:
    async with open_store(f"sqlite:///{folder}/store.db") as store:
        with closing(sqlite3.connect(folder / "store.db", isolation_level=None)) as db:

            def meter() -> tuple[float, float]:
                nonlocal written
                written += (folder / "store.db-wal").stat().st_size
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return written, 0

            written = 0
            for users, rounds in ((1, EVENTS_A_FULL_USER), (256, 250)):
                print("SQLite,", await compare(store, meter, users, rounds), flush=True)


def main() -> None:
    for measure in (in_redis, in_sqlite):
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(measure(Path(scratch)))


if __name__ == "__main__":
    main()
