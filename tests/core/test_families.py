"""Items that share a parent_id, and category paths."""

import random

import numpy as np
import pytest

import nownext
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item, merged
from nownext_core.data.families import MOST_MEMBERS, parents_in
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.search import values_of
from support.cli import nownext as run
from support.logs import START, write_csv
from support.starter import history, ids_of, starter_shop

SIZES = "S", "M", "L"
ITEMS = [
    {"item_id": "shirt", "title": "Shirt", "categories": ["Clothes > Shirts"]},
    *(
        {"item_id": f"shirt-{s}", "parent_id": "shirt", "attributes": {"size": s, "price": 20 + n}}
        for n, s in enumerate(SIZES)
    ),
    *(
        {"item_id": f"hat-{s}", "parent_id": "hat", "categories": ["Clothes>Hats"], "attributes": {"size": s}}
        for s in SIZES
    ),
    *({"item_id": name, "categories": ["Home"], "attributes": {"price": 50}} for name in ("lamp", "rug")),
    {"item_id": "cup", "categories": ["Kitchen"]},
]
# Each size of the hat is rarer after the cup than the lamp is. Together they are commoner.
SESSIONS = [["cup", f"hat-{s}"] for s in "SMMMLL"] + [["cup", "lamp"]] * 4 + [["shirt-S", "rug"]] * 3


@pytest.fixture
def shop(tmp_path):
    return starter_shop(tmp_path, ITEMS, SESSIONS, exclude_seen=True)


def test_a_family_pools_its_evidence_and_takes_one_place(shop):
    listed = ids_of(shop.recommend(history("cup")))
    assert listed[:2] == ["hat-M", "lamp"]
    assert sorted(listed[2:]) == ["rug", "shirt"]
    assert ids_of(shop.recommend([]))[:2] == ["cup", "hat-M"]
    assert ids_of(shop.complements(["cup"]))[:2] == ["hat-M", "lamp"]


def test_a_member_without_events_has_its_familys_evidence(shop):
    first = shop.recommend(history("shirt-L"), explain=True).items[0]
    assert (first.item_id, first.because) == ("rug", ["shirt-L"])
    assert ids_of(shop.complements(["shirt-L"]))[0] == "rug"


def test_members_are_seen_and_left_out_together(shop):
    others = {"cup", "lamp", "rug", "shirt"}
    assert set(ids_of(shop.recommend(history("hat-S")))) == others
    assert set(ids_of(shop.recommend([], exclude=["hat-L"]))) == set(ids_of(shop.similar("hat-L"))) == others
    pinned = ids_of(shop.recommend([], pin=[{"item_id": "hat-S", "position": 2}]))
    assert (pinned[1], set(pinned)) == ("hat-S", {"hat-S", *others})
    first = shop.recommend([], k=2, cursor="")
    assert sorted(ids_of(first) + ids_of(shop.recommend([], cursor=first.next_cursor))) == sorted({"hat-M", *others})


def test_the_listed_member_fits_the_rules_and_the_user(shop):
    def hats(events=(), **rules):
        return [item_id for item_id in ids_of(shop.recommend(history(*events, "cup"), **rules)) if "hat" in item_id]

    assert hats(filter="size = 'S'") == hats(candidates=["hat-S", "rug"]) == ["hat-S"]
    assert hats(boost=[{"filter": "size = 'L'", "factor": 2}]) == ["hat-L"]
    assert hats(["hat-L", "hat-S"], exclude_seen=False) == hats(["hat-S"], sort="recent") == ["hat-S"]
    shop.put_items([{"item_id": "hat-M", "available": False}])
    assert hats() == ["hat-L"]
    assert hats(candidates=["hat-M"]) == []
    shop.put_items([{"item_id": f"hat-{size}", "available": False} for size in SIZES])
    assert hats() == []


def test_a_family_is_pinned_once(shop):
    reply = shop.recommend([], pin=[{"item_id": "hat-S", "position": 1}, {"item_id": "hat-L", "position": 2}])
    assert [item_id for item_id in ids_of(reply) if "hat" in item_id] == ["hat-S"]
    assert reply.warnings == ['The pin of "hat-L" does not apply: an earlier pin has its family.']


