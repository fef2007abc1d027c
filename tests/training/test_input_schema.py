"""Adding a model input, by the steps that docs/architecture.md gives and no others."""

import itertools
import json
import random

import numpy as np
import pytest

import nownext
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.events import Event
from nownext_core.model import schema
from nownext_core.recommend.request import Request
from nownext_training.settings import Settings
from support.logs import DAY, START, write_csv

TYPES = ("view", "cart", "buy")


def type_numbers(events, inputs):
    known, (names, numbers) = inputs.labels["types"], events.type_labels
    return np.array([known.index(name) + 1 if name in known else 0 for name in names])[numbers]


def rows():
    """Every other item names its own type and that of the event before, whose item says nothing."""
    chance = random.Random(0)
    for user in range(300):
        first_day = chance.randrange(100)
        for day in range(first_day, first_day + chance.choice([6, 12, 18]), 2):
            before, own = chance.choices(TYPES, k=2)
            yield user, "anything", START + day * DAY, before
            yield user, f"{own} after {before}", START + (day + 1) * DAY, own


@pytest.mark.slow
def test_a_new_column_reaches_training_evaluation_the_graph_the_cache_and_serving(tmp_path, monkeypatch):
    with_types = {"events": ("items", "times", "types"), "requests": ("request_times", "request_types")}
    monkeypatch.setitem(schema.EVENT_COLUMNS, "types", type_numbers)
    monkeypatch.setattr(Settings, "inputs", schema.InputSchema(**with_types, labels={"types": TYPES}))

    log = write_csv(tmp_path / "log.csv", rows(), ("user", "item", "time", "type"))
    run = nownext.train(log, tmp_path / "run", preset="tiny", config={"cache": True, "layers": 1}, split="time")
    bundle = run.export(tmp_path / "bundle")
    assert run.metrics["ndcg@5"] > 0.98
    assert json.loads((bundle / "manifest.json").read_text())["inputs"]["events"] == ["items", "times", "types"]
    assert [given.name for given in Bundle(bundle).encoder._graph.get_inputs()][2::3] == ["types", "request_types"]

    cached = nownext.Recommender(bundle)
    for before, asked in itertools.product(TYPES, TYPES):
        # Histories differ only in their types, so a cache that ignored those would give other scores.
        events = [("anything", before), ("buy after view", "buy")] * 2 + [("anything", before)]
        history = [
            {"item_id": item, "type": kind, "timestamp": START + day * DAY} for day, (item, kind) in enumerate(events)
        ]
        monkeypatch.setattr(Request, "predicted", lambda request, asked=asked: Event("", request.at, asked))
        first, second = (
            one.recommend(history, at=START + 5 * DAY).items for one in (cached, nownext.Recommender(bundle))
        )
        assert [item.score for item in first] == pytest.approx([item.score for item in second], abs=1e-4)
        assert first[0].item_id == f"{asked} after {before}"


def test_the_manifest_states_the_graphs_inputs(shop, semantic):
    for trained, item_columns in ((shop, []), (semantic, ["codes"])):
        stated = json.loads((trained.bundle / "manifest.json").read_text())["inputs"]
        assert stated == {
            "events": ["items", "times"],
            "requests": ["request_times"],
            "items": item_columns,
            "labels": {},
        }
        names = [given.name for given in Bundle(trained.bundle).encoder._graph.get_inputs()]
        assert names == ["items", "times", "lengths", "request_times", *item_columns]
