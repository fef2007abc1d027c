"""A shop's rules, by every way in: HTTP on two replicas, the client, Python and `batch`."""

import json
from decimal import Decimal

import duckdb
import pytest

import nownext
from nownext.client import AsyncClient, Client, ServiceError
from support import cli, grocery
from support.logs import DAY, START
from support.processes import Redis, Server, Unready, eventually, free_port

AT = START + 70 * DAY
CHEAP = {"filter": "'Yogurt' in categories and price < :most and in_set(:shop)", "max_per": {"brand": 2}, "k": 6}
LEEDS = {"most": 3, "shop": "leeds"}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, groceries, models_folder):
    folder = tmp_path_factory.mktemp("replicas")
    with Redis(folder) as redis:
        cli.nownext("load", groceries.log, "--items", models_folder / "grocery-items.csv", "--store", redis.url)
        flags = "--model", f"groceries={groceries.bundle}", "--store", redis.url, "--models-dir", models_folder
        with Server(folder, *flags) as first, Server(folder, *flags) as second:
            first.store = redis.url
            first.ask("PUT", "/item-sets", {"name": "leeds", "items": grocery.YOGURTS[::-1][:18]})
            yield first, second


def ids_of(reply):
    return [item.item_id for item in reply.items]


def refusal(server, method, path, body=None):
    reply = server.http.request(method, path, json=body)
    return reply.status_code, reply.json()["code"], reply.json().get("field")


def test_http_python_and_batch_give_the_same_lists_under_a_scenario(replicas, groceries, tmp_path):
    fields = {**CHEAP, "pin": [{"item_id": "yogurt-7", "position": 2}], "fields": ["price", "brand"], "explain": True}
    ours = nownext.Recommender(groceries.bundle)
    ours.put_item_set("leeds", grocery.YOGURTS[6:])
    ours.put_scenario("cheap", **fields)
    replicas[0].ask("PUT", "/scenarios/cheap", fields)
    asked = {"scenario": "cheap", "params": LEEDS, "at": AT}
    served = replicas[1].recommend(user_id="c1", **asked)["items"]
    assert [item.get("pinned", False) for item in served] == [False, True, False, False, False, False]
    assert served[1]["attributes"] == {"price": 1, "brand": "Brand 3"}
    assert all(item["attributes"]["price"] < 3 and item["item_id"] in grocery.YOGURTS[6:] for item in served)

    def without_scores(items):
        return [{name: item[name] for name in ("item_id", "attributes", "because")} for item in items]

    local = ours.recommend(replicas[1].history("c1"), **asked).model_dump()["items"]
    assert without_scores(local) == without_scores(served)
    flags = "--store", replicas[0].store, "--scenario", "cheap", "--params", json.dumps(LEEDS), "--at", AT
    cli.nownext("batch", groceries.bundle, "--out", tmp_path / "lists.parquet", *flags)
    query = f"SELECT items FROM '{tmp_path}/lists.parquet' WHERE user_id = 'c1'"
    assert without_scores(duckdb.sql(query).fetchall()[0][0]) == without_scores(served)
    assert "no value for 'most'" in cli.refusal("batch", groceries.bundle, "--out", tmp_path / "x.jsonl", *flags[:4])
    assert not (tmp_path / "x.jsonl").exists()


def test_a_requests_fields_beat_the_scenarios_and_both_filters_apply(replicas):
    with Client(replicas[0].url) as client:
        client.put_scenario("a.b", **CHEAP, params={"most": 100, "shop": "leeds"})
        assert client.scenarios()["a.b"] == {**CHEAP, "params": {"most": 100, "shop": "leeds"}}
        reply = client.recommend("c1", scenario="a.b", k=50, max_per={}, filter="organic", params={"most": Decimal(3)})
        assert sorted(ids_of(reply)) == ["yogurt-15", "yogurt-21", "yogurt-9"]
        assert set(ids_of(client.similar("milk", scenario="a.b"))) <= set(grocery.YOGURTS[6:])
        client.delete_scenario("a.b")
        with pytest.raises(ServiceError, match="no scenario"):
            client.recommend("c1", scenario="a.b")


