import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import now
from support.cli import nownext
from support.logs import DAY, HOUR, ODD_IDS, SHOP_ITEMS, START, shop_rows, write_csv
from support.parity import compare_with_http
from support.processes import Server, eventually
from support.traffic import reply_on, together


def wait_for_live_index(server, marker):
    """Once two users have had this new item, the events of earlier tests are counted too."""
    for user_id in (f"{marker} 1", f"{marker} 2"):
        server.post(user_id, (marker, START + 800 * DAY), (f"of {user_id}", START + 800 * DAY + 1))
    asked = {"user_id": "u0", "at": START + 900 * DAY, "candidates": [marker]}
    eventually(lambda: server.recommend(**asked)["items"][0]["score"] is not None)


def inline(*item_ids):
    return [{"item_id": item_id, "timestamp": START + day * DAY} for day, item_id in enumerate(item_ids)]


def test_the_reply_has_the_contracts_fields(server, shop):
    reply = server.http.post("/recommend", json={"user_id": "u1", "at": "2026-03-01T09:00:00+01:00"})
    body = reply.json()
    items = body.pop("items")
    assert body == {
        "request_id": reply.headers["x-request-id"],
        "experiment": "default",
        "arm": "shop",
        "model": "shop",
        "model_version": Bundle(shop.bundle).card.version,
        "source": "model",
        "at": "2026-03-01T08:00:00Z",
    }
    assert len(items) == 10
    assert items == sorted(items, key=lambda item: -item["score"])
    assert items[0]["title"] == f"Title of {items[0]['item_id']}"


@pytest.mark.parametrize("name", ["shop", "groceries", "semantic"])
def test_http_gives_the_evaluators_list_for_every_case(request, tmp_path, empty_redis, name):
    compare_with_http(request.getfixturevalue(name), tmp_path, empty_redis.url)


def test_a_posted_event_changes_the_next_reply(server):
    server.post("walker", ("i10", START), ("i11", START + DAY))
    assert server.top(user_id="walker", k=1, at=START + 9 * DAY)[0] in ("i12", "i13")
    server.post("walker", ("i12", START + 2 * DAY), ("i13", START + 3 * DAY), ("i14", START + 3 * DAY))
    assert server.top(user_id="walker", k=1, at=START + 9 * DAY)[0] in ("i15", "i16", "i17")
    assert server.top(user_id="walker", k=1, at=START + DAY)[0] in ("i12", "i13")  # Later events are ignored.


def test_an_inline_history_is_merged_and_not_stored(server):
    server.post("merged", ("i21", START + DAY))
    wait_for_live_index(server, "after merged")
    both = server.recommend(user_id="merged", history=inline("i20", "i21", "i22"), at=START + 5 * DAY)
    assert both["items"] == server.recommend(history=inline("i20", "i21", "i22"), at=START + 5 * DAY)["items"]
    assert len(server.history("merged")) == 1


def test_scores_change_with_the_day_and_not_within_it(server):
    def scores(at):
        return server.recommend(history=inline("i1", "i2", "i3"), at=START + 9 * DAY + at)["items"]

    wait_for_live_index(server, "before the days")
    assert scores(0) == scores(14 * HOUR + 37 * 60) != scores(DAY)


def test_no_usable_history_gets_popular_items(server):
    for request in ({"user_id": "new"}, {"history": []}, {"history": inline("unknown", "also unknown")}):
        reply = server.recommend(**request)
        assert (reply["source"], len(reply["items"])) == ("popular", 10)


def test_seen_items_are_left_out_beyond_the_window_unless_asked(server):
    history = inline(*SHOP_ITEMS[:70])
    assert {*server.top(history=history, k=1000)} & {*SHOP_ITEMS} == {*SHOP_ITEMS[70:]}
    assert {*server.top(history=history, k=1000, exclude_seen=False)} >= {*SHOP_ITEMS}


@pytest.mark.parametrize("who", [{"user_id": "new"}, {"history": inline("i1")}], ids=["popular", "model"])
def test_filters_are_exact(server, who):
    wait_for_live_index(server, f"before {next(iter(who))}")
    who = {**who, "at": START + DAY}
    everything = [item for item in server.top(**who, k=1000) if item in SHOP_ITEMS]
    others = [item for item in server.top(**who, k=1000) if item not in SHOP_ITEMS]
    assert server.top(**who, k=5, exclude=everything[:3] + others) == everything[3:8]
    assert server.top(**who, candidates=everything[50:53][::-1] * 2) == everything[50:53]
    assert server.top(**who, candidates=[]) == []
    assert server.top(**who, categories=["first", "none"]) == [item for item in everything if item in SHOP_ITEMS[:4]]
    assert server.top(**who, categories=["even"], candidates=SHOP_ITEMS[:4], exclude=[SHOP_ITEMS[0]]) == [SHOP_ITEMS[2]]


def test_unknown_candidates_come_last_without_a_score(server):
    items = server.recommend(history=inline("i1", "seen"), candidates=["?", "i5", "seen", "no", 7], exclude=["no"])[
        "items"
    ]
    assert {item["item_id"] for item in items[:2]} == {"i5", "7"}
    assert items[2:] == [{"item_id": "?", "score": None}]


