"""`sort`, `min_new`, and the warnings of pins."""

from itertools import chain

import pytest

from nownext import NownextError
from nownext_core.api.options import RecommendOptions
from nownext_core.data.history import History
from nownext_core.recommend.page import CUT_SHORT
from nownext_core.recommend.request import Request
from support.starter import history, ids_of, starter_shop

IDS = [f"i{n}" for n in range(40)]
ITEMS = [
    {
        "item_id": item_id,
        "categories": ["Odd" if n % 2 else "Even"],
        "attributes": {"added": f"2026-01-{n + 1:02}" if n < 20 else None, "price": 40 - n, "brand": f"b{n // 4}"},
    }
    for n, item_id in enumerate(IDS)
]
SESSIONS = [["i39", f"i{n}"] for n in range(2, 8) for _ in range(n)]
OWN = history(*IDS[:35], "i3")


@pytest.fixture
def shop(tmp_path):
    return starter_shop(tmp_path, ITEMS, SESSIONS)


def pages(shop, events, **rules):
    found = []
    cursor = ""
    while cursor is not None:
        reply = shop.recommend(events, cursor=cursor, **rules)
        found.append(ids_of(reply))
        cursor = reply.next_cursor
    return found


def test_trending_is_the_same_for_everyone_but_for_the_rules(shop):
    reply = shop.recommend(history("i2"), sort="trending", categories=["Even"], k=3)
    assert (reply.source, ids_of(reply)) == ("sorted", ["i6", "i4", "i2"])
    assert ids_of(shop.recommend(history("i6"), sort="trending", categories=["Even"], k=2, exclude_seen=True)) == [
        "i4",
        "i2",
    ]
    assert ids_of(shop.recommend([], sort="trending", candidates=["i30", "i2", "i5"])) == ["i5", "i2", "i30"]


def test_a_boost_shows_a_new_product_to_a_new_visitor(shop):
    assert "i30" not in ids_of(shop.recommend([], k=3))
    assert ids_of(shop.recommend([], k=3, boost=[{"filter": "item_id = 'i30'", "factor": 100}]))[0] == "i30"


def test_recent_lists_the_users_own_items_newest_first(tmp_path):
    shop = starter_shop(tmp_path, ITEMS, exclude_seen=True)
    events = history("i1", "i2", "i3", "i1", "i8")
    events[1]["type"] = "purchase"
    assert pages(shop, events, sort="recent", k=3) == [["i8", "i1", "i3"], ["i2"]]
    assert ids_of(shop.recommend(events, sort="recent", categories=["Odd"], exclude=["i3"])) == ["i1"]
    assert ids_of(shop.recommend(events, sort="recent", candidates=["i2", "i9", "i8"])) == ["i8", "i2"]
    assert ids_of(shop.recommend(events, sort="recent", seen_types=["purchase"])) == ["i2"]
    assert ids_of(shop.recommend([], sort="recent")) == []


def test_an_attribute_sorts_under_every_rule_and_items_without_it_come_last(shop):
    assert [*chain(*pages(shop, [], sort="-added", k=7))] == [*reversed(IDS[:20]), *sorted(IDS[20:])]
    shop.put_items([{"item_id": "i19", "available": False}, {"item_id": "i0", "attributes": {"added": "2027"}}])
    rules = {"max_per": {"brand": 1}, "pin": [{"item_id": "i30", "position": 2}], "exclude_seen": True}
    assert ids_of(shop.recommend(history("i18"), sort="-added", k=4, **rules)) == ["i0", "i30", "i17", "i15"]
    boost = [{"filter": "brand = 'b0'", "factor": 2}]
    assert ids_of(shop.recommend([], sort="price", categories=["Odd"], boost=boost, k=3)) == ["i3", "i1", "i39"]
    assert ids_of(shop.recommend([], sort="price", candidates=["i1", "other", "i2"])) == ["i2", "i1", "other"]


