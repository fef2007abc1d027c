"""An erased user cannot be found in the store."""

import random

import pytest

from nownext_core.api.plans import Plan
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.recent import pack_recent, user_mark
from nownext_core.data.times import DAY, now
from nownext_service.deployment.document import change_deployment
from nownext_service.erasing import erase_user
from nownext_service.merging import merge_users
from nownext_service.store import open_store
from nownext_service.store.following import read_recent
from nownext_service.store.outcomes import Exposure
from nownext_service.store.redis.keys import Keys
from support.processes import Redis

pytestmark = pytest.mark.anyio
PLAN = Plan.model_validate({"name": "x", "control": "a", "arms": {"a": {"weight": 1, "model": "m"}}})
TRACES = [b"Ada-the-user", b"Ada-the-visitor", b"what-Ada-bought", b"Ada's-order"]


async def leave_traces(store):
    experiment = (await change_deployment(store, lambda deployment: deployment.follow(PLAN))).running.id
    for user_id, count in (("Ada-the-user", 400), ("Ada-the-visitor", 3)):
        events = [Event("what-Ada-bought", now() - DAY - n, event_id=f"Ada's-order {count} {n}") for n in range(count)]
        await store.add({user_id: History.of(events), "somebody-else": History.of([Event("a", 1)])})
        await store.recent.add([pack_recent(user_mark(user_id), event) for event in events])
        await store.outcomes.expose(experiment, [Exposure(user_id, "0:a", now(), now(), b"\xffwhat-Ada-bought")])
    await merge_users(store, "Ada-the-visitor", "Ada-the-user")


def contents(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def found_in(content):
    return [trace for trace in TRACES if trace in content]


async def test_no_byte_of_the_user_stays_in_sqlites_files(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    async with open_store(url) as store, open_store(url):  # The second keeps the log from being removed.
        await leave_traces(store)
        assert found_in(contents(tmp_path)) == TRACES
        await erase_user(store, "Ada-the-user")
        assert (found_in(contents(tmp_path)), b"somebody-else" in contents(tmp_path)) == ([], True)


async def test_nor_does_the_copy_of_a_row_that_sqlite_has_moved_between_pages(tmp_path):
    """With secure_delete alone, one of these users stays in the file."""
    chance = random.Random(0)
    users = [f"user-{chance.getrandbits(64):016x}" for _ in range(3000)]
    async with open_store(f"sqlite:///{tmp_path}/store.db") as store:
        for step in range(60):
            await store.add(
                {
                    user: History.of(Event(f"i{n}", 10 * step + n) for n in range(chance.randint(1, 4)))
                    for user in chance.sample(users, 300)
                }
            )
        for user in users[:500]:
            await store.erase(user, 1000)
        await store.purge()
        content = contents(tmp_path)
    assert [user for user in users[:500] if user.encode() in content] == []


async def test_no_key_of_redis_keeps_the_user_even_if_it_is_full(tmp_path):
    def snapshot():
        redis.call("SAVE")
        return (redis.folder / "dump.rdb").read_bytes()

    with Redis(tmp_path, "--rdbcompression", "no") as redis:
        async with open_store(redis.url) as store:
            await leave_traces(store)
            assert found_in(snapshot()) == TRACES
            redis.call("CONFIG SET", "maxmemory", 1)
            await erase_user(store, "Ada-the-user")
            assert (found_in(snapshot()), b"somebody-else" in snapshot()) == ([], True)


async def test_an_erasure_costs_redis_the_same_however_many_events_others_have(empty_redis, monkeypatch):
    monkeypatch.setattr("nownext_service.store.redis.recent.RECENT_EVENTS", 6000)
    calls = []
    async with open_store(empty_redis.url) as store:
        for others in (10, 8000):
            for user_id, count in (("others", others), (f"among {others}", 5)):
                await store.recent.add([pack_recent(user_mark(user_id), Event("a", time)) for time in range(count)])
            empty_redis.call("CONFIG RESETSTAT")
            await store.recent.erase(user_mark(f"among {others}"))
            stats = empty_redis.call("INFO", "commandstats")
            calls.append({name: own["calls"] for name, own in stats.items() if name.startswith("cmdstat_z")})
    assert calls[0] == calls[1] != {}
    by_arrival, by_user = (empty_redis.call("ZRANGE", key, 0, -1) for key in (Keys().recent, Keys().recent_by_user))
    assert (len(by_arrival), sorted(by_arrival)) == (6000 - 5 + 1, by_user)


async def test_a_second_erasure_finds_the_live_counts_of_a_visitor_who_was_merged_since(store):
    await erase_user(store, "user")
    await store.recent.add([pack_recent(user_mark("visitor"), Event("a", now() + 5))])
    await merge_users(store, "visitor", "user")
    assert len((await read_recent(store)).times) == 1
    await erase_user(store, "user")
    assert len((await read_recent(store)).times) == 0