def test_odd_ids_come_back_as_sent(server):
    assert set(server.top(history=inline("i40"), candidates=ODD_IDS)) == set(ODD_IDS)
    for number, odd in enumerate(ODD_IDS):
        server.post(odd, (odd, START + 1000 * DAY + number))
    assert [[event["item_id"] for event in server.history(odd)] for odd in ODD_IDS] == [[odd] for odd in ODD_IDS]


def test_concurrent_requests_share_model_runs_and_get_their_own_answers(server):
    bodies = [{"user_id": f"u{user}", "at": START + 900 * DAY, "k": 3} for user in range(100)]
    wait_for_live_index(server, "marker")
    alone, runs = [server.top(**body) for body in bodies], server.metric("batch_size_count")
    connections = together(server, bodies)
    assert [[item["item_id"] for item in reply_on(connection)["items"]] for connection in connections] == alone
    assert server.metric("batch_size_count") - runs < len(bodies) / 4


def test_similar_items(server):
    reply = server.ask("POST", "/similar", {"item_id": "i30", "k": 2})
    assert {item["item_id"] for item in reply["items"]} <= {"i28", "i29", "i31", "i32"}
    filtered = server.ask("POST", "/similar", {"item_id": "007", "categories": ["first"], "exclude": ["7"]})
    assert {item["item_id"] for item in filtered["items"]} == {"0108775015", "9007199254740993"}
    assert (reply["source"], server.ask("POST", "/similar", {"item_id": "?"})["source"]) == ("model", "popular")


def test_item_changes_reach_every_route_and_replica(tmp_path, shop, empty_redis):
    flags = ("--model", f"a={shop.bundle}", "--store", empty_redis.url)

    def lists(replica):
        similar = replica.ask("POST", "/similar", {"item_id": "i1", "k": 99})["items"]
        requests = ({"user_id": "new"}, {"history": inline("i1")}, {"user_id": "new", "candidates": ["i2"]})
        return [[item["item_id"] for item in similar], *(replica.top(**request, k=99) for request in requests)]

    with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
        assert all("i2" in found for found in lists(second))
        first.ask("PUT", "/items", {"items": [{"item_id": "i2", "available": False}]})
        assert not any("i2" in found for found in lists(first))
        eventually(lambda: not any("i2" in found for found in lists(second)))

        first.ask(
            "PUT",
            "/items",
            {"items": [{"item_id": "i2", "available": True}, {"item_id": "i2", "categories": ["sale"]}]},
        )
        (item,) = eventually(lambda: second.recommend(user_id="new", categories=["sale"])["items"])
        assert (item["item_id"], item["title"]) == ("i2", "Title of i2")
        assert "i2" not in second.top(user_id="new", categories=["even"], k=99)


def test_popular_items_follow_recent_events_and_obey_the_filters(tmp_path, shop):
    with Server(tmp_path, "--model", f"a={shop.bundle}") as server:
        server.ask("PUT", "/items", {"items": [{"item_id": "brand new", "title": "Brand new"}]})
        for user in range(30):
            server.post(
                user,
                ("any text",),
                ("brand new",),
                *([("i60",)] if user < 20 else []),
                ("i61", now() - 30 * DAY * 1000),
            )
        eventually(lambda: server.top(user_id="new", k=2) == ["brand new", "i60"])
        assert server.top(user_id="new", k=1, exclude=["brand new"]) == ["i60"]
        assert server.top(user_id="new", k=1, categories=["even"]) == ["i60"]
        assert server.top(history=inline("brand new"), k=1) == ["i60"]
        server.ask("PUT", "/items", {"items": [{"item_id": "brand new", "available": False}]})
        assert server.top(user_id="new", k=1) == ["i60"]


@pytest.mark.slow
@pytest.mark.thorough
def test_a_model_trained_on_some_types_reads_only_those(tmp_path, smallest):
    rows = [(*row, "buy") for row in shop_rows()] + [(user, "i0", time + 5, "view") for user, _, time in shop_rows()]
    log = write_csv(tmp_path / "log.csv", rows, ("user_id", "item_id", "timestamp", "what"))
    nownext("train", log, "--out", tmp_path / "run", *smallest, "--type-col", "what", "--types", "buy", "--epochs", 6)
    nownext("export", tmp_path / "run", "--out", tmp_path / "bundle")
    assert nownext("evaluate", tmp_path / "bundle", log, "--json").json()["hr@5"] > 0.9
    with Server(tmp_path, "--model", "a=bundle") as server:
        server.post("u", ("i11", START, "view"))
        assert server.recommend(user_id="u")["source"] == "popular"
        server.post("u", ("i9", START + DAY, "buy"), ("i10", START + 2 * DAY, "buy"), ("i50", START + 3 * DAY))
        server.post("buyer", ("i9", START + DAY, "buy"), ("i10", START + 2 * DAY, "buy"))
        mixed, plain = (
            server.recommend(user_id=user, k=99, at=START + 4 * DAY, exclude_seen=False) for user in ("u", "buyer")
        )
        assert (mixed["source"], mixed["items"]) == ("model", plain["items"])
