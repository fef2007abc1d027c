"""The starter bundle, which has no training."""

from support.starter import history, ids_of, starter_shop

SESSIONS = [["tea", "cup"]] * 4 + [["nail", "hammer"]] * 6 + [["saw", "hammer"]] * 6


def test_it_starts_empty(tmp_path):
    shop = starter_shop(tmp_path)
    assert ids_of(shop.recommend([])) == ids_of(shop.similar("tea")) == ids_of(shop.complements(["tea"])) == []
    assert ids_of(shop.recommend(history("tea"))) == ["tea"]


def test_every_route_follows_the_live_events(tmp_path):
    shop = starter_shop(tmp_path, sessions=SESSIONS, exclude_seen=True)
    assert ids_of(shop.recommend([]))[0] == "hammer"
    first = shop.recommend(history("tea"), explain=True).items[0]
    assert (first.item_id, first.reason, first.because) == ("cup", "followed", ["tea"])
    assert ids_of(shop.similar("tea"))[0] == ids_of(shop.complements(["tea"]))[0] == "cup"
    assert not shop.complements(["tea"]).warnings


def test_it_ranks_an_item_by_its_record(tmp_path):
    shelves = {"tea": "Drinks", "cocoa": "Drinks", "nail": "Tools", "drill": "Tools"}
    items = [{"item_id": item_id, "categories": [shelf]} for item_id, shelf in shelves.items()]
    shop = starter_shop(tmp_path, items, exclude_seen=True)
    assert [ids_of(shop.recommend(history(item_id)))[0] for item_id in ("tea", "nail")] == ["cocoa", "drill"]
