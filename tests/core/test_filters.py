"""The filter language: its meaning, its errors and its limits."""

import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nownext_core.data.catalogue import Item, merged
from nownext_core.errors import FieldError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.conditions import bind
from nownext_core.filters.matching import Matcher
from nownext_core.filters.syntax import MAX_CHARACTERS, MAX_CONDITIONS, MAX_DEPTH
from support.catalogues import SETS, Judge, random_filter, random_item


def catalogue_of(known):
    return ColumnCatalogue(known, {item_id.encode(): number for number, item_id in enumerate(known)})


def passing(catalogue, text, params=None, matcher=None):
    mask = (matcher or Matcher(catalogue)).matches(bind("filter", text, params or {}, catalogue), len(catalogue))
    return {catalogue.ids[row] for row in np.flatnonzero(mask)}


def small_shop():
    catalogue = catalogue_of(["1", "2"])
    first = {"price": 2, "brand": "x' or 'a' = 'a", "organic": True, "tags": ["a"], "pack size": 6}
    catalogue.update({"1": Item(attributes=first), "2": Item(title="Tea", attributes={"price": 5, "brand": "Acme"})})
    catalogue.change_set("north", [(True, [b"2"])])
    return catalogue


@pytest.mark.parametrize("seed", range(2))
def test_a_filter_means_what_it_means_in_sql_while_the_catalogue_changes(seed):
    chance, ids = random.Random(seed), [f"i{number}" for number in range(90)]
    catalogue, records, sets = catalogue_of(ids[:60]), {}, {name: set() for name in SETS}
    matcher, sizes = Matcher(catalogue), set()
    for _ in range(5):
        changes = {item_id: random_item(chance) for item_id in chance.sample(ids, 50)}
        records = merged(records, changes)
        catalogue.update(changes)
        for name, members in sets.items():
            added, removed = chance.sample(ids, 30), chance.sample(ids, 15)
            catalogue.change_set(name, [(True, [*map(str.encode, added)]), (False, [*map(str.encode, removed)])])
            sets[name] = (members | set(added)) - set(removed)
        judge = Judge(catalogue.ids, records, sets)
        for _ in range(100):
            ours, sql = random_filter(chance, params := {})
            sizes.add(len(found := passing(catalogue, ours, params, matcher)))
            assert found == judge.passing(sql), (ours, params)
    assert len(sizes) > 40


def test_a_text_attribute_works_with_more_values_than_it_has_codes_for():
    ids = [str(number) for number in range(70_000)]
    catalogue = catalogue_of(ids)
    catalogue.update({item_id: Item(attributes={"sku": f"s{item_id}"}) for item_id in ids[1:]})
    assert passing(catalogue, "sku in ('s5', 's69999') or sku is null or sku > 's9998'") == {"0", "5", "69999", "9999"}
    assert catalogue.values("5", ["sku"]) == {"sku": "s5"}


@pytest.mark.parametrize(
    ("text", "params", "expected"),
    [
        ("brand = :b", {"b": "x' or 'a' = 'a"}, {"1"}),
        ("brand = :b", {"b": "brand"}, set()),
        ("brand = ':b'", {"b": "Acme"}, set()),
        ('"pack size" >= 6', {}, {"1"}),
        ("item_id in :ids", {"ids": [2, "3"]}, {"2"}),
        ("price not in :none", {"none": []}, {"1", "2"}),
        (":most is null or price < :most", {"most": None}, {"1", "2"}),
        ("title = 'Tea' AND available", {}, {"2"}),
    ],
)
def test_names_and_parameters(text, params, expected):
    assert passing(small_shop(), text, params) == expected


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("price < 3 and bland = 'x'", "unknown_attribute", "character 15.*'bland'. Did you mean 'brand'"),
        ("'Comedy' in Genres", "unknown_attribute", "character 13.*read as 'categories'"),
        ("movieId = '1'", "unknown_attribute", "read as 'item_id'"),
        ("brand = Acme", "unknown_attribute", "character 9.*single quotes"),
        ("in_set('nort')", "unknown_set", "'nort'. Did you mean 'north'"),
        ("price < '3'", "wrong_type", "'price' is a number, but the value is text"),
        ("tags = 'a'", "wrong_type", "Use 'VALUE' in tags"),
        ("'a' in brand", "wrong_type", "'brand' is text"),
        ("price < :most", "missing_parameter", "'most'"),
        ("price <", "invalid_filter", "character 8: the filter ends too early"),
        ("price < 3 && organic", "invalid_filter", "character 11.*write and"),
        ("brand = 'L'Oreal'", "invalid_filter", "character 12"),
        ("__import__('os')", "invalid_filter", "character 11"),
        ("price < 1e999", "invalid_filter", "too large"),
        ("(" * (MAX_DEPTH + 1) + "organic" + ")" * (MAX_DEPTH + 1), "invalid_filter", "nest at most"),
        ("not " * 990 + "organic", "invalid_filter", "nest at most"),
        (" or ".join(["organic"] * (MAX_CONDITIONS + 1)), "invalid_filter", "at most 100 conditions"),
        ("organic" + " " * MAX_CHARACTERS, "invalid_filter", "at most 4,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_place_and_the_cause(text, code, message):
    with pytest.raises(FieldError, match=message) as refusal:
        passing(small_shop(), text)
    assert (refusal.value.code, refusal.value.field) == (code, "filter")


WORDS = "price brand tags organic item_id categories :p :list :no 'a' 3 -.5 true null"
WORDS += " ( ) [ ] , = < != in not is and or in_set"


@given(st.text(max_size=30), st.randoms(use_true_random=False))
def test_any_text_gives_items_or_a_clear_error(noise, chance):
    catalogue, words = small_shop(), WORDS.split()
    for length in range(1, 9):
        for text in (noise, " ".join(chance.choices(words, k=length)), " ".join(chance.choices([*words, noise], k=3))):
            with suppress(FieldError):
                assert passing(catalogue, text, {"p": 1, "list": [1, "a", None, True]}) <= {"1", "2"}
