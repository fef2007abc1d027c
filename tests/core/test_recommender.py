"""The Recommender against a reference that filters every item by hand."""

import random

import numpy as np
import pytest

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import RecommendOptions, Request
from support.logs import DAY, START
from support.windows import windows_of

AT = (START + 9000 * DAY) * 1000
UNKNOWN = [f"unknown {number}" for number in range(6)]


def by_hand(bundle, catalogue, recent, events, options):
    seen = {event.item_id for event in events} if options.exclude_seen else set()

    def eligible(item_id):
        item = catalogue.get(item_id, Item())
        return (
            item.available is not False
            and item_id not in (*seen, *(options.exclude or ()))
            and (options.categories is None or not set(options.categories).isdisjoint(item.categories or ()))
            and (options.candidates is None or item_id in options.candidates)
        )

    window = [event for event in events if event.item_id in bundle.item_ids][-bundle.card.window :]
    if window:
        columns = ([[bundle.item_ids.index(event.item_id) for event in window]], [[event.time for event in window]])
        scores = bundle.scores(windows_of(*map(np.array, (*columns, [len(window)], [AT]))))[0]
    else:
        scores = 100 * bundle.popularity / bundle.popularity.sum() + [recent.get(item, 0) for item in bundle.item_ids]
    scored = dict(zip(bundle.item_ids, scores, strict=True))
    if not window and options.candidates is None:
        scored = recent | scored
    unscored = [item_id for item_id in dict.fromkeys(options.candidates or ()) if item_id not in scored]
    ordered = [*sorted(scored, key=lambda item_id: -scored[item_id]), *unscored]
    return "model" if window else "popular", list(filter(eligible, ordered))[: options.k]


@pytest.mark.parametrize("seed", range(4))
def test_every_list_is_the_references_under_random_filters_and_catalogue_changes(shop, seed):
    chance, bundle = random.Random(seed), Bundle(shop.bundle)
    bundle.reranker = bundle.card.reranker = None  # The network alone.
    recommender, catalogue, ids = Recommender(bundle), dict(bundle.catalogue), [*bundle.item_ids, *UNKNOWN]

    def maybe(value):
        return chance.choice([None, None, value])

    for _ in range(15):
        recent = {item_id: chance.uniform(1, 9) for item_id in (*chance.sample(ids, 5), *UNKNOWN[:4])}
        recommender.set_popularity(recent)
        changes = {
            item_id: Item(available=maybe(chance.random() < 0.5), categories=maybe(chance.sample(["odd", "sale"], 1)))
            for item_id in (*chance.sample(ids, 4), chance.choice(UNKNOWN))
        }
        recommender.update_items(changes)
        catalogue |= {item_id: catalogue.get(item_id, Item()).changed_by(new) for item_id, new in changes.items()}
        cases = []
        for length in (0, 3, 30, 400, 400):  # The longest are over the size from which seen items are checked late.
            pool = chance.choice([UNKNOWN[:3], chance.sample(ids, 30), chance.sample(ids, 70), ids])
            events = [Event(chance.choice(pool), (START + day * DAY) * 1000) for day in range(length)]
            options = RecommendOptions(
                k=chance.choice([1, 10, 100]),
                exclude_seen=chance.random() < 0.8,
                exclude=maybe(chance.sample(ids, 20)),
                categories=maybe(chance.sample(["even", "odd", "sale"], 2)),
                candidates=maybe([*chance.choices(ids, k=25), *UNKNOWN]),
            )
            cases.append((events, options))
        results = recommender.recommend(Request(options, History.of(events), AT) for events, options in cases)
        for (source, items), case in zip(results, cases, strict=True):
            assert (source, [item["item_id"] for item in items]) == by_hand(bundle, catalogue, recent, *case)
