"""What each placement earned, on a case that is worked out by hand."""

from functools import partial

import pytest

from nownext_core.api.quality import Quality
from nownext_core.bundle.starter import write_starter
from nownext_core.data.times import DAY, HOUR, MINUTE, now
from nownext_service.journal.quality import updated
from nownext_service.journal.snapshot import read
from support.cli import nownext, refusal
from support.journals import Records
from support.processes import Server, eventually

FIGURES = "lists", "users", "clicked_lists", "orders", "revenue", "refunds"


def figures(row):
    return tuple(row[name] for name in FIGURES)


@pytest.mark.parametrize("is_published", [False, True])
def test_a_worked_case(tmp_path, is_published):
    start = now() // DAY * DAY - 4 * DAY + 500
    records = Records(tmp_path)
    home = {"scenario": "home"}
    cart = {"route": "/complements", "scenario": "cart"}

    # Ann orders two items of her newest list that has them, and sends one back three days later.
    records.list("ann-1", "ann", start, ["a", "b", "c"], **home)
    records.list("ann-2", "ann", start + HOUR, ["b", "a"], **cart)
    records.event("ann", "a", start + 2 * HOUR, value=0.1, type="purchase")
    records.event("ann", "b", start + 2 * HOUR, value=20.2, type="purchase")
    records.event("ann", "b", start + 2 * HOUR, value=20.2, type="purchase")  # A retry.
    records.event("ann", "b", start + 3 * DAY, value=-20.0, type="return")
    # Bob's request_id wins over his newer list. An unknown one counts as none.
    records.list("bob-1", "bob", start, ["a", "b", "c"], **home)
    records.list("bob-2", "bob", start + DAY, ["c", "d"], model="n", **home)
    records.event("bob", "c", start + DAY + HOUR, value=7.0, request_id="bob-1")
    records.event("bob", "d", start + DAY + HOUR, request_id="unknown")
    # Cy saw a list as a visitor, and bought after the login.
    records.list("cy-1", "visitor", start + DAY, ["d", "a"], model="n", **home)
    records.merge("visitor", "cy", start + DAY + MINUTE)
    records.event("cy", "a", start + DAY + HOUR, value=100.0)
    records.list("cy-2", "cy", start + DAY + 2 * HOUR, ["e"], model="n", **home)
    # Di's events are before the list, too late, on another item, and for a list from before the period.
    records.list("di-0", "di", start - 10 * DAY, ["b"], **home)
    records.list("di-1", "di", start, ["a", "b"], **home)
    records.event("di", "a", start - 1, value=1000.0)
    records.event("di", "a", start + DAY + 1, value=1000.0)
    records.event("di", "z", start + HOUR, value=1000.0)
    records.event("di", "b", start + HOUR, value=1000.0, request_id="di-0")
    # A product page knew no user. Eve's event is stamped in whole seconds. Fay is erased.
    records.list("page", None, start, ["a"], route="/similar")
    records.event("anyone", "a", start + MINUTE, value=3.0, request_id="page")
    records.list("eve-1", "eve", start, ["a"], route="/similar")
    records.event("eve", "a", start - 500, recorded=start + 200)
    records.list("fay-1", "fay", start, ["a"], **home)
    records.event("fay", "a", start + HOUR, value=1000.0)
    records.erasure("fay", start + DAY)
    if is_published:
        records.publish()

    found = nownext("placements", "--journal", tmp_path, "--json").json()["placements"]
    assert {(row["route"], row["scenario"]): figures(row) for row in found} == {
        ("/complements", "cart"): (1, 1, 1, 1, 0.3, 20),
        ("/recommend", "home"): (6, 4, 3, 2, 107, 0),
        ("/similar", None): (2, 1, 2, 1, 3, 0),
    }
    at_home = found[1]
    assert at_home["click_rate"] == 0.5
    assert [figures(row) for row in at_home["days"]] == [(3, 3, 1, 1, 7, 0), (3, 2, 2, 1, 100, 0)]
    assert [(row["model"], row["revenue"]) for row in at_home["models"]] == [("m", 7), ("n", 100)]
    assert [(row["lists"], row["clicked_lists"]) for row in at_home["positions"]] == [(6, 0), (5, 2), (2, 1)]
    best = [[tuple(item.values()) for item in row["items"]] for row in found]
    assert best == [[("b", 1, 0.2), ("a", 1, 0.1)], [("a", 1, 100), ("c", 1, 7), ("d", 1, 0)], [("a", 2, 3)]]
    assert "107.00" in nownext("placements", "--journal", tmp_path).out
    assert "no list" in nownext("placements", "--journal", tmp_path, "--days", 1).out


