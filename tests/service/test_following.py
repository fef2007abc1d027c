"""A live index follows the store: its feed, its histories, and its losses."""

import weakref

import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.recent import pack_recent, user_mark
from nownext_core.data.times import DAY, now
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.recommend.evidence.index import LiveIndex
from nownext_core.recommend.recommender import Recommender
from nownext_core.util.memory import collector_paused
from nownext_service.erasing import erase_user
from nownext_service.merging import merge_users
from nownext_service.metrics import Metrics
from nownext_service.models.live_indexes import LiveIndexes
from nownext_service.models.runner import Runner
from nownext_service.offline.loading import load_events
from nownext_service.settings import ServeSettings
from nownext_service.store import catalogue_follower, following, open_store
from nownext_service.store.base import StoreError
from nownext_service.store.catalogue_follower import CatalogueFollower
from nownext_service.store.following import IndexFollower, read_index, read_recent
from nownext_service.store.link import StoreLink
from support.indexes import counting, events_of, items_by_user
from support.logs import write_csv

pytestmark = pytest.mark.anyio
FEED = 30
TIME = now() - DAY


@pytest.fixture(autouse=True)
def short_feed(monkeypatch):
    for module in ("store.redis.recent", "store.sqlite.recent", "store.following"):
        monkeypatch.setattr(f"nownext_service.{module}.RECENT_EVENTS", FEED)
    monkeypatch.setattr("nownext_core.data.recent.RECENT_EVENTS", FEED)


async def post(store, user_id, items, time=TIME):
    events = [Event(item, time + step) for step, item in enumerate(items)]
    await store.add({user_id: History.of(events)})
    await store.recent.add([pack_recent(user_mark(user_id), event) for event in events])


async def backfill(store):
    """Push everything else out of the feed."""
    await post(store, "past", ["old"] * 2 * FEED, TIME - 400 * DAY)


async def followed(follower, *user_ids):
    await follower.catch_up()
    while await follower.fill_a_little():
        pass
    found = items_by_user(follower.index, "past", *user_ids)
    return {user_id: "".join(items) for user_id, items in found.items() if user_id != "past"}


