"""Attributes and item sets in every kind of store, and a Recommender that follows them."""

import asyncio
import random

import pytest

from nownext_core.api.changes import SetChange
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import MAX_ATTRIBUTES, Item
from nownext_core.errors import FieldError
from nownext_core.recommend.recommender import Recommender
from nownext_service.store import open_store
from nownext_service.store.catalogue_follower import CatalogueFollower
from nownext_service.store.items import ITEMS_A_PAGE
from support.logs import ODD_IDS

pytestmark = pytest.mark.anyio


async def put(store, **by_item):
    await store.items.put({item_id: Item(attributes=attributes) for item_id, attributes in by_item.items()})


async def test_named_attributes_change_and_null_removes_one(store):
    odd = {'a":\\': 'tab\t, line\n, "null"', "ü": ["x", "\tnull"], "big": 2**53, "small": 1e-300, "no": False}
    await put(store, a={"price": 2.5, "brand": "null", **odd}, b={"price": 1})
    await put(store, a={"price": None, "new": []}, b={"price": 3, "brand": None})
    await store.items.put({"a": Item(title="Tea")})
    assert (await store.items.changed(0))[1] == {
        "a": Item(title="Tea", attributes={"price": None, "brand": "null", "new": [], **odd}),
        "b": Item(attributes={"price": 3, "brand": None}),
    }
    found = await store.items.attributes()
    assert [found[name] for name in ("price", "brand", "new", "no")] == [
        ("number", 1),
        ("text", 1),
        ("list", 1),
        ("boolean", 1),
    ]


async def test_a_value_of_another_type_is_refused_by_name_and_nothing_of_its_call_is_stored(store):
    await put(store, a={"price": 2.5})
    before = await store.items.changed(0), await store.items.attributes()
    good = {f"i{number}": {"colour": "red"} for number in range(2 * ITEMS_A_PAGE)}
    with pytest.raises(FieldError, match="'price' is a number") as refusal:
        await put(store, **good, last={"price": "3"})
    assert refusal.value.field == "attributes.price"
    assert (await store.items.changed(0), await store.items.attributes()) == before
    await put(store, a={"price": None})
    await put(store, b={"price": "3"})
    assert await store.items.attributes() == {"price": ("text", 1)}


async def test_attributes_are_limited_and_an_unused_one_gives_up_its_place(store):
    await put(store, a={f"n{number}": 1 for number in range(MAX_ATTRIBUTES)})
    with pytest.raises(FieldError, match="at most 200"):
        await put(store, b={"more": 1})
    await put(store, a={"n7": None})
    await put(store, b={"more": 1})
    assert (await store.items.attributes()).keys() == {f"n{number}" for number in range(MAX_ATTRIBUTES)} ^ {
        "n7",
        "more",
    }


async def test_sets_are_what_their_changes_made_them_and_a_follower_agrees(store, shop):
    chance, ids, expected = random.Random(0), [*ODD_IDS, "+", "-", *(f"i{number}" for number in range(600))], {}
    follower = CatalogueFollower(recommender := Recommender(Bundle(shop.bundle)))
    for _ in range(150):
        name, some, others = (
            chance.choice(ODD_IDS[4:7]),
            *(chance.sample(ids, chance.choice([0, 2, 400])) for _ in "ab"),
        )
        if (draw := chance.random()) < 0.05:
            assert await store.item_sets.delete(name) == (expected.pop(name, None) is not None)
        elif draw < 0.15:
            await store.item_sets.change(SetChange(name=name, items=some))
            expected[name] = set(some)
        else:
            await store.item_sets.change(SetChange(name=name, add=some, remove=others))
            expected[name] = (expected.get(name, set()) | set(some)) - set(others)
        assert await store.item_sets.members(name) == (sorted(expected[name]) if name in expected else None)
        if chance.random() < 0.4:
            await follower.catch_up(store)
            own = recommender.catalogue
            assert {n: {own.ids[row] for row in own.members(n).nonzero()[0]} for n in own.set_names()} == expected
    assert all(version.length < 12_000 for version in (await store.item_sets.versions())[1].values())


async def test_concurrent_changes_to_a_set_lose_nothing(store):
    parts = [[f"{writer}-{number}" for number in range(400)] for writer in range(12)]
    await asyncio.gather(*(store.item_sets.change(SetChange(name="s", add=part)) for part in parts))
    assert await store.item_sets.members("s") == sorted(item_id for part in parts for item_id in part)


async def test_sets_are_limited_in_size_and_number(store, monkeypatch):
    monkeypatch.setattr("nownext_service.store.item_sets.MAX_SET_SIZE", 3)
    for kind in ("redis", "sqlite"):
        monkeypatch.setattr(f"nownext_service.store.{kind}.item_sets.MAX_SETS", 1)
    for added in ("ab", "b", "c", "a"):
        await store.item_sets.change(SetChange(name="s", add=list(added)))
    for change, code in (
        (SetChange(name="s", add=["d"]), "set_too_large"),
        (SetChange(name="t", add=[]), "too_many_sets"),
    ):
        with pytest.raises(FieldError) as refusal:
            await store.item_sets.change(change)
        assert refusal.value.code == code
    assert [await store.item_sets.members(name) for name in "st"] == [["a", "b", "c"], None]


async def test_a_follower_knows_an_attribute_that_no_item_has_and_forgets_a_store_that_was_emptied(
    store, shop, tmp_path
):
    await put(store, i1={"discount": 0.2, "price": 1}, i2={"price": 2})
    await put(store, i1={"discount": None})
    await store.item_sets.change(SetChange(name="s", items=["i1"]))
    follower = CatalogueFollower(recommender := Recommender(Bundle(shop.bundle)))
    await follower.catch_up(store)
    assert recommender.catalogue.attributes() == {"discount": ("number", 0), "price": ("number", 2)}
    async with open_store(f"sqlite:///{tmp_path}/empty.db") as empty:
        await follower.catch_up(empty)
    catalogue = recommender.catalogue
    assert (catalogue.attributes(), catalogue.set_names(), catalogue.title("i1")) == ({}, [], "Title of i1")
