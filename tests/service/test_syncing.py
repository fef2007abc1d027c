"""`sync`, and `load` with an item file."""

import asyncio
import io
import random
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item
from nownext_core.recommend.recommender import Recommender
from nownext_service.offline.loading import read_stored_items
from nownext_service.store import open_store
from nownext_service.store.catalogue_follower import CatalogueFollower
from support.cli import nownext, refusal
from support.logs import SHOP_ITEMS, write_csv
from support.processes import NOWNEXT, Process, eventually

HEADER = "id,title,categories,price\n"
A, B, C = "a,Tea,Hot,4.50\n", "b,Jam,Sweet,3\n", "c,Mug,China,12\n"


class Shop:
    """A store, and a file that is its feed."""

    def __init__(self, url, folder):
        self.url = url
        self.feed = folder / "feed.csv"

    def run(self, command, content, *flags, how=nownext):
        self.feed.write_text(content)
        return how(*command, self.feed, "--store", self.url, *flags)

    def sync(self, content, *flags):
        return self.run(["sync"], content, *flags).out

    def refused(self, content):
        before = self.records()
        message = self.run(["sync"], content, how=refusal)
        assert self.records() == before
        return message

    def load(self, content):
        return self.run(["load", "--items"], content).err

    def call(self, work):
        async def opened():
            async with open_store(self.url) as store:
                return await work(store)

        return asyncio.run(opened())

    def put(self, **items):
        self.call(lambda store: store.items.put(items))

    def records(self):
        return self.call(read_stored_items)

    def listed(self):
        return {item_id for item_id, item in self.records().items() if item.available is not False}


@pytest.fixture
def local(tmp_path):
    return Shop(f"sqlite:///{tmp_path}/store.db", tmp_path)


@pytest.fixture(params=["sqlite", "redis"])
def either(request, local, tmp_path):
    return local if request.param == "sqlite" else Shop(request.getfixturevalue("empty_redis").url, tmp_path)


def test_it_withdraws_what_has_left_and_brings_back_what_returns(either):
    either.load(HEADER + A + B + C)
    assert "1 item that the file lacks, such as 'c'" in either.load(HEADER + A + B)
    assert either.listed() == {"a", "b", "c"}
    assert "0 new, 0 changed, 1 withdrawn, 0 brought back" in either.sync(HEADER + A + B)
    assert either.listed() == {"a", "b"}
    revision, _ = either.call(lambda store: store.items.changed(0))
    either.sync(HEADER + A + B)
    assert either.call(lambda store: store.items.changed(revision))[1] == {}
    assert "1 new, 1 changed, 0 withdrawn, 1 brought back" in either.sync(HEADER + A + "b,Jam,Sweet,4\nd,Pot,,1\n" + C)
    assert either.listed() == {"a", "b", "c", "d"}


def test_what_the_feed_says_wins_and_what_it_never_said_stays(either):
    either.sync("id,title,categories,sale,available\na,Tea,Hot,2,yes\nb,Jam,Sweet,,no\nc,Mug,China,,yes\n")
    either.put(a=Item(title="Own", attributes={"margin": 5}), c=Item(available=False), d=Item(title="Unknown"))
    either.sync("id,title,categories\na,Tea,\nb,Jam,Sweet\nc,Mug,China\n")
    tea = Item(title="Tea", categories=[], available=True, attributes={"sale": None, "margin": 5})
    assert (either.records()["a"], either.listed()) == (tea, {"a", "b"})
    either.sync("id,title\na,Tea\nb,Jam\n")
    either.sync("id,title\na,Tea\nb,Jam\nc,Mug\n")
    assert either.listed() == {"a", "b"}
    either.sync("id,title,available\na,Tea,\nb,Jam,\nc,Mug,yes\n")
    assert either.listed() == {"a", "b", "c"}


def test_the_first_feed_ends_a_loaded_sale_and_keeps_the_columns_that_it_lacks(local):
    local.load("id,title,sale,price\na,Tea,2,4\nb,Jam,,3\nc,Mug,,9\n")
    local.sync("id,title\na,Tea\nb,Jam\nc,Mug\n")
    assert local.records()["a"].attributes == {"sale": None, "price": 4}


def test_a_broken_feed_changes_nothing_unless_it_is_forced(local):
    assert "row 4 is the last, and the only one that lacks fields" in local.refused(HEADER + A + B + "c,Mu")
    local.sync((HEADER + A + B + C).strip())  # Some programs never end the last line.
    local.sync(HEADER + A + B + C)
    assert "ends without a line end" in local.refused(HEADER + A + B + C[:-2])
    assert "2 of the 3 available items, which is over half: it lacks 2, such as 'b'" in local.refused(HEADER + A)
    assert "it has 3 as unavailable" in local.refused("id,in_stock\na,0\nb,0\nc,0\n")
    assert "there are no items" in local.refused(HEADER)
    assert "'price' is a number" in local.refused("id,price\na,low\nb,low\nc,high\n")
    local.sync(HEADER + A, "--force")
    assert local.listed() == {"a"}


