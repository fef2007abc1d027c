"""One suite for every store."""

import asyncio
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History, WriteRules
from nownext_core.data.recent import pack_recent, user_mark
from nownext_core.data.times import DAY, MINUTE, now
from nownext_core.errors import NownextError
from nownext_service.store import open_store
from nownext_service.store.following import read_recent
from nownext_service.store.items import ITEMS_A_PAGE
from nownext_service.store.outcomes import SHOWN_BYTES, Exposure, Measures
from nownext_service.store.redis.keys import Keys
from support.logs import ODD_IDS
from support.processes import Redis

pytestmark = pytest.mark.anyio


async def add(store, *events, user="u"):
    return (await store.add({user: History.of(Event(*event) for event in events)}))[user]


async def items(store, user="u"):
    (history,) = await store.histories([user])
    return "".join(event.item_id for event in history.events())


async def test_events_order_by_time_and_ties_by_arrival(store):
    for event in [("z", 300), ("x", 100), ("B", 200), ("A", 200)]:
        assert await add(store, event) == "a"
    await add(store, ("D", 200), ("C", 200))
    assert await items(store) == "xBADCz"


async def test_the_same_four_twice_are_one_event(store):
    assert await add(store, ("a", 1), ("a", 1), ("a", 1, "buy"), ("a", 2)) == "adaa"
    assert await add(store, ("a", 1, "interaction"), ("a", 1, "buy")) == "dd"
    assert await add(store, ("a", 1), user="other") == "a"
    assert await items(store) == "aaa"


async def test_ids_come_back_as_sent(store):
    ids = [*ODD_IDS, "a\0b", "a\0c", "ÿþ", "{0}", "*", "a:h:b", "\n", "é" * 128]
    await store.add({user: History.of(Event(item, 5, user) for item in ids) for user in ids})
    expected = {user: [Event(item, 5, user) for item in ids] for user in ids}
    assert [history.events() for history in await store.histories([*ids, "nobody"])] == [*expected.values(), []]
    assert {user: history.events() async for page in store.scan() for user, history in page.items()} == expected


async def test_the_cap_keeps_the_newest_and_lives_in_the_store(store, url):
    assert store.cap == 5000
    await store.set_cap(3)
    async with open_store(url) as other:
        log = [("a", 1), ("b", 2), ("c", 2), ("d", 3), ("e", 4)]
        assert await add(other, *log) == "ooaaa"
        assert await add(other, *log) == "ooddd"
        assert await add(other, ("f", 3)) == "a"
        assert await items(other) == "dfe"


@pytest.mark.parametrize(("users", "writes", "caps"), [(20, 10, [1, 2, 5, 20, 5000]), (3, 150, [70, 120, 200])])
async def test_random_writes_match_a_plain_list(store, users, writes, caps):
    """With many writes, histories grow long enough to be changed in place."""
    chance = random.Random(0)
    for user in map(str, range(users)):
        kept = []
        for step in range(writes):
            if step % 110 == 0:
                await store.set_cap(cap := chance.choice(caps))
            new = [
                Event(
                    chance.choice(["a", "b", "c", "d", "long" * 20]),
                    max(3 * step - chance.choice([*range(6)] * 6 + [25, 150, 500]), 0),
                    chance.choice(["x", "interaction"]),
                    *chance.choice([(), (), (None, "UTC")]),
                )
                for _ in range(chance.choice([1, 1, 1, 2, 6, 6, 40]))
            ]
            new.sort(key=lambda event: event.time)
            present, floor = {event[:3] for event in kept}, kept[0].time if len(kept) >= cap else -1
            admitted, statuses = [], []
            for event in new:
                statuses.append("d" if event[:3] in present else "o" if event.time <= floor else event)
                if statuses[-1] is event:
                    admitted.append(event)
                    present.add(event[:3])
            kept = sorted(kept + admitted, key=lambda event: event.time)[-cap:] if admitted else kept
            expected = "".join(one if isinstance(one, str) else "a" if one in kept else "o" for one in statuses)
            assert await add(store, *new, user=user) == expected
            assert (await store.histories([user]))[0].events() == kept


def paid(value=None, event_id=None, time=5, item_id="a"):
    return Event(item_id, time, "buy", value, None, event_id)


