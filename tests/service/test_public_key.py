"""What a web page can and cannot do with the public key."""

import gzip
import json
import secrets
from ipaddress import ip_network

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nownext_core.errors import NownextError
from nownext_service import limits
from nownext_service.http.public.access import PublicAccess
from nownext_service.http.rate_limit import RateLimit, client_of
from nownext_service.settings import ServeSettings
from support.pages import FAR_FUTURE, KEYS, SECRET, token_for
from support.processes import Redis, Server, eventually

SHOP = "https://shop.example"
RATE = 100


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, shop):
    arguments = "--model", f"shop={shop.bundle}", "--allow-origin", SHOP, "--root-path", "/recs"
    with Server(
        tmp_path_factory.mktemp("public"), *arguments, env={**KEYS, "NOWNEXT_PUBLIC_RATE": str(RATE)}
    ) as server:
        server.http.headers["authorization"] = "Bearer admin"
        items = [{"item_id": f"i{n}", "attributes": {"price": n, "margin": n / 100}} for n in range(70)]
        server.ask("PUT", "/items", {"items": items})
        rules = {"filter": "price < :most and not margin < :least", "params": {"most": 50, "least": 0.1}}
        server.ask("PUT", "/scenarios/home", {**rules, "fields": ["price", "margin"]})
        yield server


@pytest.fixture
def page(keyed):
    """Posts as the script does, from an address that no other test has."""
    address = f"2a00:{secrets.token_hex(2)}:{secrets.token_hex(2)}::1"

    def post(path, **body):
        headers = {"origin": SHOP, "x-forwarded-for": address, "content-type": "text/plain", "authorization": ""}
        return keyed.http.post(path, params={"key": "public"}, content=json.dumps(body), headers=headers)

    return post


def new_visitor():
    return f"nnv_{secrets.token_hex(16)}"


def refusal(reply):
    return reply.status_code, reply.json().get("code")


def items_of(server, user_id):
    return [event["item_id"] for event in server.history(user_id)]


def test_a_visitors_click_is_credited_follows_the_login_and_is_erased(keyed, page):
    visitor = new_visitor()
    keyed.ask("PUT", "/scenarios/banner", {"k": 3})
    shown = page("/recs/recommend", user_id=visitor, scenario="banner").json()
    item_id = shown["items"][0]["item_id"]
    click = {"user_id": visitor, "item_id": item_id, "request_id": shown["request_id"], "event_id": "1"}
    assert [page("/events", events=[click]).json()["accepted"] for _ in range(2)] == [1, 0]
    assert item_id not in [item["item_id"] for item in page("/recommend", user_id=visitor).json()["items"]]
    merge = {"from_user_id": visitor, "user_token": token_for("buyer")}
    assert [page("/users/merge", **merge).json()["moved"] for _ in range(2)] == [1, 0]
    order = {"user_id": "buyer", "item_id": item_id, "value": 5, "event_id": "1", "request_id": shown["request_id"]}
    assert keyed.ask("POST", "/events", {"events": [order]})["accepted"] == 1

    def banner():
        found = keyed.ask("GET", "/placements")["placements"]
        return [(own["lists"], own["clicked_lists"], own["revenue"]) for own in found if own["scenario"] == "banner"]

    eventually(lambda: banner() == [(1, 1, 5)])
    keyed.ask("DELETE", "/history?user_id=buyer")
    eventually(lambda: banner() == [])
    assert items_of(keyed, "buyer") == items_of(keyed, visitor) == []


def test_the_key_opens_five_routes(keyed, page):
    routes = keyed.ask("GET", "/openapi.json")["paths"]
    keyed_routes = [(verb, path) for path in routes for verb, one in routes[path].items() if one["x-key"] != "none"]
    headers = {"authorization": "Bearer public", "origin": SHOP}
    opened = {
        (verb, path)
        for verb, path in [*keyed_routes, ("post", "/segment/v1/batch")]
        if refusal(keyed.http.request(verb, path, json={}, headers=headers)) != (403, "forbidden")
    }
    assert opened == {("post", path) for path in ("/events", "/recommend", "/similar", "/complements", "/users/merge")}
    assert keyed.http.post("/segment/v1/track", json={}, auth=("public", "")).status_code == 401
    assert keyed.http.get("/history?user_id=u1&key=caller", headers={"authorization": ""}).status_code == 401
    assert page("/similar", item_id="i1").json()["items"]
    assert page("/complements", item_ids=["i1"], user_id=new_visitor()).json()["items"]


@pytest.mark.parametrize("origin", [{}, {"origin": "https://other.example"}, {"origin": "null"}])
def test_it_works_only_from_the_allowed_origins_also_in_the_form_of_the_fast_path(keyed, origin):
    headers = {"authorization": "Bearer public", **origin}
    reply = keyed.http.post("/recommend", json={"user_id": new_visitor()}, headers=headers)
    assert refusal(reply) == (403, "foreign_request")


