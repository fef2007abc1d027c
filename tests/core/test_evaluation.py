import math

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, top_k_accuracy_score

from nownext_core.data.splits import split_log
from nownext_core.evaluation.baselines import Baselines
from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.evaluation.metrics import MISS, Requests, summarise
from nownext_core.evaluation.replay import Replay, RequestSettings
from nownext_core.evaluation.verdict import describe, judge
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.event_types import EventTypes
from support.logs import START, write_csv
from support.tiny_model import tiny_model


def test_metrics_equal_scikit_learns():
    random = np.random.default_rng(0)
    scores, targets = random.random((400, 120)), random.integers(120, size=400)
    ours = summarise((scores >= scores[np.arange(400), targets, None]).sum(axis=1))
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


def lists_of(log, types=None, exclude_seen=False, length=3):
    types = types or EventTypes()
    split = split_log(log, "leave-one-out", "ordered")
    found = Baselines(Timeline(log, types), split, types, exclude_seen).lists(Requests(log, split.test), "ordered")
    return {name: ["".join(log.item_ids[item] for item in row[:length]) for row in lists] for name, (lists, _) in found}


def test_the_frozen_baselines_and_own_items_by_hand(log):
    lists = lists_of(log)
    assert lists["popular"] == ["abc", "abc", "abc"]
    assert lists["own_frequent"] == ["cba", "abc", "abc"]
    assert lists["transitions"] == ["bac", "acb", "bac"]
    assert [own[:2] for own in lists["own_newest"]] == ["cb", "ba", "ca"]
    assert [own[0] for own in lists["own_decayed"]] == ["c", "b", "a"]


def test_live_baselines_see_every_event_before_the_request_and_no_other(tmp_path):
    """x and y are in nobody's training events. User 0 asks first, user 2 last, and user 3's events come after that."""
    histories = ["axy", "bxy", "cxy", "dxz" + "xz" * 9]
    rows = [(u, item, START + 600 * u + t) for u, items in enumerate(histories) for t, item in enumerate(items)]
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    lists = lists_of(log, exclude_seen=True, length=1)
    for name in ("live_popular", "live_transitions", "live_covisits", "session_neighbours"):
        assert lists[name][0] != "y"
        assert lists[name][1] in "ay"
        assert lists[name][2] == "y"
    assert lists["live_transitions"][1] == "y"
    assert lists["transitions"][2] != "y"


def test_baselines_know_types(tmp_path):
    events = [("a", "view"), ("b", "view"), ("c", "view"), ("c", "buy"), ("d", "view"), ("d", "refund"), ("b", "buy")]
    rows = [("u", item, START + t, kind) for t, (item, kind) in enumerate(events)]
    log = read_log(write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "type")), LogOptions())
    lists = lists_of(log, EventTypes(known=("view", "buy", "refund"), targets=("buy",), negative=("refund",)))
    assert (lists["own_newest"], lists["own_newest_without_target"]) == (["cba"], ["bac"])


@pytest.mark.parametrize(
    ("ours", "users", "result", "words"),
    [(150, 400, "better", "beats"), (50, 400, "worse", "loses to"), (150, 3, "same", "does not clearly beat")],
)
def test_the_verdict_is_against_the_best_rule_and_resamples_users(ours, users, result, words):
    """The model's hits are other cases than the rule's. With three users, they are one user's luck."""
    cases = np.arange(400)
    rules = {"weak": np.where(cases < 10, 1, MISS), "best": np.where(cases < 100, 1, MISS)}
    verdict = judge(cases * users // 400, np.where(cases >= 400 - ours, 1, MISS), rules)
    assert (verdict["against"], verdict["result"]) == ("best", result)
    assert verdict["interval"][0] < verdict["lift"] == pytest.approx(ours / 100 - 1)
    assert verdict["lift"] < verdict["interval"][1]
    assert f"the model {words} the baseline best" in describe(verdict)


def test_seen_unknown_and_coverage_by_hand(log):
    model = tiny_model(dict(zip("dcbastuvwxyz", [8, 9, 10, 11, *range(8)], strict=True)))
    cases = split_log(log, "leave-one-out", "ordered").test
    kept, left_out = (
        Replay(model, log).ranks(cases, RequestSettings(exclude_seen=exclude)) for exclude in (False, True)
    )
    assert (kept.ranks.tolist(), kept.coverage) == ([4, 3, MISS], 10 / 12)
    assert (left_out.ranks.tolist(), left_out.coverage) == ([2, MISS, MISS], 10 / 12)


@pytest.mark.parametrize(("score", "ranks"), [(0.0, [4, 3, 5]), (math.nan, [MISS] * 3), (-math.inf, [MISS] * 3)])
def test_one_score_for_every_item_ranks_them_as_a_server_would(log, score, ranks):
    cases = split_log(log, "leave-one-out", "ordered").test
    assert Replay(tiny_model(dict.fromkeys("abcde", score)), log).ranks(cases).ranks.tolist() == ranks


def test_a_case_that_would_get_the_popular_list_is_a_miss(log):
    cases = split_log(log, "leave-one-out", "ordered").test
    assert Replay(tiny_model({"e": 1}), log).ranks(cases).ranks.tolist() == [MISS] * 3


def test_a_lead_moves_the_request_earlier_but_not_before_the_last_event(log):
    model = tiny_model(dict.fromkeys(log.item_ids, 0))
    for lead in (0, 20_000, 600_000):
        Replay(model, log).ranks(split_log(log, "leave-one-out", "ordered").test[:1], RequestSettings(lead=lead))
    gaps = [windows.requests["request_times"][0] - windows.events["times"].max() for windows in model.windows]
    assert gaps == [60_000, 40_000, 0]