def test_a_pin_of_a_family_without_a_record_shows_a_member(shop):
    pin = [{"item_id": "hat", "position": 2}]
    reply = shop.recommend([], pin=pin)
    assert [(item.item_id, item.pinned) for item in reply.items if "hat" in item.item_id] == [("hat-M", True)]
    assert ids_of(reply)[1] == "hat-M"
    assert not reply.warnings
    assert ids_of(shop.recommend([], pin=pin, filter="size is null or size = 'L'"))[1] == "hat-L"
    assert ids_of(shop.recommend([], pin=pin, candidates=["cup", "rug", "hat-S"]))[1] == "hat-S"
    later = shop.recommend([], pin=pin, cursor=shop.recommend([], k=2, pin=pin, cursor="").next_cursor)
    assert sorted(ids_of(later)) == ["lamp", "rug", "shirt"]
    assert not later.warnings
    assert shop.recommend([], pin=pin, categories=["Home"]).warnings == [
        'The pin of "hat" does not apply: no item of that family is available and passes the rules.'
    ]


def test_a_quota_takes_another_member_but_only_of_the_candidates(tmp_path):
    colours = "red", "blue"
    items = [
        {"item_id": f"p{n}-{own}", "parent_id": f"p{n}", "attributes": {"colour": own}}
        for n in range(9)
        for own in colours
    ]
    shop = starter_shop(tmp_path, items)
    for depth in (2, 9):
        listed = ids_of(shop.recommend([], k=depth, max_per={"colour": 1}))
        assert [item_id.partition("-")[2] for item_id in listed] == ["red", "blue"]
    assert ids_of(shop.recommend([], k=2, max_per={"colour": 1}, candidates=[f"p{n}-red" for n in range(9)])) == [
        "p0-red"
    ]


def test_a_parent_is_sold_out_with_its_last_size_unless_it_is_for_sale_itself(shop):
    shop.put_items([{"item_id": f"shirt-{size}", "available": False} for size in "SM"])
    assert "shirt" in ids_of(shop.recommend([]))
    shop.put_items([{"item_id": "shirt-L", "available": False}])
    assert "shirt" not in ids_of(shop.recommend([]))
    shop.put_items([{"item_id": "shirt", "attributes": {"price": 19}}])
    assert "shirt" in ids_of(shop.recommend([]))


def test_a_parent_takes_no_price_or_list_from_a_size_that_is_sold_out(shop):
    def shirts(condition):
        return ids_of(shop.recommend([], categories=["Clothes > Shirts"], filter=condition))

    for size, tag in zip(SIZES, ("sale", "new", "new"), strict=True):
        shop.put_items([{"item_id": f"shirt-{size}", "attributes": {"tags": [tag]}}])
    for is_available, expected in ((False, []), (True, ["shirt"])):
        shop.put_items([{"item_id": "shirt-S", "available": is_available}])
        assert shirts("price = 20") == shirts("'sale' in tags") == expected


def test_a_family_has_the_place_of_its_first_member_in_a_sorted_list(shop):
    assert ids_of(shop.recommend([], sort="-price", filter="price < 30")) == ["shirt-L"]
    assert ids_of(shop.recommend([], sort="price", categories=["Clothes"])) == ["shirt", "hat-M"]


def test_members_fill_each_others_gaps_until_they_part(shop):
    def fields(item_id):
        names = ["title", "categories", "price", "size"]
        return list(
            shop.recommend([], pin=[{"item_id": item_id, "position": 1}], fields=names).items[0].attributes.values()
        )

    assert fields("shirt") == ["Shirt", ["Clothes > Shirts"], 20, None]
    assert fields("shirt-M") == ["Shirt", ["Clothes > Shirts"], 21, "M"]
    shop.put_items([{"item_id": "shirt", "title": "Top"}, {"item_id": "shirt-S", "parent_id": None}])
    assert fields("shirt") == ["Top", ["Clothes > Shirts"], 21, None]
    assert fields("shirt-M")[0] == "Top"
    assert fields("shirt-S") == [None, None, 20, "S"]
    assert {"shirt", "shirt-S"} <= set(ids_of(shop.recommend([])))


