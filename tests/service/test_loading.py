"""`load` checks what the store has kept, and tells it of an item file."""

import asyncio
import json

import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item
from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.recommend.recommender import Recommender
from nownext_service.erasing import erase_user
from nownext_service.merging import merge_users
from nownext_service.offline.loading import load_events, load_items, require_kept
from nownext_service.store import open_store
from nownext_service.store.catalogue_follower import CatalogueFollower
from nownext_service.store.following import read_recent
from nownext_service.store.items import ITEMS_A_PAGE
from nownext_service.store.redis.keys import Keys
from support.cli import nownext, refusal
from support.logs import MEALS, START, shop_rows, write_csv
from support.processes import Redis

ITEMS = {"i1": Item(title="One", categories=["odd"])}


@pytest.fixture
def log(tmp_path):
    return read_log(write_csv(tmp_path / "log.csv", shop_rows(20)), LogOptions())


def test_it_fails_on_a_redis_that_evicts(tmp_path):
    log = write_csv(tmp_path / "log.csv", shop_rows(2000))
    with Redis(tmp_path, "--maxmemory-policy", "allkeys-lru") as redis:
        redis.call("CONFIG SET", "maxmemory", redis.call("INFO")["used_memory"] + 4 * 2**20)
        assert "did not keep" in refusal("load", log, "--store", redis.url)
        redis.call("CONFIG SET", "maxmemory", "1gb")
        nownext("load", log, "--store", redis.url)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("key", "what"),
    [
        (Keys().history("u7"), "events"),
        (Keys().recent, "live counts"),
        (Keys().item_fields["title"], "items"),
        (Keys().document("item-file"), "items"),
        (Keys().meta, "cap"),
    ],
)
async def test_the_loss_of_any_one_key_is_noticed(empty_redis, log, key, what):
    async with open_store(empty_redis.url) as store:
        await store.set_cap(10)
        await load_events(store, log)
        await load_items(store, ITEMS)
        await require_kept(store, log, ITEMS)
        assert empty_redis.call("DEL", key)
        with pytest.raises(NownextError, match=f"did not keep .*{what}"):
            await require_kept(store, log, ITEMS)


@pytest.mark.anyio
async def test_erasures_and_merges_are_no_loss_and_a_second_load_counts_nothing_twice(store, log):
    await load_events(store, log)
    await erase_user(store, "u1")
    await merge_users(store, "u2", "new account")
    counted = len((await read_recent(store)).times)
    await require_kept(store, log, {})
    assert (await load_events(store, log))["a"] == 0
    assert len((await read_recent(store)).times) == counted


@pytest.mark.anyio
async def test_a_follower_notes_the_item_file_only_once_it_has_every_record(store, shop):
    recommender = Recommender(Bundle(shop.bundle))
    recommender.catalogue.has_item_file = False
    follower = CatalogueFollower(recommender)
    await store.items.put(ITEMS)
    await follower.catch_up(store)
    items = {f"new {number}": Item(title="New") for number in range(2 * ITEMS_A_PAGE)}
    await load_items(store, items)

    async def call(work):
        assert not recommender.catalogue.has_item_file or recommender.catalogue.title([*items][-1])
        return await work()

    assert not recommender.catalogue.has_item_file
    await follower.catch_up(store, call)
    assert recommender.catalogue.has_item_file


@pytest.mark.slow
def test_batch_lists_only_the_item_files_items_and_no_placeholder_user(tmp_path, meals):
    async def add_a_shared_history():
        async with open_store(url) as store:
            await store.add({"undefined": (await store.histories(["u"]))[0]})

    url, out = f"sqlite:///{tmp_path}/store.db", tmp_path / "lists.jsonl"
    junk = [(f"j{number}", "junk", now() // 1000) for number in range(10)]
    log = write_csv(tmp_path / "log.csv", [("u", "unknown", START), *junk])
    rows = [(meal, meal.title()) for meal in MEALS]
    items = write_csv(tmp_path / "items.csv", rows, ("item_id", "title"))
    listed = []
    for flags in ((), ("--items", items)):
        nownext("load", log, "--store", url, *flags)
        asyncio.run(add_a_shared_history())
        nownext("batch", meals.bundle, "--store", url, "--out", out)
        lists = {row["user_id"]: row["items"] for row in map(json.loads, out.read_text().splitlines())}
        assert "undefined" not in lists
        listed.append("junk" in [item["item_id"] for item in lists["u"]])
    assert listed == [True, False]