async def test_a_backfill_changes_nothing_for_a_running_worker_nor_for_a_new_one(store):
    running = IndexFollower(store, counting())
    await post(store, "u", "ab")
    assert await followed(running, "u") == {"u": "ab"}
    index = running.index
    for part in range(4):
        await post(store, "past", ["old"] * (FEED // 2), TIME - 400 * DAY + 100 * part)
        assert await followed(running, "u") == {"u": "ab"}
    assert running.index is index
    assert (await read_recent(store)).item_ids == ["old"]
    new = IndexFollower(store, counting())
    assert not new.is_ready
    assert (await followed(new, "u"), new.is_ready) == ({"u": "ab"}, True)


@pytest.mark.parametrize("was_empty", [False, True])
async def test_after_a_gap_the_missed_events_count_and_the_missed_erasure_holds(store, was_empty):
    await store.add({"gone": History.of([Event("x", TIME)])})
    if not was_empty:
        await post(store, "gone", "x")
    follower = IndexFollower(store, counting())
    assert await followed(follower, "gone") == {"gone": "x"}
    earlier = follower.index
    await erase_user(store, "gone")
    await post(store, "u", "ab")
    await backfill(store)
    await follower.catch_up()
    assert follower.index is earlier  # Until the histories are read, the feed would be all that it has.
    assert await followed(follower, "u") == {"u": "ab"}


async def test_after_a_loss_the_index_has_only_what_the_store_has(store):
    await store.recent.add([pack_recent(user_mark("lost"), Event("x", TIME))])
    await post(store, "u", "ab")
    follower = IndexFollower(store, counting())
    assert await followed(follower, "u", "lost") == {"u": "ab", "lost": "x"}
    await store.recent.add([pack_recent(user_mark("past"), Event("old", step)) for step in range(FEED - 1)])
    assert await followed(follower, "u", "lost") == {"u": "ab", "lost": "x"}
    store.shards.losses += 1
    assert await followed(follower, "u") == {"u": "ab"}


async def test_a_user_who_is_erased_while_the_histories_are_read_does_not_come_back(store, monkeypatch):
    await post(store, "gone", "xy")
    await post(store, "u", "ab")
    scan = store.scan

    async def overtaken_scan():
        async for page in scan():
            await erase_user(store, "gone")
            yield page

    monkeypatch.setattr(store, "scan", overtaken_scan)
    follower = IndexFollower(store, counting())
    await followed(follower, "u", "gone")
    assert await followed(follower, "u") == {"u": "ab"}


async def test_a_visitors_events_count_once_as_the_users_and_go_with_the_user_long_after(store):
    follower = IndexFollower(store, counting())
    await post(store, "visitor", "ab")
    await post(store, "user", "c", TIME + 10)
    await followed(follower, "visitor", "user")
    await merge_users(store, "visitor", "user")
    for own in (follower, IndexFollower(store, counting())):
        assert await followed(own, "user") == {"user": "abc"}
    for part in range(4):
        await post(store, "past", ["old"] * (FEED // 2), 100 * part)
        await follower.catch_up()
    await erase_user(store, "user")
    assert await followed(follower) == {}


async def test_a_load_that_is_larger_than_the_feed_reaches_a_running_worker(store, tmp_path):
    follower = IndexFollower(store, counting())
    await post(store, "u", "ab")
    await followed(follower, "u")
    users = [f"u{number}" for number in range(FEED)]
    rows = [(user, item, TIME - 9 * DAY + 2 * n + t) for n, user in enumerate(users) for t, item in enumerate("cd")]
    index = follower.index
    await load_events(store, read_log(write_csv(tmp_path / "log.csv", rows), LogOptions()))
    assert await followed(follower, "u", *users) == {"u": "ab", **dict.fromkeys(users, "cd")}
    assert follower.index is index


async def test_reading_the_histories_stops_at_its_limit(store, monkeypatch):
    monkeypatch.setattr(following, "MOST_EVENTS_TO_READ", 600)
    await store.add({f"u{number}": History.of([Event("a", TIME)]) for number in range(1600)})
    await post(store, "zz", "ab")
    index = await read_index(store, counting())
    assert 1000 <= index.event_count <= 1002  # Two pages, and the feed.
    assert b"b" in index.item_ids


async def test_the_wait_for_histories_is_bounded_and_a_failed_reading_begins_again(store, monkeypatch):
    await store.add({"u": History.of([Event("a", TIME)])})
    errors = [StoreError("The store is away.")]
    scan = store.scan

    async def failing_scan():
        if errors:
            raise errors.pop()
        async for page in scan():
            yield page

    monkeypatch.setattr(store, "scan", failing_scan)
    follower = IndexFollower(store, counting())
    with pytest.raises(StoreError):
        await followed(follower)
    assert not follower.is_ready
    later = following.monotonic() + following.LONGEST_WAIT_SECONDS
    monkeypatch.setattr(following, "monotonic", lambda: later)
    assert follower.is_ready
    assert await followed(follower, "u") == {"u": "a"}


async def test_a_model_lets_go_of_a_replaced_index_and_of_the_rows_of_its_items(store, shop, monkeypatch):
    monkeypatch.setattr(catalogue_follower, "_MOST_UNUSED", 15)
    monkeypatch.setattr(catalogue_follower, "_UNUSED_SHARE", 0)
    monkeypatch.setattr(catalogue_follower, "_SECONDS_BETWEEN_LOOKS", 0)
    recommender = Recommender(Bundle(shop.bundle))
    follower = CatalogueFollower(recommender)
    await store.items.put({"recorded": Item(title="It stays")})
    await follower.catch_up(store)
    rows = len(recommender.catalogue)
    replaced = []
    with collector_paused():
        for part in range(3):
            index = LiveIndex(recommender.counting)
            index.add(events_of(("u", f"junk {part} {number}", TIME) for number in range(10)))
            recommender.follow(index)
            assert len(recommender.catalogue) == rows + 10 * (part + 1)
            assert not any(reference() for reference in replaced)
            replaced.append(weakref.ref(index))
            await follower.catch_up(store)
    await follower.compaction
    recommender.follow(index)
    assert (len(recommender.catalogue), recommender.catalogue.title("recorded")) == (rows + 10, "It stays")


async def test_a_model_that_reads_other_types_gets_its_own_index_before_it_serves(tmp_path, shop):
    metrics = Metrics(None)
    runners = {name: Runner(name, shop.bundle, ServeSettings(models={}), metrics) for name in "abc"}
    other = runners.pop("c")
    other.recommender.counting = counting(negative=("interaction",))
    async with open_store(f"sqlite:///{tmp_path}/store.db") as store:
        await store.add({"u": History.of([Event("a", TIME), Event("b", TIME + 1, "buy")])})
        indexes = LiveIndexes(StoreLink(store, metrics), runners)
        await indexes.refresh()
        assert not indexes.are_ready
        await indexes.fill()
        assert indexes.are_ready
        await indexes.prepare(other)
    first, second, third = (
        runner.recommender.model.live_in(runner.recommender.catalogue).index for runner in (*runners.values(), other)
    )
    assert first is second
    assert (items_by_user(first, "u"), items_by_user(third, "u")) == ({"u": ["a", "b"]}, {"u": ["b"]})
