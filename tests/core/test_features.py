"""Each feature and each source of the second stage, on a case that is worked out by hand."""

from math import log, log1p

import numpy as np
import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.errors import NownextError
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.card import ModelCard, RerankerCard
from nownext_core.model.event_types import EventTypes
from nownext_core.model.ranker import PAIR_UNIT, STEPS
from nownext_core.recommend.features import FEATURES
from nownext_core.recommend.features.pairs import BLOCK, PAIR_FEATURES, Pairs
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.recommend.request import Request
from nownext_core.recommend.sources import SOURCES
from nownext_core.util.arrays import split_keys
from support.logs import DAY, START, write_csv
from support.tiny_model import tiny_model

# The model knows a, b, c and d. It does not know n, which two users have had, or m, which only one has.
SCORES = {"a": 3, "b": 2, "c": 1, "d": -30}
ARRAYS = {
    "priors": np.array([[1, 1, 1, 1, 0], [4, 3, 2, 1, 0], np.log1p([40, 30, 20, 10, 0])], dtype=np.float32),
    "content": np.array([[[64, 0]], [[0, 64]], [[48, 64]], [[0, 0]]], dtype=np.int8),
    "groups": np.array([[1], [2], [2], [0]]),
}
EVERYONE = [
    *(("1", "a", 0, "view"), ("1", "b", 10, "view"), ("1", "c", 20, "buy")),
    *(("2", "a", 30, "view"), ("2", "n", 40, "view")),
    *(("3", "n", 50, "view"), ("3", "a", 60, "view")),
    ("4", "m", 998, "view"),  # A user with one item makes no visit.
]
CATALOGUE = {
    item_id: Item(title=title, categories=[title.split()[1]], attributes={"price": price})
    for item_id, title, price in (
        ("a", "green tea", 2),
        ("b", "rye bread", 3),
        ("c", "black tea", 4),
        ("d", "white bread", 3),
    )
}
HISTORY = [("b", 100, "view"), ("b", 400, "buy"), ("a", 900, "view")]  # Two steps.
AT = 1000  # The request is for a purchase.