@pytest.mark.parametrize("user_id", ["u1", 42, "nnv_1", f"nnv_{'a' * 32}\n", "undefined", ["u1"]])
def test_a_page_cannot_act_for_an_id_that_is_not_its_own(page, user_id):
    for token in ({}, {"user_token": token_for("someone")}):
        for reply in (
            page("/recommend", user_id=user_id, **token),
            page("/similar", item_id="i1", user_id=user_id, **token),
            page("/complements", item_ids=["i1"], user_id=user_id, **token),
            page("/events", events=[{"user_id": user_id, "item_id": "i1"}], **token),
            page("/users/merge", from_user_id=user_id, **token),
            page("/users/merge", from_user_id=new_visitor(), into_user_id=user_id, **token),
        ):
            assert refusal(reply) == (403, "forbidden_user")


def test_a_token_names_the_user(keyed, page):
    assert page("/events", events=[{"item_id": "i3"}], user_token=token_for(77)).json()["accepted"] == 1
    own = page("/recommend", user_token=token_for("77"), sort="recent").json()["items"]
    assert [item["item_id"] for item in own] == items_of(keyed, "77") == ["i3"]


@pytest.mark.parametrize(
    "token",
    [
        token_for("u1", exp=1),
        token_for("u1", exp=FAR_FUTURE * 1000),
        token_for("u1", exp="soon"),
        token_for("undefined"),
        token_for(["u1"]),
        jwt.encode({"sub": "u1"}, SECRET),
        jwt.encode({"exp": FAR_FUTURE}, SECRET),
        jwt.encode({"sub": "u1", "exp": FAR_FUTURE}, SECRET[::-1]),
        jwt.encode({"sub": "u1", "exp": FAR_FUTURE}, SECRET, "HS512"),
        jwt.encode({"sub": "u1", "exp": FAR_FUTURE}, None, "none"),
        "",
        "\ud800",
        7,
    ],
    ids=lambda _: "token",
)
def test_a_bad_token_is_refused(page, token):
    assert refusal(page("/recommend", user_token=token)) == (401, "invalid_token")


def test_a_merged_visitor_id_neither_reads_nor_writes_the_user_and_cannot_be_taken(keyed, page):
    visitor = new_visitor()
    page("/events", events=[{"user_id": visitor, "item_id": "i5"}])
    page("/users/merge", from_user_id=visitor, user_token=token_for("first"))
    for own_items in ({"only_seen": True}, {"sort": "recent"}):
        assert page("/recommend", user_id=visitor, **own_items).json()["items"] == []
    assert refusal(page("/events", events=[{"user_id": visitor, "item_id": "i6"}])) == (409, "visitor_merged")
    assert refusal(page("/users/merge", from_user_id=visitor, user_token=token_for("next"))) == (409, "visitor_merged")
    assert (items_of(keyed, "first"), items_of(keyed, "next")) == (["i5"], [])


@pytest.mark.parametrize("field", [{"value": 1}, {"timestamp": "2024-03-01T08:00:00Z"}, {"\ud800": 1}])
def test_an_event_has_no_money_and_no_time(keyed, page, field):
    visitor = new_visitor()
    reply = page("/events", events=[{"user_id": visitor, "item_id": "i1", **field}])
    assert (refusal(reply), items_of(keyed, visitor)) == ((403, "forbidden_field"), [])


@pytest.mark.parametrize(
    "field",
    [
        {"at": "2024-03-01T08:00:00Z"},
        {"history": []},
        {"model": "shop"},
        {"track": False},
        {"explain": True},
        {"candidates": ["made-up"]},
        {"filter": "margin > 0.5"},
        {"boost": [{"filter": "margin > 0.5", "factor": 9}]},
        {"max_per": {"margin": 1}},
        {"fields": ["margin"]},
        {"scenario": "home", "params": {"least": 0.3}},
        {"sort": "-margin"},
        {"k": 101},
    ],
    ids=str,
)
def test_a_list_takes_only_harmless_fields(page, field):
    assert refusal(page("/recommend", user_id=new_visitor(), **field)) == (403, "forbidden_field")


def test_a_reply_has_no_hidden_attribute_no_score_and_no_hint(page):
    reply = page("/recommend", user_id=new_visitor(), scenario="home", params={"most": 12}).json()
    assert reply.keys() == {"request_id", "experiment", "arm", "source", "items"}
    assert sorted(item["attributes"]["price"] for item in reply["items"]) == [10, 11]
    assert {(*item, *item["attributes"]) for item in reply["items"]} == {("item_id", "title", "attributes", "price")}
    for mistake in ({"scenario": "hom"}, {"scenario": "home", "params": {"most": "text"}}):
        refused = page("/recommend", user_id=new_visitor(), **mistake)
        assert (refused.status_code, "home" in refused.text, "margin" in refused.text) == (422, False, False)


