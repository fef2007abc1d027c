"""The limits on a whole request's work, and the quick ways through long filters and sorts."""

import random

import numpy as np
import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.data.catalogue import Item
from nownext_core.data.history import History
from nownext_core.errors import FieldError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import select
from nownext_core.recommend.work import is_long, is_long_to_plan
from nownext_core.util import sorted_lists
from nownext_core.util.texts import lowest, text_order


def selector_of(count):
    catalogue = ColumnCatalogue([], {})
    catalogue.update(
        {f"i{n}": Item(title=f"t{n % 7}", attributes={"price": n / 4, "brand": f"b{n % 3}"}) for n in range(count)}
    )
    return Selector(catalogue)


def boosts(clause, count):
    return [{"filter": " or ".join([clause] * count), "factor": 2}] * 20


@pytest.mark.parametrize(
    ("rules", "limit"),
    [
        ({"boost": boosts("price < 1", 16)}, "300 conditions"),
        ({"boost": boosts("title < 'a'", 2)}, "20 comparisons of text"),
        ({"boost": boosts("item_id in :p", 1), "params": {"p": list(range(2501))}}, "50,000 values in lists"),
        ({"boost": boosts(f"title = '{'a' * 1000}'", 1)}, "20,000 characters"),
        ({"k": 1000, "fields": ["price"] * 51}, "50,000 values of fields"),
    ],
)
def test_legal_parts_that_are_too_much_together_are_refused_by_name(rules, limit):
    with pytest.raises(FieldError, match=limit) as refusal:
        select(selector_of(3), RecommendOptions.model_validate(rules), ())
    assert refusal.value.code == "too_much_work"


def test_only_costly_requests_count_as_long():
    def request(**fields):
        return Request(RecommendOptions.model_validate(fields), History(), 0)

    assert not is_long(request(k=20, filter="price < 3", max_per={"brand": 2}, candidates=["a"] * 200))
    for costly in ({"k": 1000}, {"explain": True}, {"candidates": ["a"] * 5000}, {"cursor": "a" * 20_000}):
        assert is_long(request(**costly))
    selector = selector_of(3)
    wordy = request(boost=boosts("price < 1", 4))
    assert (is_long_to_plan(request(filter="price < 3"), selector), is_long_to_plan(wordy, selector)) == (False, True)
    select(selector, wordy.options, ())
    assert not is_long_to_plan(wordy, selector)


def test_a_long_list_of_numbers_finds_just_its_own():
    selector = selector_of(100)
    prices = [-0.0, *(number / 2 for number in range(1, 20)), 0.3]
    selection = select(selector, RecommendOptions(filter="price in :p", params={"p": prices}), ())
    assert np.flatnonzero(~selection.of_all.blocked).tolist() == list(range(0, 40, 2))


def test_a_read_that_a_write_disturbs_is_done_again():
    catalogue = selector_of(3).catalogue
    column = catalogue.columns["price"]

    def first_price():
        found = column.value(0)
        catalogue.update({"i0": Item(attributes={"price": 9})})
        return found

    assert catalogue.read(column, first_price) == 9


def test_the_tokens_are_copied_while_requests_can_read_the_catalogue(monkeypatch):
    catalogue = ColumnCatalogue([], {})
    held = []

    def noting(copy):
        def noted(*arguments):
            held.append(catalogue.lock._is_owned())
            return copy(*arguments)

        return noted

    monkeypatch.setattr(sorted_lists, "_copy", noting(sorted_lists._copy))
    monkeypatch.setattr(np, "pad", noting(np.pad))
    for word in ("tea", "coffee"):
        catalogue.update({f"i{n}": Item(title=f"{word} {word}{n}") for n in range(1000)})
    assert len(held) > 5
    assert not any(held)


def test_readers_keep_the_earlier_families_until_a_change_has_settled():
    catalogue = selector_of(3).catalogue
    catalogue.update({"i1": Item(attributes={"parent_id": "i0"})}, settles_later=True)
    revision = catalogue.revision
    assert not catalogue.families()
    catalogue.settle()
    assert (catalogue.families().head(1), catalogue.revision > revision) == (0, True)


def test_the_rows_of_a_set_are_unused_once_it_has_gone():
    catalogue = selector_of(3).catalogue
    catalogue.change_set("s", [(True, [b"i0", b"a", b"b", b"c"])])
    live = np.array([catalogue.row(b"a")])
    assert catalogue.unused(live) == 0
    catalogue.delete_set("s")
    assert catalogue.unused(live) == 2


@pytest.mark.parametrize("descending", [False, True])
def test_texts_have_the_order_that_python_gives_them(descending):
    chance = random.Random(0)
    words = ["".join(chance.choices("aB é茶😀", k=chance.randrange(6))) for _ in range(20_000)]
    texts = np.array(words, dtype=object)
    expected = sorted(range(len(words)), key=words.__getitem__, reverse=descending)
    assert text_order(texts, descending=descending).tolist() == expected
    long_words = np.flatnonzero([len(word) > 2 for word in words])
    assert lowest(texts, long_words, 30) == sorted(texts[long_words])[:30]

    selector = selector_of(30)
    for name in ("brand", "title", "item_id", "available"):
        in_order = sorted(range(30), key=selector.catalogue.columns[name].value, reverse=descending)
        assert selector.order(selector.catalogue, "-" * descending + name).tolist() == in_order