# The seven visits are at 10, 10, 20, 40, 40, 60 and 60, as a first item gets the time of the second.
# Ages run evenly from the newest to the oldest, so 40 has the age 2.4, 20 has 4.8, and 10 has 6.
NONE = log(1_000_030)
OLD = 3000 / 3006  # The freshness of user 1's links. a has three users, so each gives 1 / 5, and b has one.
OF_A, OF_B = log(2 + 6 / 3), 0.8 * log(2 + 6 / 1)  # What an item in common weighs, by the spacing of its visits.
LIKENESS = np.array(
    [
        (weight * (1 + 20_000 / (20_000 + age)) / 2 / np.hypot(OF_A, OF_B)) ** 2 / (events + 2)
        for weight, age, events in ((OF_A + OF_B, 6, 3), (OF_A, 4, 2), (OF_A, 2, 2))
    ]
)
LIKE_USERS = np.array([200 * LIKENESS, 20 * LIKENESS / LIKENESS.sum()])
BY_HAND = {
    "base_score": {"a": [0], "c": [-2], "d": [-20], "n": [-6]},
    "item_priors": {"b": [1, 3, log(31)], "n": [0, 0, 0]},
    "live_popularity": {
        "a": [log(30 + 0), log(30 + 6), NONE, NONE, NONE, NONE, NONE, NONE],
        "c": [log(30 + 4.8), NONE, NONE, NONE, NONE, log(30 + 4.8), NONE, NONE],
    },
    "live_links": {
        "n": np.log1p(200 * np.array([0.2, 0, 0.2, 0, 0.2 * 3000 / 3002.4, 0, 0.2, 0])),
        "c": np.log1p(200 * np.array([0, 0.1, 0, 0.75 / 3, 0, 0.1 * OLD, 0, 0.75 / 3 * OLD])),
        "d": [0] * 8,
    },
    # c is two items after user 1's a. n is next after user 2's a, and before user 3's.
    "like_users": {
        "c": np.log1p(LIKE_USERS @ [[1, 1 / 2], [0, 0], [0, 0]]).ravel(),
        "n": np.log1p(LIKE_USERS @ [[0, 0], [1, 1], [1, 0]]).ravel(),
    },
    "taste": {"c": [1 / 3, 0, 1 / 3, log(2), 0, 1, 0], "d": [2 / 4, 0, 2 / 4, log(3), 0, 1 / 2, 0], "n": [0] * 7},
    "repeat_share": {"a": [log(0.5 / 4.5)], "d": [log(0.5 / 1.5)]},
    "habit_counts": {
        "b": [1, log(2), 1 / 2, log(2), log(3), *(log1p(4 * (0.5 ** (1 / h) + 0.5 ** (2 / h))) for h in (2, 8, 32))],
        "a": [1, 0, 1, 0, 0, log(5), log(5), log(5)],
        "c": [0] * 8,
    },
    "habit_times": {
        "b": [
            *(log(601), log(301), log(601 / 301), log(501)),
            *(log1p(4 * (0.5 ** (600 / (h * DAY)) + 0.5 ** (900 / (h * DAY)))) for h in (7, 60)),
        ],
        "a": [log(101), 0, 0, log(101), *(log1p(4 * 0.5 ** (100 / (h * DAY))) for h in (7, 60))],
    },
    "habit_types": {"b": [log(2), 1, log(2), log(2)], "a": [0, 0, log(2), 0]},
    # The latest items point to (1, 0.8 + 0.64).
    "likeness": {"c": [48 / 256, (48 + 1.44 * 64) / np.hypot(1, 1.44) / 256], "n": [0, 0]},
    "group_habits": {"c": [log(3), 2**-0.25, log(51)], "a": [log(2), 1, log(41)], "d": [0, 0, 0]},
    "history": {"c": [1, log(3), 1]},
    "time_since_last_event": {"c": [log(101), 0]},
    "live_evidence": {"c": [log(8), log(4)]},
    "staleness": {"c": [log1p((1000 - 60) / 3600)]},
    "request_type": {"c": [0, 0, 1]},
}
# Each column has the step on a, and then that on b.
PAIRS_BY_HAND = {
    "same_item": {"a": [[2, 0]], "b": [[0, 2]], "c": [[0, 0]]},
    "links": {
        "c": np.log1p(
            100 * np.array([[0, 1 / 3], [0.1, 0], [0, 0], [0, 0], [0, OLD / 3], [0.1 * OLD, 0], [0, 0], [0, 0]])
        )
    },
    "alike": {"c": [[2, 0], [0, 0], [2, 0], [2 * (2 / 4) ** 2, 2 * (3 / 4) ** 2]], "n": [[0, 0]] * 4},
}
# The step on b, and then that on a.
STEPS_BY_HAND = {
    "repeats": [[log(2), 0, 0, 0, log(3)], [0, 0, 1, 1, log(3)]],
    "evidence": [[log(36), NONE, NONE, NONE, NONE, log(2)], [log(30), log(36), NONE, NONE, NONE, log(4)]],
    "gaps": [[log(501), log(601), 0, 0], [log(101), log(101), 0, 0]],
    "types": [[1, 0, 1, 0, 1], [0, 1, 0, 0, 1]],
}
FOUND = {
    "network": "cd",
    "own": "ab",
    "neighbours": "cn",
    "trending": "abcn",
    "like_users": "cn",
    "like_items": "cd",
    "new_items": "",
}