def test_malformed_and_large_bodies_are_refused(keyed, page):
    assert refusal(page("/recommend", user_id=new_visitor(), k="many")) == (422, "invalid_request")
    for events in (None, [1], [{}] * 51):
        assert refusal(page("/events", events=events)) == (422, "invalid_request")
    assert page("/events", events=[{"user_id": new_visitor()}]).json()["rejected"][0]["field"] == "item_id"
    assert refusal(page("/recommend", cursor="x" * 70_000)) == (413, "body_too_large")
    headers = {"authorization": "Bearer public", "origin": SHOP, "content-encoding": "gzip"}
    for body, status in ((b"[", 422), (b" " * 70_000, 413)):
        assert keyed.http.post("/events", content=gzip.compress(body), headers=headers).status_code == status


def test_each_event_counts_against_the_limit_of_its_address_alone(keyed, page):
    events = [{"user_id": new_visitor(), "item_id": "i1"}] * 50
    replies = [page("/events", events=events) for _ in range(10)]
    assert [reply.status_code for reply in replies[:2]] == [200, 200]
    assert (429, "rate_limited") in map(refusal, replies)
    elsewhere = {"authorization": "Bearer public", "origin": SHOP, "x-forwarded-for": "2a01::1"}
    assert keyed.http.post("/events", json={"events": events}, headers=elsewhere).status_code == 200


def test_the_limit_refills_and_its_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "RATE_LIMITED_CLIENTS", 3)
    time = 0
    limit = RateLimit(7, lambda: time)
    assert [limit.allows("a") for _ in range(8)] == [True] * 7 + [False]
    time = 18
    assert [limit.allows("a") for _ in range(3)] == [True, True, False]
    assert all(limit.allows(client) for client in "bcda")  # It has forgotten a.


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "client"),
    [
        ("8.8.8.8", "1.1.1.1", "8.8.8.8"),
        ("127.0.0.1", "", "127.0.0.1"),
        ("10.0.0.2", "1.1.1.1, 8.8.8.8, 10.0.0.1", "8.8.8.8"),
        ("::ffff:10.0.0.2", "8.8.8.8:4711", "8.8.8.8"),
        ("10.0.0.2", "1.1.1.1, 8.8.8.8, 9.9.9.9", "8.8.8.8"),
        ("::1", "[2a00:1:2:3:4::5]:4711", "2a00:1:2:3::/64"),
        ("10.0.0.2", "1.1.1.1, unknown", "10.0.0.2"),
    ],
)
def test_the_client_is_the_nearest_address_that_is_no_proxy(peer, forwarded_for, client):
    assert client_of(peer, forwarded_for, [ip_network("9.9.9.0/24")]) == client


@given(st.text("0123456789abcdef.:,[]% "))
def test_what_a_client_says_of_itself_does_not_count(claimed):
    assert client_of("10.0.0.1", f"{claimed}, 8.8.8.8", []) == "8.8.8.8"
    assert len(client_of("10.0.0.1", claimed, [])) < 44


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NOWNEXT_API_KEY", "", "needs NOWNEXT_API_KEY"),
        ("NOWNEXT_PUBLIC_KEY", "caller", "must differ"),
        ("NOWNEXT_PUBLIC_KEY", SECRET, "must differ"),
        ("NOWNEXT_USER_SECRET", "short", "32 characters"),
        ("NOWNEXT_PUBLIC_RATE", "0", "a minute"),
        ("NOWNEXT_TRUSTED_PROXIES", "cdn", "networks"),
    ],
)
def test_unsafe_settings_stop_the_start(monkeypatch, name, value, message):
    for variable, text in {**KEYS, name: value}.items():
        monkeypatch.setenv(variable, text)
    with pytest.raises(NownextError, match=message):
        PublicAccess(ServeSettings(models={}))


def test_while_the_store_is_away_a_page_gets_lists_and_is_not_told_about_the_store(tmp_path, shop):
    with Redis(tmp_path) as redis, Server(tmp_path, "--model", f"a={shop.bundle}", "--store", redis.url) as server:
        redis.kill()
        visitor = {"user_id": new_visitor()}
        refused = server.http.post("/events?key=", json={"events": [{**visitor, "item_id": "i1"}]})
        assert (refusal(refused), "Redis" in refused.text) == ((503, "store_unavailable"), False)
        assert server.ask("POST", "/recommend?key=", visitor)["source"] == "degraded"


def test_without_keys_a_page_has_the_same_rules(server):
    assert server.http.post("/recommend?key=", json={"user_id": new_visitor()}).status_code == 200
    assert refusal(server.http.post("/recommend?key=", json={"user_id": "u1"})) == (403, "forbidden_user")
    assert refusal(server.http.post("/recommend?key=", json={"user_token": token_for("u1")})) == (401, "invalid_token")
    assert refusal(server.http.post("/events?key=", json={}, headers={"origin": SHOP})) == (403, "foreign_request")
