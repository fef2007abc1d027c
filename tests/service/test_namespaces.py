"""Storefronts that share a store and their folders see nothing of each other."""

import json
import shutil
from contextlib import AsyncExitStack

import pytest
import typer

from nownext.cli import app
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import DAY, now
from nownext_service.store import open_store
from nownext_service.store.namespaces import store_in
from support.cli import nownext, refusal
from support.journals import in_files
from support.logs import START, write_csv
from support.processes import Redis, Server, eventually
from support.stores import least_acl

NAMES = None, "de", "de.b2b"
USERS = "ann", "@de:{1}:h:ann", "}:h:*"  # The odd ones look like parts of keys.


def test_every_command_with_a_store_or_a_journal_takes_a_namespace():
    commands = typer.main.get_command(app).commands
    flags = {name: {flag for one in command.params for flag in one.opts} for name, command in commands.items()}
    with_flag = {name for name in flags if "--namespace" in flags[name]}
    assert with_flag == {name for name in flags if flags[name] & {"--store", "--journal"}} > {"serve", "placements"}


@pytest.mark.parametrize("name", ["", "DE", "../de", "de/fr", "de:fr", "d*", "{de}", "de\n", "d" * 65])
def test_a_name_that_could_reach_anothers_keys_or_files_is_refused(name):
    assert "lower-case letters" in refusal("dump", "--out", "events.jsonl", "--namespace", name)


async def contents(store):
    histories = {user: history async for page in store.scan() for user, history in page.items()}
    return {
        "events": {user: [event.item_id for event in history.events()] for user, history in histories.items()},
        "items": list((await store.items.changed(0))[1]),
        "links": [link async for page in store.merges.links() for link in page],
        "erasures": sum([len(page) async for page in store.erasures.scan()]),
        "cap": store.cap,
    }


@pytest.mark.anyio
async def test_no_write_scan_or_sweep_reaches_another_namespace(url):
    async with AsyncExitStack() as stack:
        stores = {name: await stack.enter_async_context(open_store(store_in(name, url))) for name in NAMES}
        for number, (name, store) in enumerate(stores.items()):
            await store.add({user: History.of([Event(f"of-{name}", START)]) for user in USERS})
            await store.items.put({f"of-{name}": Item(title="Tea")})
            await store.merges.link(f"visitor-of-{name}", "ann")
            await store.erase(f"gone-{number}", now())
            await store.set_cap(100 + number)
        for number, (name, store) in enumerate(stores.items()):
            await store.check()
            assert await contents(store) == {
                "events": {user: [f"of-{name}"] for user in USERS},
                "items": [f"of-{name}"],
                "links": [(f"visitor-of-{name}", "ann")],
                "erasures": 1,
                "cap": 100 + number,
            }
        assert await stores[None].expire(now()) == len(USERS)
        await stores["de"].erase("ann", now())
        assert [len((await contents(store))["events"]) for store in stores.values()] == [0, 2, 3]
        assert len({store.address for store in stores.values()}) == len(NAMES)


@pytest.mark.anyio
async def test_a_migration_changes_only_its_own_keys(empty_redis):
    def of_the_namespace():
        return {key: empty_redis.call("DUMP", key) for key in empty_redis.call("KEYS", "nownext:@de:*")}

    empty_redis.call("HSET", "nownext:meta", "format_version", 1)
    empty_redis.call("ZADD", f"nownext:popular:{now() // DAY}", 1, "tea")
    async with open_store(store_in("de", empty_redis.url)) as store:
        await store.add({"ann": History.of([Event("jam", now())])})
    assert empty_redis.call("HGET", "nownext:meta", "format_version") == b"1"
    before = of_the_namespace()
    async with open_store(empty_redis.url) as store:
        assert (await store.recent.read(0)).records == []
    assert empty_redis.call("KEYS", "nownext:popular:*") == []
    assert of_the_namespace() == before != {}