@pytest.mark.parametrize(
    ("sent", "statuses", "kept"),
    [
        ([paid(30), paid(45), paid(30), paid(45), paid()], "aaddd", [paid(30), paid(45)]),
        ([paid(0.0), paid(-0.0)], "ad", [paid(0.0)]),
        ([paid(30, "x"), paid(30, "y"), paid(30, "y")], "aad", [paid(30, "x"), paid(30, "y")]),
        ([paid(30, "x"), paid(45, "x"), paid(1, "x", 9, "b")], "adr", [paid(30, "x")]),
        ([paid(30, "x"), paid(30), paid(), paid(45)], "adda", [paid(30, "x"), paid(45)]),
        # What a stored event lacks, it takes from its first duplicate. So it stands for one line, and no more.
        ([paid(), paid(30), paid(45)], "ada", [paid(30), paid(45)]),
        (
            [paid(30), paid(45, "x"), paid(30, "y"), paid(30, "z")],
            "aada",
            [paid(30, "y"), paid(45, "x"), paid(30, "z")],
        ),
        ([paid(30), paid(None, "x"), paid(None, "y")], "ada", [paid(30, "x"), paid(None, "y")]),
    ],
)
async def test_which_events_are_one_whether_they_come_together_or_alone(store, sent, statuses, kept):
    assert await add(store, *sent, user="together") == statuses
    assert "".join([await add(store, event, user="alone") for event in sent]) == statuses
    assert "a" not in await add(store, *sent, user="alone")
    assert [history.events() for history in await store.histories(["together", "alone"])] == [kept, kept]


async def test_an_event_id_is_found_at_the_far_end_of_a_long_history(store):
    await add(store, *(paid(1, f"id {time}", time) for time in range(1000)))
    assert await add(store, paid(1, "id 0", 2000), paid(1, "id", 2000)) == "ra"
    assert await add(store, *(paid(1, f"id {number}", 3000) for number in range(980, 1020))) == "r" * 20 + "a" * 20


async def test_an_event_with_a_value_and_no_time_repeats_one_of_the_last_minute(store):
    async def arrives(time, *events):
        return (await store.add({"u": History.of(event._replace(time=time) for event in events)}, time))["u"]

    start = 10 * MINUTE
    assert await arrives(start, paid(30), paid(45), paid(item_id="seen")) == "aaa"
    await add(store, *(Event("filler", start + step) for step in range(1, 400)))
    assert await arrives(start + MINUTE, paid(30), paid(45), paid(31), paid(item_id="seen")) == "rraa"
    assert await arrives(start - 5, paid(30)) == "r"  # The first try can reach the store after the second.
    assert await arrives(start + 500, paid(30, "keyed")) == "a"
    assert await add(store, paid(45, time=start + 600)) == "a"  # It has a time of its own.
    assert await arrives(start + 600 + MINUTE + 1, paid(30), paid(45)) == "aa"


