"""The ranker, from `train` to the lists of a bundle."""

import json

import numpy as np
import onnx
import pytest

import nownext
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.times import HOUR
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.reader import read_log
from nownext_export.parity import made_up_inputs
from nownext_training.model.encodings import ENCODINGS
from nownext_training.model.ranker import Ranker
from nownext_training.run import Run
from nownext_training.settings import Settings
from support import drifting
from support.cli import nownext as command
from support.logs import DAY, write_csv

pytestmark = pytest.mark.slow
AT = drifting.END + 3600
NEW_YOGURT = {"item_id": "fresh", "title": "Fresh yogurt", "categories": ["Yogurt"], "attributes": {"price": 1}}


@pytest.fixture(scope="module")
def trained(train_once, models_folder, smallest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drifting")
    log = write_csv(folder / "log.csv", drifting.event_rows())
    items = write_csv(folder / "items.csv", drifting.item_rows(), drifting.HEADER)
    return train_once(log, "drifting", *smallest, "--items", items)


def history_of(*item_ids):
    return [{"item_id": item_id, "timestamp": AT - 20 * (len(item_ids) - n)} for n, item_id in enumerate(item_ids)]


def ids_of(reply):
    return [item.item_id for item in reply.items]


def sessions(*item_ids, users=6):
    return [
        {"user_id": f"late-{user}", "item_id": item_id, "timestamp": AT - 1000 + 60 * user + step}
        for user in range(users)
        for step, item_id in enumerate(item_ids)
    ]


def test_it_ranks_items_that_came_after_training_and_the_network_stops_early(trained):
    record = Run(trained.run).record()
    born = record.card.metrics["born_after_training"]
    assert born["cases"] > 100
    assert born["ndcg@10"] > 0.8
    assert len(record.epochs) < record.settings.epochs
    assert all("worth" in epoch.validation for epoch in record.epochs)


def test_a_bundles_own_counts_give_the_list_that_its_log_would_and_name_no_user(trained):
    bare, loaded = nownext.Recommender(trained.bundle), nownext.Recommender(trained.bundle)
    loaded.add_events(trained.log)
    for kind in drifting.KINDS:
        history = history_of(f"{kind}-19", f"{kind}-20")
        assert [ids_of(way.recommend(history, at=AT, k=1)) for way in (bare, loaded)] == [[f"{kind}-21"]] * 2
    counts = Bundle(trained.bundle).reranker.counts
    owners = np.repeat(np.arange(len(counts.users)), np.diff(counts.offsets))
    assert min(counts.users[owners].min(), counts.users[counts.others].min()) >= 3
    assert not any(b"v2399" in file.read_bytes() for file in trained.bundle.iterdir())


def test_a_record_alone_gets_an_item_ranked_in_every_list(trained):
    shop = nownext.Recommender(trained.bundle)
    history = history_of("yogurt-19", "yogurt-20")
    others = ["soap-3", "sock-4", "banana-5"]
    assert shop.similar("fresh").source == "popular"
    shop.put_items([NEW_YOGURT])

    best = shop.recommend(history, at=AT, candidates=[*others, "fresh"], explain=True).items[0]
    assert (best.item_id, best.reason, best.because[0][:6]) == ("fresh", "like", "yogurt")
    assert "fresh" in ids_of(shop.recommend(history, at=AT, k=30, categories=["Yogurt"]))
    boost = [{"filter": "item_id == 'fresh'", "factor": 1e12}]
    # After a page's last item, the model is sure of nothing, so the boost decides.
    assert "fresh" not in ids_of(shop.recommend(history_of("soap-23"), at=AT, k=3))
    assert "fresh" in ids_of(shop.recommend(history_of("soap-23"), at=AT, k=3, boost=boost))
    assert {item_id[:6] for item_id in ids_of(shop.similar("fresh"))} == {"yogurt"}
    assert "fresh" in ids_of(shop.similar("yogurt-3", k=24))
    assert {item_id[:6] for item_id in ids_of(shop.complements(["fresh"], k=3))} == {"yogurt"}
    assert ids_of(shop.recommend(history_of("fresh"), at=AT, k=1))[0].startswith("yogurt")


def test_live_events_relate_items_and_filler_has_no_score(trained):
    shop = nownext.Recommender(trained.bundle)
    shop.put_items([{"item_id": "kettle"}, {"item_id": "descaler"}])
    shop.add_events(sessions("kettle", "descaler"))
    for reply in (shop.similar("kettle", k=3), shop.complements(["kettle"], k=3)):
        assert (reply.source, reply.items[0].item_id) == ("model", "descaler")
        assert [item.score is None for item in reply.items] == [False, True, True]
    only_filler = shop.complements(["soap-3"], categories=["Sock"])
    assert (only_filler.source, {item.score for item in only_filler.items}) == ("popular", {None})
    assert len(only_filler.items) == 10


def test_a_filter_changes_no_score_of_a_like_item(trained):
    shop = nownext.Recommender(trained.bundle)
    shop.put_items([{"item_id": "fresh", "categories": ["Yogurt"]}])
    replies = shop.similar("yogurt-3", k=100), shop.similar("yogurt-3", filter="item_id == 'fresh'")
    among_all, alone = ({item.item_id: item.score for item in reply.items}["fresh"] for reply in replies)
    assert alone == pytest.approx(among_all)


def test_a_replay_of_the_models_own_period_does_not_read_its_counts(trained):
    bundle = Bundle(trained.bundle)
    replay = Replay(bundle, read_log(trained.log, bundle.card.log_options))
    assert len(replay.pipeline.model.reranker.counts.others) == 0 < len(bundle.reranker.counts.others)


def test_events_from_long_before_its_log_change_no_list(trained):
    shop = nownext.Recommender(trained.bundle)
    before = shop.recommend(history_of("soap-20"), at=AT).items
    shop.add_events([{**event, "timestamp": event["timestamp"] - 365 * DAY} for event in sessions("soap-20", "sock-1")])
    assert shop.recommend(history_of("soap-20"), at=AT).items == before


def test_a_list_about_items_suits_its_user(trained):
    shop = nownext.Recommender(trained.bundle)
    assert ids_of(shop.similar("unheard of", history=history_of("soap-19", "soap-20"), k=1)) == ["soap-21"]
    lists = [ids_of(shop.similar("soap-10", history=history_of(f"soap-{n}"), exclude_seen=False)) for n in (6, 12)]
    assert lists[0].index("soap-7") < [*lists[1], "soap-7"].index("soap-7")


def test_each_kind_of_reason(trained):
    shop = nownext.Recommender(trained.bundle)
    shop.put_items([{"item_id": "kettle"}, {"item_id": "descaler"}])
    shop.add_events(sessions("kettle", "descaler"))
    asked = ["descaler", "soap-2", "sock-21", "candle-0"]
    reply = shop.recommend(history_of("soap-2", "kettle"), at=AT, candidates=asked, exclude_seen=False, explain=True)
    assert {item.item_id: (item.reason, item.because[:1]) for item in reply.items} == {
        "descaler": ("followed", ["kettle"]),
        "soap-2": ("had_before", ["soap-2"]),
        "sock-21": ("popular", []),
        "candle-0": (None, []),
    }


def test_its_graph_takes_times_and_works_out_the_angles(trained):
    graph = onnx.load(trained.bundle / "ranker.onnx").graph
    assert {"times", "request_times"} <= {value.name for value in graph.input}
    assert {"Cos", "Sin"} <= {node.op_type for node in graph.node}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_it_follows_the_encoding_and_only_one_with_time_feels_the_request_time(trained, encoding):
    run = Run(trained.run)
    like = run.ranker(run.record().settings)
    settings = Settings(encoding=encoding)
    ranker = Ranker(settings, len(like.steps.mean), len(like.features.mean), like.pair_columns).eval()
    ranker.steps.bounds, ranker.features.bounds = like.steps.bounds, like.features.bounds
    inputs = made_up_inputs(ranker, run.sample())
    later = inputs._replace(request_times=inputs.request_times + 9000 * HOUR + 77_000)
    assert type(ranker.encoding) is ENCODINGS[encoding]
    assert np.array_equal(ranker.rank(inputs), ranker.rank(later)) == ENCODINGS[encoding].order_only


@pytest.mark.thorough
def test_compare_can_judge_whole_models_and_says_what_time_adds(trained, smallest, tmp_path):
    flags = "--encodings", "index-rope,torope-split-dim", "--seeds", 1, "--epochs", 1, "--served", *smallest
    printed = command("compare", trained.log, "--out", tmp_path, *flags).out
    summary = json.loads((tmp_path / "comparison.json").read_text())
    figures = {name: found["ndcg@10"]["mean"] for name, found in summary["encodings"].items()}
    assert summary["due_to_time"]["share"] == pytest.approx(1 - figures["index-rope"] / figures["torope-split-dim"])
    assert "Time accounts for" in printed
    steps = {name: Run(tmp_path / f"{name}-0").record().card.reranker.ranker.steps for name in figures}
    assert {name: "gaps" in own for name, own in steps.items()} == {"index-rope": False, "torope-split-dim": True}
