"""What a write adds to the disk and to memory."""

import sqlite3
from contextlib import closing

import pytest

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_service.store import open_store
from nownext_service.store.base import DEFAULT_CAP
from nownext_service.store.redis.keys import Keys
from support.processes import Redis

pytestmark = pytest.mark.anyio
WRITES = 1500  # Enough for the rare writes of a whole history to count.


def events(start, count):
    return History.of(Event(f"i{number:06}", 1_700_000_000_000 + number) for number in range(start, start + count))


async def bytes_at_the_cap_and_at_20(store, size):
    await store.add({"full": events(0, DEFAULT_CAP), **{f"u{user:03}": events(0, 20) for user in range(100)}})
    before = size()
    for number in range(WRITES):
        assert await store.add({"full": events(DEFAULT_CAP + number, 1)}) == {"full": "a"}
    between = size()
    for user in range(100):
        await store.add({f"u{user:03}": events(20, 1)})
    assert await store.histories(["full"]) == [events(WRITES, DEFAULT_CAP)]
    return (between - before) / WRITES, (size() - between) / 100


async def test_in_redis_an_event_at_the_cap_writes_little_more_than_one_in_a_short_history(tmp_path):
    with Redis(tmp_path, "--appendonly", "yes", "--auto-aof-rewrite-percentage", 0) as redis:
        async with open_store(redis.url) as store:
            full, short = await bytes_at_the_cap_and_at_20(store, lambda: redis.call("INFO")["aof_current_size"])
    assert 22 < full < 1.5 * short


async def test_in_sqlite_too(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/store.db") as store:
        with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM meta").fetchall()  # While it reads, the write-ahead log can only grow.
            full, short = await bytes_at_the_cap_and_at_20(store, lambda: (tmp_path / "store.db-wal").stat().st_size)
    assert 22 < full < 1.5 * short


async def test_a_history_that_grew_an_event_at_a_time_stays_under_35_bytes_an_event(empty_redis):
    async with open_store(empty_redis.url) as store:
        await store.set_cap(1000)
        for count in range(1, 1500):
            await store.add({"u": events(count, 1)})
            if count >= 20:
                (used,) = await store.send(("MEMORY", "USAGE", Keys().history("u")))
                assert used < 35 * min(count, 1000), count
    assert sorted(key.rpartition(b":")[2] for key in empty_redis.call("KEYS", "*")) == [b"meta", b"sizes", b"u"]


async def test_a_redis_that_forbids_the_commands_that_save_memory_still_takes_writes(tmp_path):
    with Redis(tmp_path) as redis:
        for number, forbidden in enumerate(("-memory", "-copy", "-rename")):
            redis.call("ACL SETUSER", "default", "+@all", forbidden)
            async with open_store(redis.url) as store:
                for count in range(100):
                    await store.add({f"u{number}": events(count, 1)})
                assert await store.histories([f"u{number}"]) == [events(0, 100)]
        assert redis.call("KEYS", "*scratch") == []