@pytest.mark.parametrize("cap", [3, 150])
async def test_every_store_writes_what_the_plain_history_does(store, cap):
    """Redis has the rules in Lua, and SQLite changes long histories in parts."""
    chance = random.Random(cap)
    await store.set_cap(cap)
    expected, seen = History(), Counter()
    for step in range(300):
        time = (20 + step // 3) * MINUTE // 8
        events = [
            Event(
                chance.choice(["a", "long" * 10]),
                time - chance.choice([0, 0, 0, 1, 2, 15]) * MINUTE // 8,
                value=chance.choice([None, 1, 2, 12]),
                timezone=chance.choice([None, "UTC"]),
                event_id=chance.choice([None, None, str(chance.randrange(400))]),
            )
            for _ in range(chance.choice([1, 1, 2, 5, 30]))
        ]
        rules = WriteRules(cap, arrival=chance.choice([None, time]), evicts=chance.random() < 0.8)
        expected, statuses = expected.merged(History.of(events), rules)
        assert await store.add_each([("u", History.of(events))], rules.arrival, evicts=rules.evicts) == [statuses]
        assert await store.histories(["u"]) == [expected]
        seen.update(statuses)
    assert (seen.keys(), expected.count()) == (set("adro"), cap)


async def test_a_field_of_a_later_release_is_skipped_and_kept(store):
    later = b"\xffa\xfe\xfe000000000005\xfdq3\xfdv2\xfd"
    await store.add({"u": History(later)})
    assert await add(store, ("before", 4), ("a", 5), ("after", 6)) == "ada"
    (history,) = await store.histories(["u"])
    assert (later in history.packed, history.events()[1]) == (True, Event("a", 5, value=2))


async def test_concurrent_writers_lose_nothing(store, url):
    async with open_store(url) as other:
        outcomes = await asyncio.gather(*(add(writer, ("x", time)) for time in range(40) for writer in (store, other)))
    assert sorted(outcomes) == ["a"] * 40 + ["d"] * 40
    assert await items(store) == "x" * 40


async def test_an_erased_history_does_not_come_back(store):
    start = 1_700_000_000_123
    await add(store, ("a", start), ("b", start + 20, "interaction", 1e12))
    await add(store, ("k", start), user="other")
    await store.erase("u", start + 10)
    await store.erase("u", start)
    await store.erase("nobody", start)
    assert [user async for page in store.scan() for user in page] == ["other"]
    assert await add(store, ("a", start), ("b", start + 20), ("c", start + 21)) == "eea"
    assert await items(store) == "c"


async def test_erasure_goes_by_the_clock_even_if_an_earlier_release_stored_a_future_event(store):
    await add(store, ("a", now() + 365 * DAY))
    await store.erase("u", now() - 5)
    assert await add(store, ("b", now())) == "a"


async def test_idle_users_expire_with_their_closed_outcomes_and_the_totals_stay(store):
    users = {"idle": [5, 6], "open": [5], "back": [5, 50], **{f"once {number}": [9] for number in range(300)}}
    await store.add({user: History.of(Event("a", time) for time in times) for user, times in users.items()})
    await store.erase("erased", 8)
    await store.outcomes.expose("e", [Exposure(user, "0:a", 5, 7, b"") for user in ("idle", "open", "back")])
    await store.outcomes.settle("e", {"idle": Measures(True, 2, 2, 1), "back": Measures(False)})
    totals = await store.outcomes.totals("e")
    assert [await store.expire(10) for _ in range(2)] == [302, 0]
    await store.outcomes.expire("e", 10)
    assert [await items(store, user) for user in ("idle", "back", "once 7")] == ["", "aa", ""]
    assert {user.user_id async for page in store.outcomes.scan("e") for user in page} == {"open", "back"}
    assert await store.outcomes.totals("e") == totals
    assert (await add(store, ("a", 6), user="idle"), await add(store, ("a", 6), user="erased")) == ("a", "e")


async def test_scan_gives_every_user_once(store):
    users = [f"user{number}" for number in range(1200)]
    await store.add(dict.fromkeys(users, History.of([Event("a", 1)])))
    assert sorted([user async for page in store.scan() for user in page]) == sorted(users)


async def test_an_item_field_left_out_keeps_its_value(store):
    assert await store.items.changed(0) == (0, {})
    await store.items.put({"a": Item(title="Tea", categories=["x"]), "b": Item(available=False)})
    first, _ = await store.items.changed(0)
    await store.items.put({"a": Item(categories=[], available=False)})
    second, changed = await store.items.changed(first)
    assert changed == {"a": Item(title="Tea", categories=[], available=False)}
    assert await store.items.changed(second) == await store.items.changed(second + 99) == (second, {})


async def test_changed_items_come_in_pages(store):
    await store.items.put({str(number): Item(title="x") for number in range(ITEMS_A_PAGE + 5)})
    revision, first = await store.items.changed(0)
    _, second = await store.items.changed(revision)
    assert (len(first), len(second), len(first | second)) == (ITEMS_A_PAGE, 5, ITEMS_A_PAGE + 5)


async def test_recent_events_are_bounded_count_once_and_go_with_their_user(store, monkeypatch):
    for kind in ("redis", "sqlite"):
        monkeypatch.setattr(f"nownext_service.store.{kind}.recent.RECENT_EVENTS", 30)

    async def followed():
        events = await read_recent(store)
        return sorted(events.item_ids[item] for item in events.items)

    def records(user_id, item_ids):
        return [pack_recent(user_mark(user_id), Event(item_id, now() // DAY * DAY)) for item_id in item_ids]

    assert await followed() == []
    for _ in range(2):
        await store.recent.add(records("u", ODD_IDS) + records("bot", ["junk"]))
    assert await followed() == sorted([*ODD_IDS, "junk"])
    await store.erase("bot", now())
    await store.recent.add(records("bot", ["still on its way"]))
    assert await followed() == sorted(ODD_IDS)
    await store.recent.add(records("v", map(str, range(100, 150))))
    assert await followed() == list(map(str, range(120, 150)))


async def test_a_newer_format_is_refused(empty_redis, tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/store.db"):
        pass
    with closing(sqlite3.connect(tmp_path / "store.db")) as db:
        db.execute("PRAGMA user_version = 4")
    empty_redis.call("HSET", "nownext:meta", "format_version", 4)
    for url in (empty_redis.url, f"sqlite:///{tmp_path}/store.db"):
        with pytest.raises(NownextError, match="format version 4"):
            await open_store(url).__aenter__()


async def test_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    before = (tmp_path / "theirs.db").read_bytes()
    with pytest.raises(NownextError, match="another program's"):
        await open_store(f"sqlite:///{tmp_path}/theirs.db").__aenter__()
    assert (tmp_path / "theirs.db").read_bytes() == before


async def test_a_redis_that_evicts_gets_a_warning(tmp_path):
    with Redis(tmp_path, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru") as server:
        async with open_store(server.url) as store:
            assert "may evict" in (await store.warnings())[0]
            server.call("CONFIG SET", "maxmemory-policy", "noeviction")
            assert await store.warnings() == []


async def test_the_stored_form_is_fixed():
    assert Keys().history("}x{") == "nownext:{347}:h:}x{"
    packed = History.of([Event("é", 255), Event("b", 1_700_000_000_000, "buy")]).packed
    assert packed == b"\xff\xc3\xa9\xfe\xfe0000000000ff\xffb\xfebuy\xfe018bcfe56800"


async def test_a_document_is_written_only_from_its_present_revision(store):
    assert await store.documents.read("d") == (0, None)
    assert [await store.documents.write("d", text, 0) for text in ("first", "second")] == [True, False]
    revision, text = await store.documents.read("d", unless=0)
    assert (text, await store.documents.read("d", unless=revision)) == ("first", (revision, None))
    await store.documents.delete("d")
    assert not await store.documents.write("d", "third", revision)
    for worker, status in (("a", "old"), ("b", "other"), ("a", "new")):
        await store.documents.post_status(worker, status)
    assert sorted(await store.documents.statuses()) == ["new", "other"]


async def test_outcomes_count_once_however_often_they_are_sent(store):
    outcomes, time = store.outcomes, 1_700_000_000_001
    await store.erase("erased", time)
    first = [Exposure(user, "0:a", time, time + 5, b"\xffx%\xffy") for user in ("}x{", "u 2", "u3", "erased")]
    later = Exposure("}x{", "1:b", time + 1, time + 9, b"\xffy\xffz")
    for _ in range(2):
        await outcomes.expose("e", [*first, later])
        await outcomes.count("e", {"0:a:requests": 7}, "writer", 1)
    assert await outcomes.due("e", time + 4) == []
    due = {user.user_id: shown.events() for user, shown in await outcomes.due("e", time + 5)}
    assert (len(due), due["}x{"]) == (3, [Event("x%", time), Event("y", time), Event("z", time + 1)])
    for _ in range(2):
        await outcomes.settle("e", {"}x{": Measures(True), "u 2": Measures(True, 2.5, 2, 3)})
        await outcomes.expose("e", [later])
        await outcomes.forget("e", "u 2")
    assert +Counter(await outcomes.totals("e")) == {
        "0:a:users": 2,
        "0:a:closed": 1,
        "0:a:conversions": 1,
        "0:a:requests": 7,
    }
    users = sorted([user[:4] async for page in outcomes.scan("e") for user in page])
    assert users == [("u3", "0:a", time, None), ("}x{", "0:a", time, True)]
    await outcomes.drop("e")
    assert (await outcomes.totals("e"), await outcomes.due("e", 2 * time)) == ({}, [])


async def test_what_a_user_was_shown_is_bounded(store):
    lists = [b"".join(b"\xff%0200d" % item for item in range(start, start + 100)) for start in (0, 100, 200)]
    await store.outcomes.expose("e", [Exposure("u", "0:a", 5, 5, shown) for shown in lists])
    ((_, shown),) = await store.outcomes.due("e", 5)
    assert SHOWN_BYTES <= len(shown.packed) < SHOWN_BYTES + 300


async def test_measures_are_summed_once_move_with_their_user_and_go_with_them(store):
    outcomes, own = store.outcomes, {"u": Measures(True, 12.5, 10, 3), "v": Measures(False, -0.25, -0.25, 2)}
    await outcomes.expose("e", [Exposure(user, "0:a", 5, 5, b"\xffx") for user in own])
    for _ in range(2):
        await outcomes.settle("e", own)
    await outcomes.expose("e", [Exposure(user, "0:a", 6, 6, b"\xffy") for user in (*own, "w")])
    await outcomes.move("e", "u", "w")
    assert sorted([(user.user_id, user.value) async for page in outcomes.scan("e") for user in page]) == [
        ("v", -0.25),
        ("w", 12.5),
    ]
    assert (await outcomes.totals("e"))["0:a:refunded"] == 1
    await outcomes.forget("e", "v")
    totals = await outcomes.totals("e")
    assert {name: totals[f"0:a:{name}"] for name in own["u"].sums()} == own["u"].sums()
