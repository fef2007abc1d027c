"""`load`, `restore` and training, with a journal."""

import asyncio

import numpy as np
import pytest

from nownext.retraining.reading import read_events
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.util import disk
from nownext_service.erasing import erase_user
from nownext_service.journal import training
from nownext_service.journal.mending import mend
from nownext_service.journal.ownership import DOCUMENT, Journals, claim, read_claim
from nownext_service.journal.refilling import refill
from nownext_service.journal.tidying import apply_erasures
from nownext_service.merging import add_events, merge_users
from nownext_service.store import open_store
from nownext_service.store.base import StoreError
from nownext_service.store.following import read_recent
from nownext_service.store.redis.keys import Keys
from support.cli import nownext, refusal
from support.journals import Records, in_files
from support.logs import START, events_of, messy_log, write_csv

ON_EACH_KIND_OF_STORE = pytest.mark.parametrize(
    "backend", ["sqlite", "redis", pytest.param("cluster", marks=pytest.mark.slow)], indirect=True
)
ROWS = [(f"u{n % 4}", f"i{n % 7}", START + n // 8) for n in range(40)]  # Each user has ten, two at a time.


def in_store(url, work):
    async def opened():
        async with open_store(url) as store:
            return await work(store)

    return asyncio.run(opened())


async def histories(store):
    return {user_id: history async for page in store.scan() for user_id, history in page.items()}


async def caught_up(store, journal):
    return await mend(store, journal, await read_claim(store))


@pytest.fixture
def log(tmp_path):
    return write_csv(tmp_path / "log.csv", ROWS)


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def first(tmp_path):
    return f"sqlite:///{tmp_path}/first.db"


@ON_EACH_KIND_OF_STORE
def test_a_restore_equals_the_store_and_training_sees_past_the_cap(log, journal, first, url):
    for _ in range(2):
        nownext("load", log, "--store", first, "--journal", journal, "--history-cap", 4)
    assert len(in_files(journal, "events", "user_id")) == 40
    assert nownext("inspect", journal, "--json").json()["events"] == 40
    assert len(in_store(first, lambda store: read_events(store, Journals(journal)))) == 40

    nownext("restore", "--journal", journal, "--store", url)
    assert in_store(url, histories) == in_store(first, histories)
    assert len(in_store(url, read_recent)) == len(in_store(first, read_recent))
    assert "Restored 0 events" in nownext("restore", "--journal", journal, "--store", url).out


@ON_EACH_KIND_OF_STORE
def test_a_store_that_had_no_journal_brings_its_events_merges_and_erasures(log, journal, tmp_path, url, first):
    nownext("load", log, "--store", url, "--no-journal")
    in_store(url, lambda store: merge_users(store, "u0", "u1"))
    in_store(url, lambda store: erase_user(store, "u2"))
    nownext("load", write_csv(tmp_path / "more.csv", [("u9", "i1", START)]), "--store", url, "--journal", journal)

    assert "1 merge, 1 erasure" in nownext("restore", "--journal", journal, "--store", first).out
    assert in_store(first, histories) == in_store(url, histories)
    assert "Loaded 0 events" in nownext("load", log, "--store", first, "--journal", journal).out
    assert in_store(first, histories).keys() == {"u1", "u3", "u9"}


def test_what_was_written_without_the_journal_reaches_training_at_once_and_the_journal_later(log, journal, first):
    nownext("load", log, "--store", first, "--journal", journal)
    more = write_csv(log.with_name("more.csv"), [("u9", "i1", START), ("u3", "i1", START + 99)])
    nownext("load", more, "--store", first, "--no-journal")
    in_store(first, lambda store: erase_user(store, "u2"))
    in_store(first, lambda store: merge_users(store, "u0", "u1"))
    learned = in_store(first, lambda store: read_events(store, Journals(journal)))
    assert (learned.user_ids, learned.offsets.tolist()) == (["u1", "u3", "u9"], [0, 20, 31, 32])
    nownext("load", log, "--store", first, "--journal", journal)
    assert nownext("inspect", journal, "--json").json()["users"] == 3


@ON_EACH_KIND_OF_STORE
def test_a_store_that_went_back_in_time_gets_its_erasures_and_keeps_what_is_newer(journal, url):
    records = Records(journal)
    records.event("visitor", "a", 1)
    records.merge("visitor", "user", 2)
    records.erasure("user", 10)
    records.erasure("visitor", 10)
    for number in range(3):
        records.event("guest", f"g{number}", 20 + number)
    records.merge("guest", "regular", 30)
    records.event("regular", "own", 5)
    records.journal.describe(history_cap=2)

    async def go_back(store):
        await add_events(store, {"visitor": History.of([Event("a", 1)]), "user": History.of([Event("newer", 11)])})
        await merge_users(store, "visitor", "user")

    in_store(url, go_back)
    nownext("restore", "--journal", records.journal.folder, "--store", url)
    found = {user: [event.item_id for event in own.events()] for user, own in in_store(url, histories).items()}
    assert found == {"user": ["newer"], "regular": ["own", "g2"]}
    assert in_store(url, lambda store: store.merges.users_of(["visitor", "guest"])) == [None, "regular"]
    assert in_store(url, lambda store: store.add({"visitor": History.of([Event("a", 1)])})) == {"visitor": "e"}


def test_a_journal_refills_only_its_own_store(log, journal, tmp_path, first, empty_redis):
    other = write_csv(tmp_path / "other.csv", [("stranger", "i1", START)])
    nownext("load", log, "--store", empty_redis.url, "--journal", journal)
    nownext("load", other, "--store", first, "--no-journal")
    assert "not its journal" in refusal("restore", "--journal", journal, "--store", first)
    for url in (f"{empty_redis.url}/1", first):
        nownext("load", other, "--store", url, "--journal", journal)
        assert in_store(url, histories).keys() == {"stranger"}
    assert "3 stores" in refusal("restore", "--journal", journal, "--store", f"sqlite:///{tmp_path}/new.db")

    empty_redis.call("FLUSHALL")
    assert "lost 40 events" in nownext("load", other, "--store", empty_redis.url, "--journal", journal).err


def test_a_sqlite_file_that_is_deleted_stays_deleted(log, journal, tmp_path, first):
    nownext("load", log, "--store", first, "--journal", journal)
    (tmp_path / "first.db").unlink()
    nownext("load", write_csv(log, [("new", "i1", START)]), "--store", first, "--journal", journal)
    assert in_store(first, histories).keys() == {"new"}
    assert nownext("inspect", journal, "--json").json()["events"] == 1


def test_a_load_from_elsewhere_leaves_no_copy_there_and_reaches_the_servers_journal(log, journal, tmp_path, first):
    nownext("load", log, "--store", first, "--journal", journal)
    more = write_csv(tmp_path / "more.csv", [("u9", f"i{n}", START + n) for n in range(11)])
    said = nownext("load", more, "--store", first, "--journal", tmp_path / "laptop", "--history-cap", 10)
    assert "lacks this store's journal" in " ".join(said.err.split())
    assert ("The journal has them" in said.out, (tmp_path / "laptop").exists()) == (False, False)
    nownext("load", log, "--store", first, "--journal", journal)  # It catches up as a server does.
    assert len(in_files(journal, "events", "user_id")) == 50


def test_a_load_into_one_copy_of_the_journal_reaches_the_others(log, journal, tmp_path, first):
    nownext("load", log, "--store", first, "--journal", journal)
    servers = Journals(tmp_path / "servers").named(in_store(first, read_claim).id)
    in_store(first, lambda store: caught_up(store, servers))
    nownext("load", write_csv(log, [("u9", "i1", START)]), "--store", first, "--journal", journal)
    assert not in_store(first, read_claim).has_gap(Journals(journal).only().about())
    in_store(first, lambda store: caught_up(store, servers))
    assert len(in_files(tmp_path / "servers", "events", "user_id")) == 41
    assert not in_store(first, read_claim).has_gap(servers.about())


@pytest.mark.parametrize("is_swept", [False, True])
@pytest.mark.parametrize(("merges_kept", "since"), [(0, 5), (1, 15), (2, 25)])
def test_a_refill_gives_an_erased_users_events_to_no_one_else_on_the_device(
    journal, first, is_swept, merges_kept, since
):
    records = Records(journal)
    records.event("device", "Ann's", 1)
    records.merge("device", "ann", 10)
    records.merge("device", "bob", 20)
    records.event("device", "Bob's", 30)
    records.erasure("ann", 40)
    records.publish()
    if is_swept:
        apply_erasures(records.journal)

    async def go_back_and_refill(store):
        await add_events(store, {"device": History.of([Event("Ann's", 1)])})
        for user_id in ("ann", "bob")[:merges_kept]:
            await merge_users(store, "device", user_id)
        await refill(store, records.journal, since)
        return await store.merges.users_of(["device"])

    assert in_store(first, go_back_and_refill) == ["bob"]
    assert in_store(first, histories) == {"bob": History.of([Event("Bob's", 30, "view")])}


@ON_EACH_KIND_OF_STORE
def test_an_erasure_that_was_copied_from_sqlite_holds_in_the_next_store(log, journal, tmp_path, first, url):
    in_store(first, lambda store: erase_user(store, "u2"))
    nownext("load", log, "--store", first, "--journal", journal)
    assert "1 erasure" in nownext("restore", "--journal", journal, "--store", url).out
    assert "0 erasures" in nownext("restore", "--journal", journal, "--store", url).out

    async def marks(store):
        return [one.mark async for page in store.erasures.scan() for one in page]

    assert in_store(url, marks) == in_store(first, marks)
    assert "Left out 10 events" in nownext("load", log, "--store", url, "--no-journal").out
    assert in_store(url, histories).keys() == {"u0", "u1", "u3"}


@pytest.mark.parametrize("is_watched", [False, True])
def test_another_shops_redis_at_a_known_address_is_not_refilled(
    log, journal, empty_redis, monkeypatch, caplog, is_watched
):
    monkeypatch.setattr("nownext_service.journal.ownership._PATIENCE_SECONDS", 0)
    url = empty_redis.url
    nownext("load", log, "--store", url, "--journal", journal)
    old = in_store(url, read_claim)
    known_id = old.id if is_watched else None

    empty_redis.call("DEL", Keys().document(DOCUMENT))
    assert in_store(url, lambda store: claim(store, Journals(journal), known_id)).id == old.id
    empty_redis.call("FLUSHALL")
    in_store(url, lambda store: store.add({"just now": History.of([Event("i1", now())])}))
    assert in_store(url, lambda store: claim(store, Journals(journal), known_id)).id == old.id

    empty_redis.call("FLUSHALL")
    nownext("load", write_csv(log, [("u0", "another shop's", START)]), "--store", url, "--no-journal")
    assert len(in_store(url, lambda store: read_events(store, Journals(journal)))) == 1
    assert "not its journal" in refusal("restore", "--journal", journal, "--store", url)
    with pytest.raises(StoreError, match="replaced"):
        in_store(url, lambda store: mend(store, Journals(journal).only(), old))
    assert in_store(url, lambda store: claim(store, Journals(journal), known_id)).id != old.id
    assert f"nownext restore --journal {journal / old.id}" in caplog.text
    nownext("load", log, "--store", url, "--journal", journal)
    assert in_store(url, histories).keys() == {"u0"}


@pytest.mark.parametrize("backend", ["sqlite", "redis"], indirect=True)
@pytest.mark.parametrize("has_journal", [True, False])
def test_histories_on_disk_give_the_same_log(tmp_path, journal, url, monkeypatch, has_journal):
    def facts():
        log = in_store(url, lambda store: read_events(store, Journals(journal) if has_journal else None))
        zones = log.timezone_labels
        return log.user_ids, events_of(log), log.type_names, log.types, log.values, zones.names, zones.numbers

    nownext("load", messy_log(tmp_path / "messy.csv"), "--store", url, "--journal", journal, "--history-cap", 12)
    more = [("u5", "i1", START), ("new", "i1", START), ("undefined", "i1", START)]
    nownext("load", write_csv(tmp_path / "more.csv", more), "--store", url, "--no-journal")
    in_store(url, lambda store: merge_users(store, "u0", "u1"))
    in_store(url, lambda store: erase_user(store, "u2"))
    expected = facts()
    assert {"u0", "u1", "u2", "new", "undefined"}.intersection(expected[0]) == {"u1", "new"}
    monkeypatch.setattr(disk, "PART", 100)
    monkeypatch.setattr(training, "_EVENTS_AT_ONCE", 7)
    np.testing.assert_equal(facts(), expected)
