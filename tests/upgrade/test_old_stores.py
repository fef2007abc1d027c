"""The stores that each earlier release itself writes are migrated whole, and that release then refuses them."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, closing, nullcontext
from statistics import mean

import pytest

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_service.store import open_store
from nownext_service.store.following import read_recent
from nownext_service.store.migration import was_migrated
from support.cli import nownext
from support.journals import in_files
from support.logs import DAY, SHOP_ITEMS, START, shop_rows, write_csv
from support.processes import Redis, Server, eventually
from support.releases import FIRST, SECOND, items_of
from support.stores import crash_after, least_acl, redis_cluster

pytestmark = pytest.mark.slow

AT = START + 2000 * DAY
CAP = 400
LONG_HISTORY = [("regular", SHOP_ITEMS[step % 60], START + 10 * step) for step in range(CAP + 50)]


@pytest.fixture(params=["redis", "sqlite"])
def url(request, tmp_path):
    if request.param == "cluster":
        with redis_cluster(tmp_path) as (address, _):
            yield address
        return
    with Redis(tmp_path, *least_acl()) if request.param == "redis" else nullcontext() as redis:
        yield f"redis://shop:secret@127.0.0.1:{redis.port}" if redis else f"sqlite:///{tmp_path / 'store.db'}"


def old_url(url):
    """Today's code has only the rights that today's docs give. The old releases needed others."""
    return url.replace("shop:secret@", "")


def in_store(url, work):
    async def run():
        async with open_store(url) as store:
            return await work(store)

    return asyncio.run(run())


def with_the_fields_of(old, new):
    """Replies have gained fields."""
    if isinstance(old, dict):
        return {name: with_the_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [with_the_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def shared_share(old, new):
    old_ids, new_ids = ({item_id for item_id, *_ in one[-1]} for one in (old, new))
    return len(old_ids & new_ids) / len(old_ids)


def test_a_store_with_an_experiment_under_way_opens_whole(tmp_path, release, old, url, shop_log):
    log = write_csv(tmp_path / "log.csv", [*shop_rows(), *LONG_HISTORY])
    release.run(
        ["load", log, "--store", old_url(url), "--history-cap", CAP, "--items", shop_log.with_name("items.csv")]
    )
    flags = "--model", f"a={old / 'plain'}", "--model", f"b={old / 'plain'}", "--models-dir", old
    users = [f"u{number}" for number in range(40)] + ["regular", "erased"]
    has_rules = release.commit != FIRST

    def everything(server):
        replies = [server.recommend(user_id=user, at=AT) for user in users[:-1]]
        paths = ["/experiment", *(["/scenarios", "/attributes", "/item-sets?name=s"] if has_rules else [])]
        return {
            "lists": [(reply["arm"], reply["model_version"], reply["source"], items_of(reply)) for reply in replies],
            "histories": [server.history(user) for user in users],
            "documents": [server.ask("GET", path) for path in paths],
            "reports": [{**server.report(name), "looks": None, "verdict": None} for name in ("closed", "open")],
            "earlier": server.ask("GET", "/models")["models"]["b"].get("earlier") if has_rules else None,
        }

    def begin(server, name, horizon):
        arms = {"a": {"weight": 1, "model": "a"}, "b": {"weight": 2, "model": "b"}}
        if has_rules:
            arms["a"]["scenario"] = "s"
        server.ask("PUT", "/experiment", {"name": name, "arms": arms, "control": "a", "goal": {"horizon": horizon}})
        for number, user in enumerate(users[:40]):
            shown = server.top(user_id=user)
            server.post(user, (shown[0] if number % 2 else "i69", None, "click"))

    def total(server, name, what):
        return sum(arm[what] for arm in server.report(name)["arms"].values())

    with release.server(tmp_path, *flags, "--store", old_url(url)) as before:
        before.ask("PUT", "/items", {"items": [{"item_id": "i7", "available": False}, {"item_id": "i8", "title": "N"}]})
        before.post("erased", ("i1", START))
        before.ask("DELETE", "/history?user_id=erased")
        if has_rules:
            before.ask("PUT", "/items", {"items": [{"item_id": "i9", "attributes": {"price": 2}}]})
            before.ask("PUT", "/item-sets", {"name": "s", "items": SHOP_ITEMS[:50]})
            before.ask("PUT", "/scenarios/s", {"filter": "in_set('s')"})
            before.post("regular", ("i2", START + 9000, "buy", -2.5, "Europe/Berlin"))
            before.post("visitor", ("i3", START + 9001))
            before.ask("POST", "/users/merge", {"from_user_id": "visitor", "into_user_id": "regular"})
        begin(before, "closed", "1s")
        begin(before, "open", "1h")
        before.ask("PUT", "/models/b", {"bundle": "repeats"})
        eventually(lambda: before.report("open")["swaps"] and total(before, "closed", "closed") == 40)
        before.process.terminate()  # It writes the last of its counts.
        before.process.wait(60)
        expected = everything(before.start())
        assert before.top(user_id="nobody", k=1, model="a") == ["i69"]
    with Server(tmp_path, *flags, "--store", url) as after:
        eventually(lambda: after.top(user_id="nobody", k=1, model="a") == ["i69"])
        found = everything(after)
        if has_rules:  # That release's models have live counts, and the live index counts a little differently.
            assert mean(map(shared_share, expected["lists"], found["lists"])) > 0.8
            expected["lists"], found["lists"] = ([one[:3] for one in side["lists"]] for side in (expected, found))
        assert with_the_fields_of(expected, found) == expected
        assert (total(after, "open", "users"), len(after.history("regular"))) == (40, CAP)
        assert after.post("erased", ("i1", START))["rejected"] == [{"index": 0, "code": "erased"}]
        after.recommend(user_id="u1")
        after.recommend(user_id="u99")
        assert total(after, "open", "users") == 41
        after.ask("POST", "/users/merge", {"from_user_id": "visitor", "into_user_id": "regular"})
        after.post("visitor", ("i4", START + 9002))
        assert (len(after.history("regular")), after.history("visitor")) == (CAP, [])
        after.wait_for_journal()
    restored = f"sqlite:///{tmp_path}/restored.db"
    nownext("restore", "--journal", tmp_path / "nownext-journal", "--store", restored)
    migrated, copied = (in_store(one, lambda store: store.histories(users)) for one in (url, restored))
    assert [history.events() for history in migrated] == [history.events() for history in copied]
    assert in_store(restored, lambda store: store.add({"erased": History.of([Event("i1", START)])})) == {"erased": "e"}


def test_a_running_old_worker_refuses_the_store_once_it_is_migrated(tmp_path, release, old, url):
    with release.server(tmp_path, "--model", f"a={old / 'plain'}", "--store", old_url(url)) as worker:
        worker.post("u", ("i1", START))
        lines = History.of(Event("i2", START * 1000, "buy", value) for value in (30, 45))
        assert in_store(url, lambda store: store.add({"u": lines})) == {"u": "aa"}
        eventually(lambda: worker.http.get("/history?user_id=u").status_code == 503)
        assert worker.recommend(user_id="u")["source"] == "degraded"
        event = {"events": [{"user_id": "u", "item_id": "i3"}]}
        for refused in (worker.http.get("/history?user_id=u"), worker.http.post("/events", json=event)):
            assert (refused.status_code, "format version 3" in refused.text) == (503, True)
    assert (
        "format version 3" in release.attempt(["dump", "--store", old_url(url), "--out", tmp_path / "a.jsonl"]).stderr
    )
    assert in_store(url, lambda store: store.histories(["u"]))[0].count() == 3


async def is_cut(url, exchanges):
    """Open the store, but crash after so many exchanges with it. Returns False if it needed no more."""
    with crash_after(exchanges):
        async with open_store(url):
            return False
    return True


@pytest.mark.parametrize("url", ["redis", "sqlite", "cluster"], indirect=True)
@pytest.mark.parametrize("way", ["cut short again and again", "by four at once"])
def test_a_migration_ends_the_same_way(tmp_path, release, url, way, shop_log):
    lately = [(f"u{number}", "i1", now() // 1000 - number) for number in range(5)]
    log = write_csv(tmp_path / "log.csv", [*lately, *LONG_HISTORY])
    items, dumped = shop_log.with_name("items.csv"), tmp_path / "before.jsonl"
    release.run(
        ["load", log, "--store", old_url(url), "--items", items], ["dump", "--store", old_url(url), "--out", dumped]
    )

    async def migrate():
        if way == "by four at once":
            async with AsyncExitStack() as stack:
                await asyncio.gather(*(stack.enter_async_context(open_store(url, timeout=5)) for _ in range(4)))
            return
        exchanges = 0
        while await is_cut(url, exchanges):
            exchanges += 1
        assert exchanges > 10

    async def state(store):
        recent = (await read_recent(store)).times
        return await was_migrated(store), await store.has_item_file(), int((recent > now() - 1000 * DAY).sum())

    asyncio.run(migrate())
    assert in_store(url, state) == (True, True, 5)
    nownext("dump", "--store", url, "--out", tmp_path / "after.jsonl")
    before, after = (file.read_text().splitlines() for file in (dumped, tmp_path / "after.jsonl"))
    assert sorted(after) == sorted(before)
    assert "Loaded 0 events" in nownext("load", log, "--store", url).out


def test_an_erasure_finds_the_recent_events_that_an_earlier_release_wrote(tmp_path, release, url):
    rows = [(user, f"{user}'s {n}", now() // 1000 - 600 + n) for user in map(str, range(30)) for n in range(100)]
    release.run(["load", write_csv(tmp_path / "log.csv", rows), "--store", old_url(url)])

    async def owners_after_an_erasure(store):
        await store.erase("7", now())
        return {item_id.partition("'")[0] for item_id in (await read_recent(store)).item_ids}

    assert in_store(url, owners_after_an_erasure) == set(map(str, range(30))) - {"7"}


def test_a_few_item_records_are_not_taken_for_an_item_file(tmp_path, release, url, shop_log):
    items = write_csv(tmp_path / "items.csv", [("i1", "One"), ("i2", "Two")], ("item_id", "title"))
    release.run(["load", shop_log, "--store", old_url(url), "--items", items])
    assert not in_store(url, lambda store: store.has_item_file())


def test_loading_the_log_again_doubles_nothing_and_brings_what_was_lost(tmp_path, release, url):
    rows = [
        ("a", 1, "purchase", 30, 1, "line 1"),
        ("a", 1, "purchase", 45, 1, "line 2"),
        ("b", 2, "purchase", 9, 1, "line 3"),
        ("b", 2, "purchase", 9, 1, "line 4"),
        ("c", 3, "purchase", 20, -1, "line 5"),
        ("d", 4, "purchase", -7, -1, "line 6"),
        ("e", 5, "purchase", 12, 1, "line 7"),
        ("e", 5, "purchase", 12, -1, "line 8"),
    ]
    header = "user_id", "item_id", "timestamp", "type", "value", "quantity", "event_id"
    log = write_csv(tmp_path / "log.csv", [("u", item, START + time, *rest) for item, time, *rest in rows], header)
    assert "Loaded 5 events" in release.run(["load", log, "--store", old_url(url)])

    said = nownext("load", log, "--store", url, "--journal", tmp_path / "journal").out
    assert ("Loaded 3 events" in said, "Corrected 2 returns" in said) == (True, True)
    again = nownext("load", log, "--store", url).out
    assert ("Loaded 0 events" in again, "Corrected" in again) == (True, False)
    fresh = f"sqlite:///{tmp_path}/fresh.db"
    nownext("load", log, "--store", fresh)
    (migrated,), (new,) = (in_store(one, lambda store: store.histories(["u"])) for one in (url, fresh))
    assert migrated.events() == new.events()
    assert [event.type for event in new.events()].count("return") == 3
    recorded = in_files(tmp_path / "journal", "events", "item_id, type, value, event_id")
    assert recorded == sorted((event.item_id, event.type, event.value, event.event_id) for event in new.events())


@pytest.mark.parametrize("release", [SECOND], indirect=True)
def test_a_user_whom_an_old_release_erased_leaves_the_sqlite_file(tmp_path, release):
    path = tmp_path / "store.db"
    log = write_csv(tmp_path / "log.csv", [("erased-long-ago", "i1", START), *shop_rows(20)])
    release.run(["load", log, "--store", f"sqlite:///{path}"])
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")  # As most builds of SQLite have it.
        db.execute("DELETE FROM histories WHERE user_id = 'erased-long-ago'")
    assert b"erased-long-ago" in path.read_bytes()
    in_store(f"sqlite:///{path}", was_migrated)
    assert b"erased-long-ago" not in path.read_bytes()
