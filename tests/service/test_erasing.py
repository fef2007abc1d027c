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
from nownext_service.metrics import Metrics
from nownext_service.quality.figures import read_quality, sketch_name_of
from nownext_service.quality.monitor import QualityMonitor
from nownext_service.quality.sketch import KEPT, Sketch, hash_of, size_of, smallest
from nownext_service.store import open_store
from nownext_service.store.following import read_recent
from nownext_service.store.link import StoreLink
from nownext_service.store.outcomes import Exposure
from nownext_service.store.redis import keys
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
            monitor = await monitor_that_served(store, "Ada-the-user")
            await monitor.share()
            assert found_in(snapshot()) == TRACES
            redis.call("CONFIG SET", "maxmemory", 1)
            await erase_user(store, "Ada-the-user")
            assert (found_in(snapshot()), b"somebody-else" in snapshot()) == ([], True)
            assert b"%d" % hash_of("Ada-the-user") not in snapshot()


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
    by_arrival, by_user = (empty_redis.call("ZRANGE", key, 0, -1) for key in (keys.RECENT, keys.RECENT_BY_USER))
    assert (len(by_arrival), sorted(by_arrival)) == (6000 - 5 + 1, by_user)


async def monitor_that_served(store, *users):
    monitor = QualityMonitor(StoreLink(store, metrics := Metrics()), metrics)
    for user_id in users:
        monitor.note_reply("m", None, user_id, ["a"], False, now(), 0, 10)
        monitor.note_events([pack_recent(user_mark(user_id), Event("a", now()))])
    return monitor


async def test_live_quality_forgets_the_user_and_their_visitor_in_every_worker(store):
    async def stored():
        (row,) = (await read_quality(store)).days
        sketch = Sketch.model_validate_json((await store.documents.read(sketch_name_of(row)))[1])
        return sketch.users, sketch.hits

    first, second = [await monitor_that_served(store, "user", "visitor", "other") for _ in range(2)]
    await first.share()
    await merge_users(store, "visitor", "user")
    await erase_user(store, "user")
    assert await stored() == ([hash_of("other")],) * 2

    await second.share()  # It has not heard of the erasure yet.
    for monitor in (first, second):
        monitor.note_events((await store.recent.read(0)).records)
        await monitor.share()
    assert await stored() == ([hash_of("other")],) * 2


def test_a_sample_of_users_still_tells_their_number_after_an_erasure():
    sketch = Sketch(users=smallest(map(hash_of, map(str, range(20_000)))))
    rest = sketch.without({sketch.users[0]}).merged(Sketch())
    assert (len(rest.users), size_of(rest.users, is_sample=rest.is_sample)) == (KEPT - 1, pytest.approx(20_000, 0.06))


async def test_a_second_erasure_finds_the_live_counts_of_a_visitor_who_was_merged_since(store):
    await erase_user(store, "user")
    await store.recent.add([pack_recent(user_mark("visitor"), Event("a", now() + 5))])
    await merge_users(store, "visitor", "user")
    assert len((await read_recent(store)).times) == 1
    await erase_user(store, "user")
    assert len((await read_recent(store)).times) == 0
