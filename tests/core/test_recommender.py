"""The Recommender against a reference that applies every rule to every item by hand."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Item, merged
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.recommend.evidence.popularity import Popularity
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.retrieval.index import quantise
from nownext_core.retrieval.shortlist import ShortlistRetriever
from support.catalogues import SETS, TAGS, Judge, random_filter, random_item
from support.logs import DAY, START
from support.windows import windows_of

AT = (START + 400 * DAY) * 1000
UNKNOWN = [f"unknown {number}" for number in range(8)]


@dataclass
class Shop:
    """A Recommender, and plain copies of all that it was told."""

    recommender: Recommender
    chance: random.Random
    records: dict = field(default_factory=dict)
    sql: dict = field(default_factory=dict)

    def __post_init__(self):
        self.bundle = self.recommender.bundle
        self.ids = [*self.bundle.item_ids, *UNKNOWN]
        for page in self.bundle.catalogue_pages():
            self.records |= page
        self.change(self.ids)

    def change(self, item_ids):
        chance = self.chance
        self.recent = {item_id: chance.uniform(1, 9) for item_id in (*chance.sample(self.ids, 5), *UNKNOWN[:3])}
        model = self.recommender.model
        model.popularity = Popularity(model.known, self.bundle.popularity, self.recent)
        changes = {item_id: random_item(chance) for item_id in item_ids}
        self.recommender.catalogue.update(changes)
        self.records = merged(self.records, changes)
        sets = {name: chance.sample(self.ids, len(self.ids) // 2) for name in SETS}
        for name, members in sets.items():
            self.recommender.catalogue.change_set(name, [(True, [*map(str.encode, members)])], replace=True)
        self.judge = Judge(self.ids, self.records, sets)

    def random_case(self, length):
        chance, ids, params = self.chance, self.ids, {}

        def condition():
            ours, self.sql[ours] = random_filter(chance, params, depth=1)
            return ours

        pool = chance.choice([UNKNOWN[:3], chance.sample(ids, 30), ids])
        events = [Event(chance.choice(pool), AT - day * DAY * 1000) for day in range(length, 0, -1)]
        pins = zip(chance.sample(ids, 3), chance.sample(range(1, 14), 3), strict=True)
        rules = {
            "exclude": chance.sample(ids, 20),
            "categories": chance.sample(TAGS, 2),
            "candidates": [*chance.choices(ids, k=25), *UNKNOWN],
            "filter": condition(),
            "boost": [{"filter": condition(), "factor": chance.choice([0.01, 3, 1e4])} for _ in range(2)],
            "pin": [{"item_id": item_id, "position": position} for item_id, position in pins],
            "max_per": {name: chance.randint(1, 3) for name in chance.sample(["brand", "tags", "price"], 2)},
            "exclude_recent": "9d",
        }
        rules = {name: rule for name, rule in rules.items() if chance.random() < 0.3}
        seen = chance.choice([{"exclude_seen": True}, {"exclude_seen": False}, {"only_seen": True}, {}, {}])
        rules |= {"params": params} if rules.keys() & {"filter", "boost"} else {}
        return events, RecommendOptions.model_validate({"k": chance.choice([1, 10, 100]), **seen, **rules})

    def scores(self, events, options):
        """Without any rule."""
        bundle = self.bundle
        window = [event for event in events if event.item_id in bundle.item_ids][-bundle.card.window :]
        if not window:
            counts = 100 * bundle.popularity / bundle.popularity.sum() + [
                self.recent.get(i, 0) for i in bundle.item_ids
            ]
            cold = {} if options.candidates is not None or options.only_seen else self.recent
            scores = dict(zip(bundle.item_ids, counts, strict=True)) | {i: cold[i] for i in UNKNOWN if i in cold}
            highest = max(*counts, *(self.recent.get(i, 0) for i in UNKNOWN))
            own = list(dict.fromkeys(event.item_id for event in reversed(events)))
            return "popular", scores | {i: highest + len(own) - place for place, i in enumerate(own)}
        columns = ([[bundle.item_ids.index(event.item_id) for event in window]], [[event.time for event in window]])
        scores = bundle.scores(windows_of(*map(np.array, (*columns, [len(window)], [AT]))))[0]
        return "model", dict(zip(bundle.item_ids, scores, strict=True))

    def eligible(self, events, options, by_default):
        own, allowed = {event.item_id for event in events}, self.judge.passing(self.sql.get(options.filter, "true"))
        if options.only_seen:
            allowed &= own
        elif by_default if options.exclude_seen is None else options.exclude_seen:
            allowed -= own
        if options.exclude_recent:
            allowed -= {event.item_id for event in events if event.time >= AT - options.exclude_recent}
        return {
            item_id
            for item_id in allowed - set(options.exclude or ())
            if (item := self.records.get(item_id, Item())).available is not False
            and (options.categories is None or not set(options.categories).isdisjoint(item.categories or ()))
            and (options.candidates is None or item_id in options.candidates)
        }

    def values(self, item_id, options):
        for name in options.max_per or ():
            value = self.records[item_id].attributes.get(name)
            yield from ((name, part) for part in (value if isinstance(value, list) else [value]) if part is not None)

    def by_hand(self, events, options):
        source, scores = self.scores(events, options)
        bonus = Counter()
        for boost in options.boost or ():
            bonus.update(dict.fromkeys(self.judge.passing(self.sql[boost.filter]), math.log(boost.factor)))
        if source == "popular" and options.candidates is None and not options.only_seen:
            average = self.recommender.model.popularity.average
            scores |= {i: average for i in self.ids if bonus[i] > 1e-3 and not scores.get(i)}
        scores = {i: s + bonus[i] if source == "model" else s * math.exp(bonus[i]) for i, s in scores.items()}
        newest_first = [event.item_id for event in reversed(events)] if options.only_seen else None
        unscored = [i for i in dict.fromkeys(options.candidates or newest_first or UNKNOWN) if i not in scores]
        ordered = [*sorted(scores, key=lambda i: -scores[i]), *sorted(unscored, key=lambda i: -round(bonus[i], 3))]

        may_be_pinned = self.eligible(events, options, by_default=False)
        pins = sorted((pin.position, pin.item_id) for pin in options.pin or () if pin.item_id in may_be_pinned)
        placed, later = ([pin for pin in pins if (pin[0] <= options.k) == first] for first in (True, False))
        eligible = self.eligible(events, options, self.bundle.card.exclude_seen) - {item_id for _, item_id in pins}
        used, listed = Counter(value for _, item_id in placed for value in self.values(item_id, options)), []
        for item_id in [*(item_id for item_id in ordered if item_id in eligible), *(item_id for _, item_id in later)]:
            own = list(self.values(item_id, options))
            if len(listed) + len(placed) < options.k and all(used[value] < options.max_per[value[0]] for value in own):
                used.update(own)
                listed.append(item_id)
        for position, item_id in placed:
            listed.insert(position - 1, item_id)
        return source, listed, {i: scores.get(i) for i in eligible}


@pytest.fixture
def opened(shop, grown):
    """Takes a kind of retriever, and whether to keep the second stage."""

    def recommender(kind, second_stage=False):
        bundle = Bundle(grown if kind == "semantic" else shop.bundle)
        if kind == "index":  # An export builds none for so few items.
            vectors = np.load(shop.bundle / bundle.card.scorer.vectors)
            codes = quantise(np.tile(vectors, (16, 1)))
            bundle.retriever = ShortlistRetriever(
                bundle.encoder.encode, vectors, codes._replace(codes=codes.codes[: len(vectors)]), 40, threads=1
            )
        if not second_stage:
            bundle.reranker = bundle.card.reranker = None
        return Recommender(bundle)

    return recommender


def ids_of(result):
    return [item["item_id"] for item in result["items"]]


@pytest.mark.parametrize(("kind", "seed"), [("exact", 0), ("exact", 1), ("index", 3), ("semantic", 4)])
def test_every_list_is_the_references_under_random_rules_and_catalogue_changes(opened, kind, seed):
    shop = Shop(opened(kind), chance := random.Random(seed))
    for _ in range(12):
        shop.change(chance.sample(shop.ids, 10))
        # The longest are over the size from which seen items are checked late.
        cases = [shop.random_case(length) for length in (0, 0, 3, 3, 30, 30, 390, 390)]
        results = shop.recommender.recommend(Request(options, History.of(events), AT) for events, options in cases)
        for result, case in zip(results, cases, strict=True):
            source, listed, scores = shop.by_hand(*case)
            assert (result["source"], len(result["items"])) == (source, len(listed)), case[1]
            for item, expected in zip(result["items"], listed, strict=True):
                if item["item_id"] != expected:  # Only a tie may differ, and then the rest may too.
                    assert scores[expected] is not None, case[1]
                    assert scores[item["item_id"]] == pytest.approx(scores[expected], rel=1e-5), case[1]
                    break
                assert item["score"] == (scores.get(expected) and pytest.approx(scores[expected], rel=1e-3, abs=1e-3))


@pytest.mark.parametrize("kind", ["exact", "index", "semantic"])
def test_the_second_stage_obeys_every_rule_and_leaves_no_list_short(opened, kind):
    shop = Shop(opened(kind, second_stage=True), random.Random(5))
    assert shop.bundle.reranker
    for length in (3, 30, 390) * 40:
        events, options = shop.random_case(length)
        (result,) = shop.recommender.recommend([Request(options, History.of(events), AT)])
        listed, eligible = ids_of(result), shop.eligible(events, options, shop.bundle.card.exclude_seen)
        pinned = {item["item_id"] for item in result["items"] if item.get("pinned")}
        assert len(set(listed)) == len(listed) <= options.k
        assert set(listed) <= shop.eligible(events, options, by_default=False)
        used = Counter(value for item_id in listed for value in shop.values(item_id, options))
        assert all(used[v] <= options.max_per[v[0]] for i in set(listed) - pinned for v in shop.values(i, options))
        for left in eligible - set(listed) if len(listed) < options.k else ():
            assert any(used[value] >= options.max_per[value[0]] for value in shop.values(left, options)), options


def test_a_boost_adds_its_logarithm_after_the_second_stage(shop):
    recommender, history = Recommender(Bundle(shop.bundle)), History.of([Event("i5", AT)])
    boosts = [[], [{"filter": "'odd' in categories", "factor": 20}]]
    requests = [Request(RecommendOptions.model_validate({"k": 100, "boost": boost}), history, AT) for boost in boosts]
    plain, boosted = ({i["item_id"]: i["score"] for i in result["items"]} for result in recommender.recommend(requests))
    assert boosted["i7"] == pytest.approx(plain["i7"] + math.log(20), abs=1e-4)
    assert boosted["i8"] == pytest.approx(plain["i8"], abs=1e-4)


@pytest.mark.parametrize("length", [0, 5])
def test_pages_hold_every_eligible_item_once_while_the_history_and_the_model_change(opened, length):
    shops = [Shop(opened("exact", second_stage), random.Random(6)) for second_stage in (False, True)]
    chance = random.Random(7)
    for _ in range(25):
        events, options = shops[0].random_case(length)
        options = options.model_copy(update={"k": 7, "exclude_seen": False, "only_seen": None, "exclude_recent": None})
        listed, cursor = [], ""
        while cursor is not None:
            request = Request(options.model_copy(update={"cursor": cursor}), History.of(events), AT)
            (result,) = chance.choice(shops).recommender.recommend([request])
            listed, cursor = listed + ids_of(result), result["next_cursor"]
            events = events and [*events, Event(chance.choice(shops[0].ids), AT)]
            assert result["items"] or not listed
        assert sorted(listed) == sorted(shops[0].eligible(events, options, by_default=False)), options


def test_unknown_items_do_not_use_up_the_networks_window(shop):
    recommender = Recommender(Bundle(shop.bundle))
    item_ids = ["i30", "i31", *(f"?{number}" for number in range(100))]
    history = History.of(Event(item_id, AT - 1000 + place) for place, item_id in enumerate(item_ids))
    events = recommender.plan(Request(RecommendOptions(), history, AT)).network_events
    assert [recommender.bundle.item_ids[number] for number in events.items] == ["i30", "i31"]