def test_a_feed_that_is_cut_inside_any_row_is_refused(local):
    whole = HEADER + A + B + C
    local.sync(whole)
    for length in random.Random(0).sample([n for n in range(len(whole)) if whole[n - 1] != "\n"], 8):
        local.refused(whole[:length])


def test_an_unknown_word_does_not_bring_an_item_back_but_an_empty_cell_does(local):
    for word, listed in (("sold out", {"a"}), ("soon", {"a"}), ("", {"a", "b"})):
        local.sync(f"id,availability\na,in stock\nb,{word}\n")
        assert local.listed() == listed


def test_a_bad_cell_costs_one_value_and_its_correction_restores_the_type(either):
    def weights(content):
        either.load("id,weight\n" + content)
        return {item_id: item.attributes["weight"] for item_id, item in either.records().items()}

    assert weights("a,1\nb,heavy\nc,3.5\n") == {"a": "1", "b": "heavy", "c": "3.5"}
    assert weights("a,5\n") == {"a": "5", "b": "heavy", "c": "3.5"}
    assert weights("a,1\nb,2\n") == {"a": 1, "b": 2, "c": 3.5}
    assert weights("a,1\nb,heavy\nc,4\n") == {"a": 1, "b": None, "c": 4}


def test_a_stored_parent_that_is_a_number_becomes_text(local):
    local.put(a=Item(attributes={"parent_id": 7.0}))
    local.load("id,parent_id\nb,7\n")
    assert [item.attributes for item in local.records().values()] == [{"parent_id": "7"}] * 2


def test_a_pipe_whose_id_column_is_the_one_of_the_stores_events(local, tmp_path, monkeypatch):
    nownext("load", write_csv(tmp_path / "log.csv", [("u", "5", 9)]), "--store", local.url)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"ID,SKU,Name\n5,x,Tea\n")))
    nownext("sync", "-", "--store", local.url)
    assert local.listed() == {"5"}
    assert "only once" in refusal("sync", "-", "--store", local.url, "--every", "1h")
    assert "nothing to load" in refusal("load", "--store", local.url)


@pytest.mark.parametrize(("item_id", "is_warned_of"), [("a", False), ("sku-a", True)])
def test_a_first_feed_with_other_ids_than_the_events_gets_a_warning(local, tmp_path, item_id, is_warned_of):
    nownext("load", write_csv(tmp_path / "log.csv", [("u", item_id, 9)]), "--store", local.url)
    assert (f"the file lacks, such as '{item_id}'" in local.run(["sync"], HEADER + A + B).err) == is_warned_of


def test_a_namespace_has_its_own_feed(local):
    local.sync(HEADER + A + B + C)
    assert "1 new, 0 changed, 0 withdrawn" in local.sync(HEADER + A, "--namespace", "de")


def test_an_item_that_only_the_bundle_has_leaves_and_returns_too(local, shop):
    recommender = Recommender(Bundle(shop.bundle))
    follower = CatalogueFollower(recommender)

    def is_available_after(command, item_ids):
        nownext(*command, write_csv(local.feed, [(i, "T") for i in item_ids], ("id", "title")), "--store", local.url)
        local.call(follower.catch_up)
        return recommender.catalogue.values(SHOP_ITEMS[-1], ["available"])["available"]

    assert is_available_after(["load", "--items"], SHOP_ITEMS[:-1])
    assert not is_available_after(["sync"], SHOP_ITEMS[:-1])
    assert is_available_after(["sync"], SHOP_ITEMS)


@contextmanager
def web_server(replies):
    """Yield a URL that gives these replies in turn, and then the last again. Each has a status, a body and a length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = replies.pop(0) if replies[1:] else replies[0]
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://made-up-token@127.0.0.1:{server.server_port}/feed?key=made-up"
        finally:
            server.shutdown()


@pytest.mark.slow
def test_a_schedule_outlasts_failed_rounds(local, tmp_path):
    whole = HEADER + A + B + C
    replies = [
        (200, whole, 0),
        (503, "", 0),
        (200, HEADER + A + B, 999),
        (200, HEADER + C, 0),
        (200, HEADER + B + C, 0),
    ]
    with web_server(replies) as url:
        command = [*NOWNEXT, "sync", url, "--store", local.url, "--every", "1s", "--force"]
        with Process(command, tmp_path) as running:
            eventually(lambda: "1 withdrawn" in running.log(), patience=120)
    assert local.listed() == {"b", "c"}
    assert [words for words in ("answered 503", "was cut short", "over half") if words not in running.log()] == []
    assert "made-up" not in running.log()
