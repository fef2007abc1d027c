"""Which items a list may hold: never a placeholder, and with an item file only its items."""

import time

import pytest

import nownext
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from support.logs import SHOP_ITEMS

JUNK = ["undefined", "NULL", "[object Object]"]


def ids(reply):
    return {item.item_id for item in reply.items}


def test_with_an_item_file_no_other_id_is_listed_apart_from_candidates(shop):
    model, now = nownext.Recommender(shop.bundle), time.time() - 60
    sent = [(user, item, now + step) for user in range(10) for step, item in enumerate(["i5", "any text", *JUNK])]
    model.add_events({"user_id": user, "item_id": item, "timestamp": at} for user, item, at in sent)
    model.put_item_set("all", ["any text", "i6"])
    history = [{"item_id": "i5", "timestamp": now}]
    for options in ({}, {"max_per": {"title": 1}}, {"pin": [{"item_id": "any text", "position": 1}]}):
        assert ids(model.recommend([], k=200, **options)) == set(SHOP_ITEMS)
        assert ids(model.recommend(history, k=200, **options)) == set(SHOP_ITEMS) - {"i5"}
    assert ids(model.recommend(history, filter="in_set('all')")) == {"i6"}
    assert ids(model.similar("any text", k=200)) == set(SHOP_ITEMS)
    assert ids(model.recommend(history, candidates=["any text", "i6", *JUNK])) == {"any text", "i6"}
    model.put_items([{"item_id": "any text", "title": "A real product"}])
    assert "any text" in ids(model.recommend(history))


@pytest.mark.slow
def test_a_placeholder_is_not_listed_without_an_item_file_either(meals):
    model = nownext.Recommender(meals.bundle)
    history = [{"item_id": item_id, "timestamp": 1_800_000_000} for item_id in (*JUNK, "soup")]
    assert ids(model.recommend(history)) == {"soup", "night", "breakfast", "lunch", "dinner"}
    assert ids(model.recommend(history, only_seen=True)) == {"soup"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recorded", "is_file", "count"),
    [(["lunch"], True, 4), (["lunch", "dinner", "night"], True, 3), (["lunch", "dinner", "night"], False, 4)],
)
def test_only_an_item_file_that_covers_the_log_limits_the_lists(meals, recorded, is_file, count):
    model = Recommender(Bundle(meals.bundle))
    model.catalogue.update({item_id: Item(title=item_id) for item_id in recorded})
    if is_file:
        model.catalogue.note_item_file()
    (result,) = model.recommend([Request.for_user(RecommendOptions(), None)])
    assert len(result["items"]) == count