@pytest.mark.anyio
async def test_changes_reach_the_other_replica_and_a_model_that_is_swapped_in(replicas):
    first, second = replicas
    async with AsyncClient(first.url) as client:
        await client.put_items([{"item_id": "pasta-1", "attributes": {"offer": Decimal("0.25"), "price": None}}])
        await client.put_item_set(7, ["pasta-1", "pasta-2"])
        assert second.top(user_id="c2", filter="offer > 0 and price is null and in_set(7)") == ["pasta-1"]
        await client.put_item_set(7, add=["pasta-3"], remove=["pasta-1"])
        eventually(lambda: sorted(second.top(user_id="c2", filter="in_set('7')")) == ["pasta-2", "pasta-3"])
        assert await client.item_set(7) == ["pasta-2", "pasta-3"]
        assert ("offer", "number", 1) in [(found.name, found.type, found.items) for found in await client.attributes()]
        first.ask("PUT", "/models/other", {"bundle": "groceries"})
        eventually(lambda: "other" in second.ask("GET", "/readyz")["models"])
        assert second.top(user_id="c2", model="other", filter="price is null and not in_set(7)") == ["pasta-1"]
        await client.delete_item_set(7)
    assert first.ask("GET", "/item-sets") == {"item_sets": [{"name": "leeds"}]}
    eventually(lambda: second.http.post("/recommend", json={"user_id": "c2", "filter": "in_set(7)"}).status_code == 422)


def test_a_cursor_works_on_any_replica_after_a_new_event(replicas):
    listed, cursor = [], ""
    while cursor is not None:
        server = replicas[len(listed) % 2]
        reply = server.recommend(user_id="pager", categories=["Yogurt"], k=7, cursor=cursor)
        listed, cursor = listed + reply["items"], reply["next_cursor"]
        server.post("pager", (listed[-1]["item_id"],))
    assert sorted(item["item_id"] for item in listed) == sorted([*grocery.YOGURTS, grocery.UNSOLD])


def test_an_item_without_events_has_a_score_and_an_unknown_category_is_named(replicas):
    items = replicas[0].recommend(user_id="c3", categories=["Yogurt"], k=100, at=AT)["items"]
    assert {item["item_id"] for item in items if item["score"] is not None} == {*grocery.YOGURTS, grocery.UNSOLD}
    reply = replicas[0].recommend(user_id="c3", categories=["Yoghurt"])
    assert (reply["items"], reply["warnings"]) == ([], ["No item has the category 'Yoghurt'. Did you mean 'Yogurt'?"])


def test_complements_go_with_the_basket_and_obey_rules(replicas, groceries):
    with Client(replicas[0].url) as client:
        for way in (client, nownext.Recommender(groceries.bundle)):
            listed = ids_of(way.complements(["pasta-3", "pasta-8", "unheard of"], k=20))
            assert sorted(listed[:2]) == ["sauce-3", "sauce-8"]
            assert not any(item_id.startswith("pasta") for item_id in listed)
            assert ids_of(way.complements(["pasta-3"], k=1, filter="'Dairy' in categories")) == ["milk"]
            assert way.complements(["unheard of"]).source == "popular"


def test_a_bundle_without_baskets_gives_next_items_and_says_so(semantic):
    reply = nownext.Recommender(semantic.bundle).complements(["0-1", "0-2"], k=3)
    assert (reply.source, len(reply.items), "no baskets" in reply.warnings[0]) == ("model", 3, True)


@pytest.mark.parametrize("meal", grocery.MEALS[:4])
def test_because_names_the_planted_cause(replicas, meal):
    events = ["yogurt-1", "pasta-9", "sauce-9", "yogurt-5", meal[0], "milk"]
    history = [{"item_id": item_id, "timestamp": AT + 60 * (n - 6) - DAY * (n < 3)} for n, item_id in enumerate(events)]
    best = replicas[0].recommend(history=history, at=AT, explain=True)["items"][0]
    assert (best["item_id"], best["because"][0]) == (meal[1], meal[0])
    assert "because" not in replicas[0].recommend(history=history, at=AT)["items"][0]


def test_arms_can_differ_by_scenario_and_a_merged_visitor_counts_once(replicas):
    first, second = replicas
    first.ask("PUT", "/scenarios/organic", {"filter": "organic"})
    arms = {"a": {"weight": 1, "model": "groceries"}, "b": {"weight": 1, "model": "groceries", "scenario": "organic"}}
    plan = {"name": "rules", "arms": arms, "control": "a"}
    assert first.ask("PUT", "/experiment", plan)["arms"] == second.ask("GET", "/experiment")["arms"] == arms
    replies = [second.recommend(user_id=f"c{user}", fields=["organic"]) for user in range(20)]
    found = {(reply["arm"], all(item["attributes"]["organic"] for item in reply["items"])) for reply in replies}
    assert found == {("a", False), ("b", True)}
    assert refusal(first, "DELETE", "/scenarios/organic")[:2] == (409, "scenario_in_use")

    second.post("guest", ("milk", AT))
    second.recommend(user_id="guest")
    with Client(second.url) as client:
        client.merge_users("guest", "c19")
    assert (first.history("guest"), first.history("c19")[-1]["item_id"]) == ([], "milk")
    report = second.report("rules")
    assert (sum(arm["users"] for arm in report["arms"].values()), report["arms"]["b"]["scenario"]) == (20, "organic")

    del arms["b"]["scenario"]
    first.ask("PUT", "/experiment", plan)
    assert [phase["arms"]["b"].get("scenario") for phase in first.report("rules")["phases"]] == ["organic", None]
    second.ask("GET", "/experiment")