def test_one_members_sale_price_stays_its_own(shop):
    shop.put_items([{"item_id": "shirt-L", "attributes": {"sale_price": 5}}])
    assert ids_of(shop.recommend([], filter="sale_price < 9 and size = 'L'")) == ["shirt-L"]
    assert ids_of(shop.recommend([], filter="sale_price < 9 and size = 'M'")) == []


def test_a_category_covers_those_below_it(shop):
    reply = shop.recommend([], categories=["Clothes"], fields=["categories"])
    assert [item.attributes["categories"] for item in reply.items] == [["Clothes>Hats"], ["Clothes > Shirts"]]
    assert not reply.warnings
    assert ids_of(shop.recommend([], filter="'Clothes > Hats' in categories")) == ["hat-M"]
    assert set(ids_of(shop.recommend([], filter="'Clothes' not in categories"))) == {"cup", "lamp", "rug"}
    assert shop.recommend([], categories=["Hats"]).warnings
    assert values_of(shop._core.catalogue, "categories", "clothes")["values"][0] == {"value": "Clothes", "items": 8}


def test_an_item_counts_once_for_a_path(shop):
    shop.put_items([{"item_id": "cup", "categories": ["Kitchen", "Kitchen > Tea", "Kitchen > Coffee"]}])
    found = values_of(shop._core.catalogue, "categories", "kitchen")["values"]
    assert {own["value"]: own["items"] for own in found} == {"Kitchen": 1, "Kitchen > Tea": 1, "Kitchen > Coffee": 1}


@pytest.mark.parametrize("parent", [0, "0", "", "null", "everything"])
def test_a_stand_in_for_no_parent_makes_no_family(parent):
    count = MOST_MEMBERS + 1 if parent == "everything" else 3
    records = {f"i{n}": Item(title="Tea" if n == 0 else None, attributes={"parent_id": parent}) for n in range(count)}
    catalogue = ColumnCatalogue([], {})
    catalogue.update(records)
    assert not catalogue.families()
    assert not parents_in([records])
    assert catalogue.title("i1") is None


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_changes_makes_no_difference(seed):
    chance = random.Random(seed)
    ids = [f"i{n}" for n in range(8)]
    stepwise, at_once = (ColumnCatalogue(ids, {i.encode(): row for row, i in enumerate(ids)}) for _ in range(2))
    records = {}
    for _ in range(30):
        values = {
            "parent_id": ids[:4],
            "price": [1, 2, 3],
            "stock": [0, 5],
            "brand": ["a", "b"],
            "tags": [["x"], ["y"]],
        }
        attributes = {name: chance.choice([*own, None]) for name, own in values.items() if chance.random() < 0.5}
        title = chance.choice([None, None, "A", "B"])
        available = chance.choice([None, True, False])
        change = {chance.choice(ids): Item(title=title, available=available, attributes=attributes)}
        stepwise.update(change)
        records = merged(records, change)
    at_once.update(records)
    names = stepwise.columns.keys() & at_once.columns.keys()
    assert [stepwise.values(i, names) for i in ids] == [at_once.values(i, names) for i in ids]
    parents = parents_in([records])
    assert [ids[row] for row in stepwise.families().heads(np.arange(8))] == [parents.get(i, i) for i in ids]


