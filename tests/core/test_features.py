"""Each feature and each source of the second stage, on a case that is worked out by hand."""

from math import log, log1p

import numpy as np
import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.errors import NownextError
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.card import ModelCard, RerankerCard
from nownext_core.model.event_types import EventTypes
from nownext_core.recommend.features import FEATURES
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
    ("4", "m", 998, "view"),  # It is under five seconds before the request, so the request does not see it.
]
HISTORY = [("b", 100, "view"), ("b", 400, "buy"), ("a", 900, "view")]
AT = 1000  # The request is for a purchase.

NONE = log(250_030)
FROM_B = (0.75 + 0.75**2) / 3  # b is one and two events back, and has one user. a has three, so each gives 1 / 5.
BY_HAND = {
    "base_score": {"a": [0], "c": [-2], "d": [-20], "n": [-6]},
    "item_priors": {"b": [1, 3, log(31)], "n": [0, 0, 0]},
    "live_popularity": {
        "a": [log(30 + 0), log(30 + 6), NONE, NONE, NONE, NONE, NONE, NONE],
        "c": [log(30 + 4), NONE, NONE, NONE, NONE, log(30 + 4), NONE, NONE],
    },
    "live_links": {
        "n": np.log1p(200 * np.array([0.2, 0, 0.2, 0, 0.2 * 3000 / 3003, 0, 0.2, 0])),
        "c": np.log1p(200 * np.array([0, 0.1, 0, FROM_B, 0, 0.1 * 3000 / 3006, 0, FROM_B * 3000 / 3005])),
        "d": [0] * 8,
    },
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
    "request_type": {"c": [0, 0, 1]},
}
FOUND = {"network": "cd", "own": "ab", "neighbours": "abcn", "trending": "abcmn", "new_items": ""}


@pytest.fixture
def pipeline(tmp_path):
    rows = [(user, item, START + time, kind) for user, item, time, kind in EVERYONE]
    log = read_log(write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type")), LogOptions())

    def make(sources=SOURCES, features=FEATURES):
        stage = RerankerCard(sources=tuple(sources), features=tuple(features))
        types = EventTypes(known=("view", "buy"), targets=("buy",))
        return Replay(tiny_model(SCORES, ARRAYS, reranker=stage, event_types=types), log).pipeline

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
    batch, _, _ = described(pipeline(), **wish)
    assert found_by("new_items", batch) == "n"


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