def test_a_journal_refills_only_its_own_namespace(tmp_path, empty_redis, monkeypatch):
    places = "--store", empty_redis.url, "--journal", tmp_path / "journal"

    def dumped():
        nownext("dump", "--out", tmp_path / "dump.jsonl", *places[:2])
        return [json.loads(line)["item_id"] for line in (tmp_path / "dump.jsonl").read_text().splitlines()]

    for name in ("de", "fr"):
        nownext("load", write_csv(tmp_path / "log.csv", [("ann", f"of-{name}", START)]), *places, "--namespace", name)
    empty_redis.call("FLUSHALL")
    assert "only the journals of namespaces: de, fr" in refusal("restore", *places)
    assert "only the journals of namespaces: de, fr" in refusal("inspect", tmp_path / "journal")
    assert "no journal" in refusal("restore", *places, "--namespace", "it")
    monkeypatch.setenv("NOWNEXT_NAMESPACE", "fr")
    nownext("restore", *places)
    assert dumped() == ["of-fr"]
    assert empty_redis.call("KEYS", "nownext:@de:*") == []


@pytest.mark.slow
def test_a_bucket_has_a_folder_for_each_namespace(tmp_path, minio, shop):
    store = "--store", f"sqlite:///{tmp_path}/store.db"
    journal = "--journal", "s3://shop/journal"
    for name in ("de", "fr"):
        log = write_csv(tmp_path / "log.csv", [("ann", f"of-{name}", START)])
        nownext("load", log, *store, *journal, "--namespace", name)
    assert minio.names("journal") == ["@de", "@fr"]
    bundle = minio.put(shop.bundle, "models/@fr/first")
    minio.put(shop.bundle, "models/@de/german")
    (tmp_path / "store@fr.db").unlink()
    nownext("restore", *store, *journal, "--namespace", "fr")
    flags = "--model", f"main={bundle}", "--models-dir", "s3://shop/models", "--namespace", "fr"
    with Server(tmp_path, *store, *journal, *flags) as server:
        assert [event["item_id"] for event in server.history("ann")] == ["of-fr"]
        assert [listed["bundle"] for listed in server.ask("GET", "/bundles")["bundles"]] == ["first"]


def test_two_servers_with_the_same_flags_share_nothing(tmp_path, shop):
    """Redis lets `de` use only the keys of its namespace."""
    acl = [part.replace("~nownext:*", "~nownext:@de:*") for part in least_acl()]
    shutil.copytree(shop.bundle, tmp_path / "bundles" / "@de" / "tonight")
    flags = "--model", f"shop={shop.bundle}", "--models-dir", "bundles", "--journal", "journal"
    with (
        Redis(tmp_path, *acl) as redis,
        Server(tmp_path, *flags, "--store", redis.url.replace("//", "//shop:secret@"), "--namespace", "de") as de,
        Server(tmp_path, *flags, "--store", redis.url) as plain,
    ):
        de.post("ann", ("of-de",))
        plain.post("bob", ("plain",))
        de.ask("PUT", "/items", {"items": [{"item_id": "of-de", "title": "Tee"}]})
        de.ask("PUT", "/scenarios/home", {"k": 3})
        de.ask("PUT", "/experiment", {"name": "german", "control": "a", "arms": {"a": {"model": "shop", "weight": 1}}})
        de.ask("PUT", "/models/shop", {"bundle": "tonight"})
        eventually(lambda: de.ask("GET", "/models")["models"]["shop"]["loaded"]["bundle"] == "tonight")
        de.recommend(user_id="ann", scenario="home")
        eventually(lambda: de.report("german")["arms"]["a"]["users"] == 1)

        assert (de.history("bob"), plain.history("ann")) == ([], [])
        assert plain.ask("GET", "/bundles")["bundles"] == []
        assert plain.http.put("/models/shop", json={"bundle": "tonight"}).status_code == 404
        assert plain.http.get("/scenarios/home").status_code == 404
        assert plain.ask("GET", "/experiment")["name"] == "default"
        model = plain.ask("GET", "/models")["models"]["shop"]
        assert (model["wanted"], sum(model["workers"].values())) == (None, 1)
        assert plain.ask("GET", "/placements")["placements"] == []
        assert redis.call("EXISTS", "nownext:{items}:title") == 0
        de.stop()
        assert [entry for entry in redis.call("ACL LOG") if entry["reason"] == "key"] == []
    assert in_files(tmp_path / "journal" / "@de", "events", "user_id") == [("ann",)]
    report = nownext("placements", "--journal", tmp_path / "journal", "--namespace", "de", "--json").json()
    assert [placement["scenario"] for placement in report["placements"]] == ["home"]