def test_a_refund_is_neither_a_click_nor_a_hit(tmp_path):
    records = Records(tmp_path)
    records.list("r", "u", now() - HOUR, ["a"])
    records.event("u", "a", now() - MINUTE, value=-50.0, type="return")
    (found,) = nownext("placements", "--journal", tmp_path, "--json").json()["placements"]
    assert (figures(found), found["positions"][0]["clicked_lists"]) == ((1, 1, 0, 0, -50, 50), 0)
    assert [day.hit_share for day in read(records.journal, partial(updated, Quality())).days] == [0]


def test_a_list_is_credited_with_another_member_of_its_family(tmp_path):
    write_starter(tmp_path / "starter")
    places = "--store", f"sqlite:///{tmp_path / 'store.db'}", "--journal", tmp_path / "journal"
    with Server(tmp_path, "--model", f"m={tmp_path / 'starter'}", *places) as server:
        items = [{"item_id": "hat"}, {"item_id": "cup"}, *({"item_id": f"hat-{s}", "parent_id": "hat"} for s in "SM")]
        server.ask("PUT", "/items", {"items": items})
        eventually(lambda: server.top(user_id="u", exclude=["cup"], track=False) == ["hat"])
        server.recommend(user_id="u", exclude=["cup"])
        server.post("u", ("hat-M", None, "purchase", 20.0), ("cup", None, "purchase", 5.0))
        eventually(lambda: server.ask("GET", "/placements")["placements"])
        assert figures(server.ask("GET", "/placements")["placements"][0]) == (1, 1, 1, 1, 20, 0)
        assert server.ask("GET", "/quality")["days"][0]["hit_share"] == 1
    assert nownext("placements", *places, "--json").json()["placements"][0]["revenue"] == 20


def test_a_folder_without_a_journal_is_refused(tmp_path):
    assert "no journal" in refusal("placements", "--journal", tmp_path)


@pytest.mark.slow
def test_all_three_routes_count_in_placements_and_in_the_experiment(tmp_path, shop):
    with Server(tmp_path, "--model", f"a={shop.bundle}") as server:

        def listed(route, **body):
            return [item["item_id"] for item in server.ask("POST", route, {"track": False, **body})["items"]]

        usual = listed("/similar", item_id="i5")
        server.post("u", (usual[0],))
        assert listed("/similar", item_id="i5", user_id="u", exclude_seen=False)[0] == usual[0]
        assert usual[0] not in listed("/similar", item_id="i5", user_id="u")
        assert listed("/similar", item_id="i5", user_id="u", only_seen=True) == usual[:1]
        goes_with = listed("/complements", item_ids=["i5"])[0]
        assert goes_with not in listed(
            "/complements", item_ids=["i5"], history=[{"item_id": goes_with, "timestamp": 1}]
        )

        server.ask("PUT", "/scenarios/page", {"k": 2, "exclude_recent": "1h", "exclude_seen": False, "explain": True})
        arms = {"old": {"weight": 0, "model": "a"}, "new": {"weight": 1, "model": "a", "scenario": "page"}}
        server.ask("PUT", "/experiment", {"name": "pages", "control": "old", "arms": arms})
        similar = server.ask("POST", "/similar", {"item_id": "i5", "user_id": "u"})
        basket = server.ask("POST", "/complements", {"item_ids": ["i5"], "user_id": "v"})
        assert [(reply["experiment"], reply["arm"], len(reply["items"])) for reply in (similar, basket)] == [
            ("pages", "new", 2)
        ] * 2
        assert usual[0] not in [item["item_id"] for item in similar["items"]]
        assert server.ask("POST", "/similar", {"item_id": "i5"})["arm"] is None
        server.recommend(user_id="w")
        eventually(lambda: server.report("pages")["arms"]["new"]["users"] == 3)

        server.post("u", (similar["items"][1]["item_id"], None, "purchase", 12.5))
        event = {"user_id": "v", "item_id": "x", "value": 4, "request_id": basket["request_id"]}
        server.ask("POST", "/events", {"events": [event]})
        server.kill()
        server.start()
        found = server.ask("GET", "/placements")["placements"]
        assert [(row["route"], row["scenario"], row["lists"], row["revenue"]) for row in found] == [
            ("/complements", "page", 1, 4),
            ("/recommend", "page", 1, 0),
            ("/similar", None, 1, 0),
            ("/similar", "page", 1, 12.5),
        ]
        assert server.http.get("/placements?days=0").status_code == 422
