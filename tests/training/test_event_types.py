"""A purchase that only the type predicts, and a refund."""

import json
import random

import pytest

import nownext
from nownext.client import Client
from nownext_core.bundle.bundle import Bundle
from nownext_core.evaluation.evaluator import reported_figures
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.setup.planning import plan
from support.cli import nownext as command
from support.cli import refusal
from support.logs import HOUR, START, write_csv
from support.parity import compare_with_http
from support.processes import Server

pytestmark = pytest.mark.slow
AT = START + 5000 * HOUR


def rows():
    """A visit meets three items, puts any one of them in the cart, and buys it. Then it views the receipt."""
    chance = random.Random(0)
    for user in range(400):
        events = []
        for _ in range(3):
            met = chance.sample(range(20), 3)
            chosen = chance.choice(met)
            events += [(item, "cart" if item == chosen else "view") for item in met]
            events += [(chosen, "purchase"), (20, "view")]
        events.append((chosen, "refund"))
        first = chance.randrange(2000)
        yield from ((user, f"i{item}", START + (first + t) * HOUR, kind) for t, (item, kind) in enumerate(events))


@pytest.fixture(scope="module")
def typed(tmp_path_factory, train_once):
    folder = tmp_path_factory.mktemp("typed")
    log = write_csv(folder / "log.csv", rows(), ("user", "item", "time", "type"))
    (folder / "cache.toml").write_text("cache = true\nlayers = 1")
    flags = ("--preset", "tiny", "--config", folder / "cache.toml", "--no-refit")
    return train_once(log, "typed", *flags, "--target-types", "purchase", "--negative-types", "refund")


@pytest.fixture(scope="module")
def recommender(typed):
    return nownext.Recommender(typed.bundle)


def history(*events):
    return [
        {"item_id": item, "type": kind, "timestamp": AT + (t - len(events)) * HOUR}
        for t, (item, kind) in enumerate(map(str.split, events))
    ]


def top(recommender, *events, **options):
    return [item.item_id for item in recommender.recommend(history(*events), at=AT, **options).items]


def test_only_purchases_are_judged_and_the_model_wins(typed):
    figures = command("evaluate", typed.bundle, typed.log, "--json").json()
    assert list(figures["by_type"]) == ["purchase"]
    assert figures["repeat"]["cases"] == figures["cases"]
    assert figures["ndcg@10"] > 0.95 > 0.8 > figures["baselines"]["own_newest_without_target"]["ndcg@10"]
    assert figures["verdict"]["result"] == "better"


@pytest.mark.parametrize("chosen", ["i3", "i11", "i17"])
def test_the_item_in_the_cart_comes_first(recommender, chosen):
    """The histories differ only in their types, so the key/value cache has to tell those apart too."""
    events = [f"{item} {'cart' if item == chosen else 'view'}" for item in ("i3", "i11", "i17")]
    assert top(recommender, *events)[0] == chosen


def test_a_request_names_the_type_to_predict(recommender):
    visit = "i3 view", "i11 cart", "i17 view", "i11 purchase"
    assert top(recommender, *visit, target_type="view")[0] == "i20"
    assert top(recommender, *visit) == top(recommender, *visit, target_type="purchase")
    assert top(recommender, *visit) != top(recommender, *visit, target_type="view")


def test_a_refunded_item_is_not_listed(recommender):
    visit = "i3 view", "i11 cart", "i17 view", "i11 purchase"
    assert "i11" in top(recommender, *visit, k=40)
    assert "i11" not in top(recommender, *visit, "i11 refund", k=40)
    assert "i11" not in top(recommender, "i11 refund", k=40)


def test_an_unknown_type_does_no_harm(recommender):
    visit = history("i3 view", "i11 cart", "i17 view")
    mixed = [*visit, {**visit[-1], "item_id": "i5", "type": "wish"}]
    plain = recommender.recommend(visit, at=AT).items
    for reply in (recommender.recommend(mixed, at=AT), recommender.recommend(visit, at=AT, target_type="wish")):
        assert [item.item_id for item in reply.items] == [item.item_id for item in plain]


def test_types_reach_the_server_the_client_and_batch(tmp_path, typed):
    store = f"sqlite:///{tmp_path}/store.db"
    with Server(tmp_path, "--model", f"a={typed.bundle}", "--store", store) as server:
        visit = history("i3 view", "i11 cart", "i17 view", "i11 purchase")
        server.post("u", *((event["item_id"], event["timestamp"], event["type"]) for event in visit))
        with Client(server.url) as client:
            assert client.recommend(user_id="u", at=AT, target_type="view").items[0].item_id == "i20"
    flags = (typed.bundle, "--store", store, "--at", AT, "--k", 1, "--out", tmp_path / "lists.jsonl", "--target-type")
    assert "cannot predict the type wish" in refusal("batch", *flags, "wish")
    command("batch", *flags, "view")
    assert json.loads((tmp_path / "lists.jsonl").read_text())["items"][0]["item_id"] == "i20"


def test_with_several_target_types_the_main_figures_are_for_the_type_that_is_served(typed):
    bundle, log = Bundle(typed.bundle), read_log(typed.log, LogOptions())
    bundle.card.event_types = bundle.card.event_types.model_copy(update={"targets": ("purchase", "view")})
    figures = reported_figures(bundle, log)
    told = sum(part["ndcg@10"] * part["cases"] for part in figures["by_type"].values()) / figures["cases"]
    assert figures["by_type"]["purchase"]["ndcg@10"] > 0.95
    assert figures["ndcg@10"] < told - 0.05


def test_a_type_that_first_appears_after_the_cut_is_not_known(tmp_path):
    rows_and_wish = [*rows(), (0, "i1", AT, "wish")]
    log = read_log(write_csv(tmp_path / "log.csv", rows_and_wish, ("user", "item", "time", "type")), LogOptions())
    for choices, known in (({"refit": False}, False), ({"split": "leave-one-out"}, True), ({}, True)):
        assert ("wish" in plan(log, choices, ItemFile())[0].known_types) == known


def test_a_type_that_the_log_lacks_is_refused(tmp_path, typed):
    train = ("train", typed.log, "--out", tmp_path / "run")
    assert "no events of type buy. Its types are view," in refusal(*train, "--target-types", "buy")
    assert "cannot be both" in refusal(*train, "--target-types", "cart", "--negative-types", "cart")


def test_http_gives_the_evaluators_list_for_every_case(tmp_path, empty_redis, typed):
    compare_with_http(typed, tmp_path, empty_redis.url)
