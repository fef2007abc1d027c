"""What the ranker reads of a case depends on no later event."""

import random

import numpy as np
import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.event_types import EventTypes
from nownext_core.recommend.features.pairs import BLOCK
from nownext_core.recommend.ranker_inputs import ranker_inputs
from nownext_core.recommend.request import Request
from nownext_training.fit.second_stage import reranker_card
from nownext_training.settings import Settings
from support.logs import START, write_csv
from support.tiny_model import tiny_model

ITEMS = [f"i{number}" for number in range(300)]
CATALOGUE = {i: Item(title=f"w{n % 7} v{n % 11}", categories=[f"c{n % 20}"]) for n, i in enumerate(ITEMS[:200])}
NOW = 200_000  # Seconds into the log.


def made_up_events(chance, count, start, end):
    """Few users and skewed items, so that users return, items have hundreds of visits, and some have one."""
    times = sorted(chance.sample(range(start, end), count))
    items = chance.choices(ITEMS, [1 / (n + 1) for n in range(len(ITEMS))], k=count)
    return [
        (str(chance.randrange(500)), i, START + time, chance.choice(["view", "buy"]))
        for i, time in zip(items, times, strict=True)
    ]


def what_the_ranker_reads(rows, histories, file):
    """Return, for each history, the values of its steps, and those of each candidate by its id."""
    log = read_log(write_csv(file, rows, ("user", "item", "time", "type")), LogOptions())
    stage = reranker_card(Settings(trends=True, habits=True, attributes=True, known_types=["view", "buy"]))
    stage.sources = tuple(name for name in stage.sources if name != "network")
    types = EventTypes(known=("view", "buy"), targets=("buy",))
    model = tiny_model(
        dict.fromkeys(ITEMS, 0), {"priors": np.ones((3, 301), "f4")}, CATALOGUE, reranker=stage, event_types=types
    )
    model.hidden = np.ones(len(ITEMS), dtype=bool)  # As in the ranker's training.
    seen = []

    def score(batch, candidates, features):
        inputs, places = ranker_inputs(batch, candidates, features)
        blocks, in_block = np.divmod(places, BLOCK)
        values = zip(
            inputs.features[:, blocks, in_block].T.tolist(), inputs.pairs[blocks, :, :, in_block].tolist(), strict=True
        )
        seen.append((inputs.steps.tolist(), dict(zip(batch.items.ids(candidates.items.tolist()), values, strict=True))))
        return candidates.base_scores

    pipeline = Replay(model, log).pipeline
    for history in histories:
        pipeline.run([Request(RecommendOptions(k=1), history, (START + NOW) * 1000)], score)
    return seen


@pytest.mark.parametrize("seed", range(3))
def test_no_later_event_changes_a_cases_candidates_or_features(tmp_path, seed):
    chance = random.Random(seed)
    past = made_up_events(chance, 2000, 0, NOW - 10)
    future = made_up_events(chance, 3000, NOW, 2 * NOW)
    users = chance.sample(sorted({user for user, *_ in past}), 25)
    histories = [History.of(Event(i, time * 1000, kind) for u, i, time, kind in past if u == user) for user in users]

    before = what_the_ranker_reads(past, histories, tmp_path / "past.csv")
    assert len(before) == len(histories)
    assert what_the_ranker_reads(past + future, histories, tmp_path / "whole.csv") == before
    # The same comparison does notice events from just before the request.
    earlier = made_up_events(chance, 5, NOW - 10, NOW - 3)
    assert what_the_ranker_reads(past + earlier, histories, tmp_path / "more.csv") != before
