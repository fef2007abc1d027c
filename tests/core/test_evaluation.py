from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, top_k_accuracy_score

from nownext_core.data.splits import split_log
from nownext_core.evaluation.baselines import Baselines
from nownext_core.evaluation.evaluator import rank_cases, rank_model
from nownext_core.evaluation.metrics import MISS, summarise, target_ranks
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.schema import InputSchema
from support.logs import START, write_csv


def test_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    scores, targets = random.random((400, 120)), random.integers(120, size=400)
    ours = summarise(target_ranks(scores, targets))
    for k in (5, 10, 50):
        assert ours[f"ndcg@{k}"] == pytest.approx(ndcg_score(np.eye(120)[targets], scores, k=k))
        assert ours[f"hr@{k}"] == pytest.approx(top_k_accuracy_score(targets, scores, k=k, labels=range(120)))


@pytest.fixture
def log(tmp_path):
    """The last two events of each user are held out. In training, a is the most popular lately, then b, then c."""
    histories = {"1": "cbcb" + "cd", "2": "cbaa" + "bc", "3": "aba" + "ce"}
    rows = [
        (user, item, START + 60 * t + 600 * int(user))
        for user, items in histories.items()
        for t, item in enumerate(items)
    ]
    return read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())


def test_each_baseline_by_hand(log):
    events, split = KnownEvents(log, log.item_ids, InputSchema()), split_log(log, "leave-one-out", "ordered")

    def lists(score):
        return ["".join(log.item_ids[item] for item in np.argsort(-row)[:3]) for row in score(split.test)]

    assert {name: lists(score) for name, score in Baselines(events, split.training).by_name().items()} == {
        "popular": ["abc", "abc", "abc"],
        "own_frequent": ["cba", "abc", "abc"],
        "transitions": ["bac", "acb", "bac"],
    }


def test_seen_unknown_and_coverage_by_hand(log):
    events, cases = (
        KnownEvents(log, ["d", "c", "b", "a", *"stuvwxyz"], InputSchema()),
        split_log(log, "leave-one-out", "ordered").test,
    )

    def score(batch):
        return np.tile(np.array([8, 9, 10, 11, *range(8)], dtype=np.float32), (len(batch), 1))

    kept, left_out = (rank_cases(events, cases, score, exclude, coverage=True) for exclude in (False, True))
    assert (kept.ranks.tolist(), kept.coverage) == ([4, 3, MISS], 10 / 12)
    assert (left_out.ranks.tolist(), left_out.coverage) == ([2, MISS, MISS], 10 / 12)


def test_a_lead_moves_the_request_earlier_but_not_before_the_last_event(log):
    events, cases, gaps = (
        KnownEvents(log, log.item_ids, InputSchema()),
        split_log(log, "leave-one-out", "ordered").test[:1],
        [],
    )
    card = SimpleNamespace(window=3, window_step=1, exclude_seen=False)

    def score(windows):
        gaps.append(int(windows.requests["request_times"][0] - windows.events["times"].max()))
        return np.zeros((1, 5), dtype=np.float32)

    for lead in (0, 20_000, 600_000):
        rank_model(SimpleNamespace(card=card, scores=score), events, cases, lead)
    assert gaps == [60_000, 40_000, 0]