def test_mistakes_are_refused_by_name_and_change_nothing(replicas):
    server, user = replicas[0], {"user_id": "c1"}
    server.ask("PUT", "/scenarios/stock", {"filter": "in_set('leeds')"})
    before = [server.ask("GET", path) for path in ("/attributes", "/scenarios", "/item-sets")]
    items = [{"item_id": "milk", "attributes": {"fat": 1}}, {"item_id": "x", "attributes": {"price": "low"}}]
    arms = {"a": {"weight": 1, "model": "groceries", "scenario": "nope"}}
    for request, code, field in [
        (("POST", "/recommend", {**user, "filter": "prise < 3"}), "unknown_attribute", "filter"),
        (("POST", "/recommend", {**user, "max_per": {"maker": 1}}), "unknown_attribute", "max_per"),
        (("POST", "/recommend", {**user, "cursor": "abc"}), "invalid_cursor", "cursor"),
        (
            ("POST", "/recommend", {**user, "boost": [{"filter": "organic", "factor": 0}]}),
            "invalid_request",
            "boost.0.factor",
        ),
        (("POST", "/similar", {"item_id": "milk", "filter": "in_set('york')"}), "unknown_set", "filter"),
        (("POST", "/complements", {"item_ids": ["milk"], "only_seen": True}), "needs_user", "only_seen"),
        (("PUT", "/items", {"items": items}), "wrong_type", "attributes.price"),
        (("PUT", "/item-sets", {"name": "leeds", "items": [], "add": []}), "invalid_request", None),
        (("PUT", "/scenarios/stock", {"filter": "brand > 3"}), "wrong_type", "filter"),
        (("PUT", "/scenarios/stock", {"user_id": "c1"}), "unknown_field", "user_id"),
        (("PUT", "/scenarios/a b", {}), "invalid_request", "name"),
        (("PUT", "/experiment", {"name": "x", "arms": arms, "control": "a"}), "unknown_scenario", "arms.a.scenario"),
    ]:
        assert refusal(server, *request) == (422, code, field), request
    assert refusal(server, "DELETE", "/item-sets?name=leeds")[:2] == (409, "set_in_use")
    assert [server.ask("GET", path) for path in ("/attributes", "/scenarios", "/item-sets")] == before


def test_load_refuses_a_column_of_another_type_before_it_writes(replicas, tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id,timestamp\nloaded,milk,1700000000\n")
    (tmp_path / "items.csv").write_text("item_id,brand,organic\nzz,7,maybe\n")
    flags = "--items", tmp_path / "items.csv", "--store", replicas[0].store
    assert "'organic' is true or false" in cli.refusal("load", tmp_path / "log.csv", *flags)
    assert replicas[0].history("loaded") == []


@pytest.mark.slow
def test_rules_hold_while_the_store_is_away(groceries, tmp_path):
    redis, asked = Redis(tmp_path, port=free_port()), {"user_id": "c1", "scenario": "cheap", "params": LEEDS}
    with Unready(tmp_path, "--model", f"m={groceries.bundle}", "--store", redis.url) as server:
        assert refusal(server, "POST", "/recommend", asked)[:2] == (503, "store_unavailable")
        with redis:
            eventually(
                lambda: server.http.put("/item-sets", json={"name": "leeds", "add": grocery.YOGURTS[6:]}).is_success
            )
            server.ask("PUT", "/scenarios/cheap", {**CHEAP, "fields": ["price"]})
        reply = server.recommend(**asked)
        assert (reply["source"], len(reply["items"])) == ("degraded", 6)
        assert all(
            item["attributes"]["price"] < 3 and item["item_id"] in grocery.YOGURTS[6:] for item in reply["items"]
        )


@pytest.mark.parametrize("size", [0, 1, 4001])
def test_a_set_comes_back_whole_and_in_order(replicas, size):
    members = [f'{number} "é\\]' for number in range(size)]
    with Client(replicas[0].url) as client:
        client.put_item_set('a "name"', members[::-1])
        assert client.item_set('a "name"') == sorted(members)
        client.delete_item_set('a "name"')
