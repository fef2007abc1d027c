"""The routes that the console reads, on two replicas."""

from collections import Counter

import pytest

from nownext.client import Client, ServiceError
from nownext_core.api.histories import EventsReply
from nownext_service.metrics import Metrics
from nownext_service.store import open_store
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink
from nownext_service.worker.arrivals import ArrivalCounts
from support import grocery
from support.cli import refusal
from support.processes import Server, eventually


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, groceries):
    folder = tmp_path_factory.mktemp("browsing")
    models = "--model", f"m={groceries.bundle}", "--models-dir", groceries.bundle.parent
    flags = *models, "--store", f"sqlite:///{folder}/store.db"
    with Server(folder, *flags, "--allow-images", "https://CDN.example/") as first, Server(folder, *flags) as second:
        yield first, second


@pytest.fixture
def client(replicas):
    with Client(replicas[0].url, timeout=30) as client:
        yield client


def test_an_attributes_values_are_counted_and_searched(client):
    def values(*asked):
        return {own.value: own.items for own in client.attribute_values(*asked).values}

    _, titles, categories, brands, prices, organic = zip(*grocery.item_rows(), strict=True)
    assert values("categories") == Counter(name for own in categories for name in own.split("|"))
    assert values("brand") == Counter(filter(None, brands))
    assert (values("price"), values("organic")) == (Counter(prices), Counter(organic))
    assert values("title", "PASTA-") == {title: 1 for title in titles if "Pasta" in title}
    found = client.attribute_values("price")
    assert (found.values[0].value, found.total, found.lowest, found.highest) == pytest.approx((2, 8, 0.9, 4))
    with pytest.raises(ServiceError, match="Did you mean 'price'"):
        client.attribute_values("prise")


def test_the_search_finds_categories_also_beside_a_word_of_the_title(client):
    assert [item.item_id for item in client.search_items("dair MILK").items] == ["milk"]
    assert client.search_items("dairy pasta").items == []


def test_a_users_arm_is_the_one_that_serves_them(client):
    client.put_scenario("few", k=2)
    arms = {"a": {"weight": 1, "model": "m"}, "b": {"weight": 1, "model": "m", "scenario": "few"}}
    client.put_experiment({"name": "e", "arms": arms, "control": "a"})
    told = {user: client.arm(user) for user in ("undefined", *range(20))}
    assert sum(arm.users for arm in client.report("e").arms.values()) == 0
    assert {user: own.arm for user, own in told.items()} == {user: client.recommend(user).arm for user in told}
    assert {(own.arm, own.scenario) for own in told.values()} == {("a", None), ("b", "few")}


def test_arrivals_add_up_across_replicas_with_their_reasons(replicas, client):
    assert not client.arrivals().has_events
    good = {"user_id": "u", "item_id": "milk", "timestamp": "2024-01-01T00:00:00Z", "type": "view"}
    for server in replicas:
        server.ask("POST", "/events", {"events": [good, {**good, "item_id": "undefined"}, {**good, "price": 1}]})
        assert server.http.post("/events", json={"event": good}).status_code == 422
    eventually(lambda: sum(problem.count for problem in client.arrivals().problems) == 6)
    found = client.arrivals()
    assert (found.accepted, found.duplicates, found.rejected, found.types) == (1, 1, 4, {"view": 1})
    assert {(own.code, own.count, own.is_whole_call) for own in found.problems} == {
        ("placeholder_id", 2, False),
        ("unknown_field", 2, False),
        ("http_422", 2, True),
    }
    assert found.has_events


@pytest.mark.anyio
async def test_counts_whose_write_lost_its_reply_are_added_once(tmp_path, monkeypatch):
    async with open_store(f"sqlite:///{tmp_path}/store.db") as store:
        counts = ArrivalCounts(StoreLink(store, Metrics(None)))
        write = store.documents.write

        async def write_and_fail(*arguments):
            await write(*arguments)
            raise StoreError("The reply was lost.")

        counts.note(EventsReply(accepted=1, duplicates=0, rejected=[]), ["view"])
        with monkeypatch.context() as patched:
            patched.setattr(store.documents, "write", write_and_fail)
            with pytest.raises(StoreError):
                await counts.flush()
        counts.note(EventsReply(accepted=1, duplicates=0, rejected=[]), ["cart"])
        for _ in range(2):
            assert (await counts.of_all_workers()).types == {"view": 1, "cart": 1}
            await counts.flush()


def test_a_swap_or_an_unloading_does_not_undo_someone_elses(client, shop):
    def refused(call, *arguments, **condition):
        with pytest.raises(ServiceError) as error:
            call(*arguments, **condition)
        return error.value.code

    assert refused(client.put_model, "m", "shop", if_absent=True) == "already_exists"
    client.put_model("n", "groceries", if_absent=True)
    seen = client.models()["n"].etag
    client.put_model("n", "shop", if_match=seen)
    assert refused(client.put_model, "n", "groceries", if_match=seen) == "stale_revision"
    assert refused(client.delete_model, "n", if_match=seen) == "stale_revision"
    client.delete_model("n", if_match=client.models()["n"].etag)
    assert refused(client.put_model, "n", "shop", if_match=seen) == "stale_revision"


def test_pictures_come_only_from_the_sites_that_the_operator_allows(replicas):
    allowing, plain = (server.http.get("/").headers["content-security-policy"] for server in replicas)
    assert "img-src 'self' https://cdn.example;" in allowing
    assert "img-src 'self';" in plain
    assert "must name one site" in refusal("serve", "--model", "a=b", "--allow-images", "https://a.example; x")