def test_a_scenario_can_sort_and_lists_about_items_ignore_that(shop):
    shop.put_scenario("cheap", sort="price", k=2)
    assert ids_of(shop.recommend([], scenario="cheap")) == ["i39", "i38"]
    assert shop.recommend(OWN, scenario="cheap", sort="score").source == "model"
    assert shop.similar("i2", history=OWN, scenario="cheap").source == "model"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"sort": "-prise"}, "Did you mean 'price'"),
        ({"sort": "categories"}, "lists have no order"),
        ({"sort": "recent", "exclude_seen": True}, "exclude_seen"),
        ({"min_new": 1, "only_seen": True}, "only_seen"),
        ({"min_new": 1, "sort": "recent"}, "recent"),
    ],
)
def test_a_mistake_is_named(shop, rules, message):
    with pytest.raises(NownextError, match=message):
        shop.recommend([], **rules)


def test_min_new_keeps_places_for_the_best_new_items(shop):
    plain = ids_of(shop.recommend(OWN, k=40))
    own = [item_id for item_id in plain if item_id in IDS[:35]]
    new = [item_id for item_id in plain if item_id not in own]
    assert new[2] not in plain[:4]
    assert ids_of(shop.recommend(OWN, k=4, min_new=3)) == sorted([own[0], *new[:3]], key=plain.index)
    assert ids_of(shop.recommend(OWN, k=2, min_new=9)) == new[:2]
    pinned = shop.recommend(OWN, k=4, min_new=2, pin=[{"item_id": new[4], "position": 1}])
    assert set(ids_of(pinned)) == {new[4], *own[:2], new[0]}
    assert ids_of(shop.recommend(OWN, k=3, min_new=1, sort="-price")) == ["i0", "i1", "i35"]


def test_own_items_fill_a_page_when_the_new_ones_run_out(shop):
    reply = shop.recommend(OWN, k=8, min_new=7)
    assert (len(reply.items), len(set(ids_of(reply)) & set(IDS[35:]))) == (8, 5)
    assert "min_new is not met" in reply.warnings[0]
    found = pages(shop, OWN, k=6, min_new=2)
    assert sorted(chain(*found)) == sorted(IDS)
    assert [len(set(page) & set(IDS[35:])) >= 2 for page in found[:2]] == [True, True]


@pytest.mark.parametrize(
    ("item_id", "rules", "cause"),
    [
        ("i1 ", {}, "the catalogue has no such item, and the id has a space at one end"),
        ("undefined", {}, "that is no item's id"),
        ("i9", {}, "the item is not available"),
        ("i1", {"categories": ["Even"]}, "the item does not pass the filter or the categories"),
        ("i1", {"candidates": ["i2"]}, "the item is not one of the candidates"),
        ("i1", {"exclude": ["i1"]}, "exclude leaves the item out"),
        ("i1", {"only_seen": True}, "the list holds only the user's own items"),
        ("i2", {"exclude_seen": True}, "the user has had or rejected the item, and the rules leave such items out"),
        ("i1", {"k": 2}, "its position is 3, and the list has 2 items"),
    ],
)
def test_a_pin_that_cannot_apply_says_why(shop, item_id, rules, cause):
    shop._core.catalogue.note_item_file()
    shop.put_items([{"item_id": "i9", "available": False}])
    reply = shop.recommend(history("i2"), pin=[{"item_id": item_id, "position": 3}], **rules)
    assert reply.warnings == [f'The pin of "{item_id}" does not apply: {cause}.']
    assert item_id not in ids_of(reply)


def test_a_pin_on_another_page_gets_no_warning(shop):
    pin = [{"item_id": "i1", "position": 1}, {"item_id": "i9", "position": 4}]
    first = shop.recommend([], k=2, cursor="", pin=pin)
    second = shop.recommend([], k=2, cursor=first.next_cursor, pin=pin)
    assert (ids_of(first)[0], ids_of(second)[1], first.warnings, second.warnings) == ("i1", "i9", [], [])


def test_a_page_says_so_when_its_refills_have_run_out(shop):
    recommender = shop._core
    options = RecommendOptions(sort="price", max_per={"brand": 1}, k=10, cursor="")
    plan = recommender.plan(Request(options, History(), 0))
    short, whole = recommender.recommend([plan._replace(refills=0), plan])
    assert (len(short["items"]), short["warnings"], bool(short["next_cursor"])) == (8, [CUT_SHORT], True)
    assert (len(whole["items"]), whole.get("warnings")) == (10, None)