@pytest.fixture
def pipeline(tmp_path):
    def make(sources=SOURCES, features=FEATURES, more_events=()):
        rows = [(user, item, START + time, kind) for user, item, time, kind in (*EVERYONE, *more_events)]
        log = read_log(write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type")), LogOptions())
        stage = RerankerCard(sources=tuple(sources), features=tuple(features))
        types = EventTypes(known=("view", "buy"), targets=("buy",))
        return Replay(tiny_model(SCORES, ARRAYS, CATALOGUE, reranker=stage, event_types=types), log).pipeline

    return make


def described(pipeline, at=AT, **options):
    """Return what the score stage gets for the request."""
    history = History.of(Event(item, (START + time) * 1000, kind) for item, time, kind in HISTORY)
    seen = []

    def score(batch, candidates, features):
        seen.append((batch, candidates, features))
        return candidates.base_scores

    pipeline.run([Request(RecommendOptions(k=1, **options), history, (START + at) * 1000)], score)
    return seen[0]


@pytest.mark.parametrize("name", FEATURES)
def test_a_features_values(pipeline, name):
    batch, candidates, features = described(pipeline())
    columns = dict(zip(batch.items.ids(candidates.items.tolist()), features[name].T, strict=True))
    for item_id, expected in BY_HAND[name].items():
        np.testing.assert_allclose(columns[item_id], expected, atol=1e-5, err_msg=item_id)


def test_a_visit_is_a_repeat_if_its_user_had_the_item_on_an_earlier_day(pipeline):
    later = [("1", "a", DAY, "view"), ("1", "a", DAY + 9, "view"), ("2", "b", DAY, "view"), ("1", "a", 9 * DAY, "view")]
    batch, candidates, features = described(pipeline(more_events=later), at=2 * DAY)
    odds = dict(zip(batch.items.ids(candidates.items.tolist()), features["repeat_share"][0], strict=True))
    np.testing.assert_allclose([odds["a"], odds["b"]], [log(1.5 / 4.5), log(0.5 / 3.5)], atol=1e-5)


@pytest.mark.parametrize("name", PAIR_FEATURES)
def test_the_values_of_a_feature_of_pairs(pipeline, name):
    batch, candidates, _ = described(pipeline())
    blocks = np.zeros((1, STEPS, 1 + PAIR_FEATURES[name].columns, BLOCK), dtype=np.uint8)
    PAIR_FEATURES[name].write(batch, candidates, Pairs(blocks, np.arange(len(candidates.items)), 1))
    assert not blocks[:, :, 0].any()
    values = blocks[0, :, 1:, : len(candidates.items)].T / PAIR_UNIT
    assert not values[:, :, 2:].any()
    by_item = dict(zip(batch.items.ids(candidates.items.tolist()), values[:, :, :2], strict=True))
    for item_id, expected in PAIRS_BY_HAND[name].items():
        np.testing.assert_allclose(by_item[item_id], expected, atol=0.5 / PAIR_UNIT, err_msg=item_id)


@pytest.mark.parametrize("name", STEP_FEATURES)
def test_the_values_of_a_feature_of_steps(pipeline, name):
    batch, _, _ = described(pipeline())
    np.testing.assert_allclose(STEP_FEATURES[name].compute(batch)[:, 0, :2].T, STEPS_BY_HAND[name], atol=1e-5)


def found_by(name, batch):
    _, items = split_keys(SOURCES[name].find(batch))
    return "".join(sorted(set(batch.items.ids(items.tolist()))))


@pytest.mark.parametrize("name", SOURCES)
def test_a_sources_items(pipeline, name):
    batch, _, _ = described(pipeline(), at=2 * AT)
    assert found_by(name, batch) == FOUND[name]


@pytest.mark.parametrize(
    "wish", [{"candidates": ["a", "m", "n"]}, {"boost": [{"filter": "item_id in ['m', 'n']", "factor": 2}]}]
)
def test_a_named_or_boosted_new_item_is_a_candidate_once_two_users_have_had_it(pipeline, wish):
    batch, candidates, _ = described(pipeline(), **wish)
    assert "n" in found_by("new_items", batch)
    assert {"m", "n"} & set(batch.items.ids(candidates.items.tolist())) == {"n"}


def test_a_model_gets_the_features_that_it_lists_in_its_own_order(pipeline):
    _, _, features = described(pipeline(features=["history", "base_score"]))
    assert list(features) == ["history", "base_score"]


@pytest.mark.parametrize(("kind", "words"), [("features", "feature 'weather'"), ("sources", "source 'weather'")])
def test_an_unknown_name_is_refused_by_name(pipeline, kind, words):
    with pytest.raises(NownextError, match=f"{words}.*Upgrade"):
        pipeline(**{kind: ["weather"]})


@pytest.mark.parametrize(
    ("booleans", "types", "sources", "features"),
    [
        (
            {"trends": True, "habits": True, "attributes": True, "timed": True},
            ["view", "buy"],
            "network own neighbours trending new_items",
            "base_score item_priors live_popularity live_links habit_counts habit_times habit_types likeness "
            "group_habits history time_since_last_event live_evidence request_type",
        ),
        ({"habits": True, "timed": False}, [], "network own", "base_score item_priors habit_counts history"),
        ({"attributes": True}, [], "network", "base_score item_priors likeness history time_since_last_event"),
    ],
)
def test_the_booleans_of_format_2_become_names(booleans, types, sources, features):
    stored = {"encoding": "rote", "window": 5, "resolution": {"step": 1}, "stamp": "request", "context": False}
    stored |= {"types": None, "exclude_seen": False, "split": "time", "ties": "ordered", "log_options": {}}
    stored |= {"log_fingerprint": "", "newest_event": 0, "refit": False}
    stage = ModelCard.model_validate({**stored, "event_types": {"known": types}, "reranker": booleans}).reranker
    assert (" ".join(stage.sources), " ".join(stage.features)) == (sources, features)