@pytest.mark.slow
def test_a_model_learns_and_is_judged_by_family(tmp_path, smallest):
    chance = random.Random(0)
    rows = [
        (f"u{user}", f"p{(first + step) % 12}-{chance.randrange(30)}", START + 1000 * user + 60 * step)
        for user in range(400)
        for first in [chance.randrange(12)]
        for step in range(4)
    ]
    write_csv(tmp_path / "log.csv", rows, ("user_id", "item_id", "timestamp"))
    items = [(f"p{n}-{size}", f"p{n}", f"Shelf {n % 3}") for n in range(12) for size in range(31)]
    write_csv(tmp_path / "items.csv", items, ("item_id", "parent_id", "categories"))
    flags = "--items", tmp_path / "items.csv", *smallest, "--no-refit", "--epochs", 3
    run("train", tmp_path / "log.csv", "--out", tmp_path / "run", *flags)
    run("export", tmp_path / "run", "--out", tmp_path / "bundle")

    figures = run("evaluate", tmp_path / "bundle", tmp_path / "log.csv", "--json").json()
    assert figures["ndcg@10"] > 0.9
    assert max(baseline["ndcg@10"] for baseline in figures["baselines"].values()) > 0.9
    listed = ids_of(
        nownext.Recommender(tmp_path / "bundle").recommend(history("p3-30"), k=20, filter="item_id != 'p4-0'")
    )
    assert listed[0] == "p4-1"
    assert sorted(item_id.split("-")[0] for item_id in listed) == sorted(f"p{n}" for n in range(12) if n != 3)


@pytest.mark.slow
@pytest.mark.parametrize("header", [("item_id", "parent_id"), ("Variant SKU", "Handle")], ids=["plain", "shopify"])
def test_add_items_adds_a_family_as_training_does(tmp_path, smallest, header):
    def item_file(name, products, sizes):
        rows = [(f"p{n}-{size}", f"p{n}", f"Shelf {(n + size) % 3}") for n in products for size in sizes]
        return write_csv(tmp_path / f"{name}.csv", rows, (*header, "categories"))

    def trained(name, items):
        flags = "--items", items, *smallest, "--epochs", 1, "--no-trends", "--no-habits"
        run("train", log, "--out", tmp_path / f"{name}-run", *flags)
        run("export", tmp_path / f"{name}-run", "--out", tmp_path / name)
        return Bundle(tmp_path / name)

    rows = [(user, f"p{(user + step) % 12}-0", START + 1000 * user + step) for user in range(100) for step in range(5)]
    log = write_csv(tmp_path / "log.csv", rows)
    trained("first", item_file("first", range(12), range(2)))
    whole = item_file("whole", range(14), range(3))
    said = run("add-items", tmp_path / "first", "--items", whole, "--out", tmp_path / "grown").out
    assert "12 trained items and 2 added (2 new, 0 changed)" in said
    assert "It has the file's 42 records." in said
    grown = Bundle(tmp_path / "grown")
    expected = trained("again", whole)
    assert (grown.item_ids, grown.catalogue_ids) == (expected.item_ids, expected.catalogue_ids)
    assert nownext.Recommender(tmp_path / "grown").recommend(history("p0-0"), candidates=["p13-2"]).items

    # A further size is on another shelf, but its family's first member still describes the family.
    sizes = item_file("sizes", [0, 13], [4])
    flags = "--items", sizes, "--items-id-col", header[0]
    said = run("add-items", tmp_path / "grown", *flags, "--out", tmp_path / "sized").out
    assert "2 added (0 new, 0 changed)" in said
    assert Bundle(tmp_path / "sized").catalogue_ids - grown.catalogue_ids == {"p0-4", "p13-4"}

    def add(source, name, *rows):
        file = write_csv(tmp_path / f"{name}.csv", rows, ("item_id", "parent_id", "title", "categories"))
        return run("add-items", tmp_path / source, "--items", file, "--out", tmp_path / name).out

    parent = ("boot", "", "Boot", "")
    assert "4 added (2 new" in add(
        "grown", "a", parent, ("boot-0", "boot", "", "Shelf 1"), ("cap-0", "", "", "Shelf 2")
    )
    assert "4 added (0 new, 0 changed)" in add("a", "b", parent)
    assert "4 added (0 new, 1 changed)" in add("b", "c", parent, ("boot-0", "boot", "", "Shelf 2"))
    assert "4 added (1 new, 0 changed)" in add("c", "d", ("cap-0", "cap", "", "Shelf 2"))
    assert Bundle(tmp_path / "d").item_ids[-2:] == ["boot", "cap"]
