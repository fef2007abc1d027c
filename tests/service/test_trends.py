"""The live index: a sudden trend, an item born after training, a bot, and no look into the future."""

import asyncio
import json
import random
import shutil
from collections import defaultdict

import pytest

import nownext
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_service.store import open_store
from nownext_training.run import Run
from support.cli import nownext as command
from support.logs import HOUR, START, write_csv
from support.processes import Redis, Server, eventually
from support.starter import starter_shop

pytestmark = pytest.mark.slow
PAGES = ["shoes", "hats", "bags", "coats"]


def visits(users=2400):
    """A user opens a page, takes its product of the week, then the hit of the day, and opens their page again."""
    chance = random.Random(0)
    for user in range(users):
        page, start = chance.choice(PAGES), START + user * HOUR
        items = [page, f"{page} {user // 168}", f"hit {user // 24}", page]
        yield from ((f"u{user}", item, start + 60 * t) for t, item in enumerate(items))


@pytest.fixture(scope="module")
def trendy(tmp_path_factory, train_once, smallest):
    log = write_csv(tmp_path_factory.mktemp("trendy") / "log.csv", visits())
    return train_once(log, "trendy", *smallest, "--no-refit", "--epochs", 3)


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    return request.getfixturevalue("empty_redis").url if request.param == "redis" else f"sqlite:///{tmp_path}/store.db"


def crowd(start, users=20):
    """The same visits, with products that no model has seen."""
    for user in range(users):
        page = PAGES[user % 4]
        for t, item in enumerate([page, f"new {page}", "new hit", page]):
            yield {"user_id": f"c{user}", "item_id": item, "timestamp": start + 10 * user + t}


def history(*items, until):
    return [{"item_id": item, "timestamp": until + 60 * (t - len(items))} for t, item in enumerate(items)]


def top(recommender, *items, at, **options):
    return [item.item_id for item in recommender.recommend(history(*items, until=at), at=at, **options).items]


def test_a_time_split_judges_what_a_bundle_from_the_cut_could_serve(tmp_path, trendy, smallest):
    flags = (*smallest, "--no-refit", "--epochs", 1, "--no-trends")
    said = command("train", trendy.log, "--out", tmp_path / "frozen", *flags).err
    frozen, live = (Run(run).record().card.metrics for run in (tmp_path / "frozen", trendy.run))
    assert "hit 99" not in Run(tmp_path / "frozen").vocabulary().ids
    assert frozen["born_after_training"]["cases"] > 400
    assert frozen["born_after_training"]["hr@50"] == 0
    assert "Warning: the model loses to the baseline" in said
    assert "behind on items that came after the training" in said
    assert live["born_after_training"]["ndcg@10"] > 0.8
    assert live["verdict"]["result"] == "better"
    served = command("evaluate", trendy.bundle, trendy.log, "--json").json()
    assert served["ndcg@10"] == pytest.approx(live["ndcg@10"], abs=1e-3)


@pytest.mark.parametrize(("lead", "found"), [(0, False), (1, False), (4, True)])
def test_evaluation_sees_nothing_from_the_requests_own_moment_or_later(tmp_path, trendy, lead, found):
    """Each new product is met by five users at one moment, by three others `lead` seconds before, and by many after."""
    rows = [row for row in visits() if row[2] < START + 900 * HOUR]
    for product in range(40):
        moment = START + (3000 + product) * HOUR
        for user, at in enumerate([*[moment - lead] * 3, *[moment] * 5, *range(moment + 1, moment + 3)]):
            kind = "judged" if 3 <= user < 8 else "other"
            rows += [(f"{kind} {product} {user}", "hats", at - 600 - t) for t in range(2 * (kind == "judged"))]
            rows += [(f"{kind} {product} {user}", "shoes", at - 300), (f"{kind} {product} {user}", f"p{product}", at)]
    run = shutil.copytree(trendy.run, tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record["card"]["split"] = "leave-one-out"  # Only users with three events are judged then.
    record["card"]["newest_event"] = START * 1000
    (run / "run.json").write_text(json.dumps(record))
    figures = command("evaluate", run, write_csv(tmp_path / "log.csv", rows), "--json").json()["new"]
    assert figures["cases"] == 200
    assert figures["hr@50"] == found


def test_a_new_product_reaches_the_right_users_on_every_replica_and_after_a_restart(tmp_path, trendy, store):
    at = now() // 1000 - 180  # Each request names it: the model knows only gaps of one minute.
    command("load", trendy.log, "--store", store)
    flags = (tmp_path, "--model", f"a={trendy.bundle}", "--store", store)
    with Server(*flags) as first, Server(*flags) as second:
        second.post("reader", ("hats", at - 60))
        assert second.top(user_id="reader", at=at)[0] == "hats 14"  # From `load`. It too is newer than the model.
        first.ask("POST", "/events", {"events": list(crowd(at - 900))})
        eventually(lambda: second.top(user_id="reader", at=at)[0] == "new hats")
        assert second.top(history=history("bags", until=at), at=at)[0] == "new bags"
        assert second.top(history=history("bags", "new bags", until=at), at=at)[0] == "new hit"
        assert second.recommend(history=history("new bags", until=at))["source"] == "model"
        second.ask("PUT", "/items", {"items": [{"item_id": "new bags", "available": False}]})
        eventually(lambda: "new bags" not in second.top(history=history("bags", until=at), k=100))
    with Server(*flags) as restarted:
        served = restarted.recommend(user_id="reader", at=at, k=5)["items"]
    assert served[0]["item_id"] == "new hats"

    command("batch", trendy.bundle, "--store", store, "--at", at, "--k", 5, "--out", tmp_path / "lists.jsonl")
    written = [
        row
        for row in map(json.loads, (tmp_path / "lists.jsonl").read_text().splitlines())
        if row["user_id"] == "reader"
    ]
    in_python = nownext.Recommender(trendy.bundle)
    in_python.add_events(trendy.log)
    in_python.add_events([*crowd(at - 900), {"user_id": "reader", "item_id": "hats", "timestamp": at - 60}])
    in_python.put_items([{"item_id": "new bags", "available": False}])
    for items in (
        written[0]["items"],
        in_python.recommend(history("hats", until=at), at=at, k=5).model_dump()["items"],
    ):
        assert [item["item_id"] for item in items] == [item["item_id"] for item in served]
        assert [item["score"] for item in items] == pytest.approx([item["score"] for item in served], abs=1e-3)


def test_a_worker_is_ready_only_with_the_histories_that_the_feed_does_not_have(tmp_path, trendy, store):
    at = now() // 1000
    by_user = defaultdict(list)
    for event in crowd(at - 900):
        by_user[event["user_id"]].append(Event(event["item_id"], 1000 * event["timestamp"]))

    async def write_histories():
        async with open_store(store) as opened:
            await opened.add({user_id: History.of(events) for user_id, events in by_user.items()})

    asyncio.run(write_histories())
    with Server(tmp_path, "--model", f"a={trendy.bundle}", "--store", store) as server:
        assert "new hats" in server.top(history=history("hats", until=at), at=at, k=200)
        eventually(lambda: server.metric("live_index_events") == 80)


def test_a_sudden_trend_lifts_an_old_item(trendy):
    recommender, at = nownext.Recommender(trendy.bundle), now() // 1000
    recommender.add_events(trendy.log)
    assert "hit 3" not in top(recommender, "hats", "hats 14", at=at)
    old_items = {"new hit": "hit 3", "new hats": "hats 14"}
    recommender.add_events({**e, "item_id": old_items.get(e["item_id"], e["item_id"])} for e in crowd(at - 900))
    assert "hit 3" in top(recommender, "hats", "hats 14", at=at, k=2)
    assert "hit 3" not in top(recommender, "hats", "hats 14", at=at - 1000)


def test_a_user_who_sends_one_link_for_many_past_days_counts_once(tmp_path):
    recommender = starter_shop(tmp_path)  # With its fixed weights, more links always give a higher score.
    at = now() // 1000
    recommender.add_events(crowd(at - 30 * 24 * HOUR))
    recommender.add_events(
        {"user_id": user, "item_id": item, "timestamp": at - day * 24 * HOUR + t}
        for user, days, items in (("bot", range(1, 29), ["hats", "junk"]), ("other", [40], ["junk", "coats"]))
        for day in days
        for t, item in enumerate(items)
    )
    listed = top(recommender, "hats", at=at, k=200)
    assert listed.index("new hats") < listed.index("junk")


def test_an_unknown_item_comes_back_to_its_own_user_only(trendy):
    recommender, at = nownext.Recommender(trendy.bundle), now() // 1000
    recommender.add_events(trendy.log)
    recommender.add_events({"user_id": "one", **event} for event in history("hats", "mine", until=at - 600))
    assert "mine" in top(recommender, "mine", "hats 14", "hit 99", at=at, k=20)
    assert "mine" not in top(recommender, "hats", at=at, k=1000)


def test_filters_change_no_score_and_lists_are_full(trendy):
    recommender, chance, at = nownext.Recommender(trendy.bundle), random.Random(0), now() // 1000
    recommender.add_events(trendy.log)
    recommender.add_events(crowd(at - 900))
    asked = {"history": history("hats", "new hats", until=at), "at": at}
    scores = {item.item_id: item.score for item in recommender.recommend(**asked, k=1000).items}
    assert len(scores) == len({item for _, item, _ in visits()}) + 5
    for size in (0, 1, 7, 60):
        some = chance.sample(sorted(scores), size)
        items = recommender.recommend(**asked, candidates=some, k=60).items
        assert {item.item_id: item.score for item in items} == pytest.approx({i: scores[i] for i in some}, abs=1e-4)
        assert not set(some) & {item.item_id for item in recommender.recommend(**asked, exclude=some).items}
    assert not {"hats", "new hats"} & {i.item_id for i in recommender.recommend(**asked, exclude_seen=True, k=99).items}


def test_one_bot_moves_no_list_and_its_erasure_takes_its_counts(tmp_path, trendy, store):
    at = now() // 1000
    with Server(tmp_path, "--model", f"a={trendy.bundle}", "--store", store) as server:

        def lists():
            return server.top(user_id="nobody", k=200), server.top(history=history("hats", until=at), at=at, k=200)

        server.post("bot", *((item, at - 1200 + n) for n in range(500) for item in ("hats", f"junk {n % 50}")))
        server.post("bot", *(("hit 3", at - 600 + n) for n in range(500)))
        server.ask("POST", "/events", {"events": list(crowd(at - 900))})
        eventually(lambda: "new hats" in lists()[1])
        assert not [item for listed in lists() for item in listed if item.startswith("junk")]
        assert "hit 3" not in lists()[1][:5]
        server.post("friend", ("junk 0", at - 100))
        eventually(lambda: "junk 0" in lists()[0])
        server.ask("DELETE", "/history", params={"user_id": "bot"})
        eventually(lambda: not any("junk 0" in listed for listed in lists()))


def test_with_the_store_away_the_model_answers_without_counts(tmp_path, trendy):
    at = now() // 1000
    asked = {"history": history("hats", until=at), "at": at, "k": 200}
    alone = [item.item_id for item in nownext.Recommender(trendy.bundle).recommend(**asked).items]
    with Redis(tmp_path) as redis, Server(tmp_path, "--model", f"a={trendy.bundle}", "--store", redis.url) as server:
        server.ask("POST", "/events", {"events": list(crowd(at - 900))})
        eventually(lambda: "new hats" in server.top(**asked))
        redis.kill()
        eventually(lambda: set(server.top(**asked)) == set(alone))
        assert server.recommend(**asked)["source"] == "model"


@pytest.mark.parametrize("how", ["--refit", "--from"])
@pytest.mark.thorough
def test_a_refitted_or_continued_model_keeps_its_live_counts(tmp_path, trendy, smallest, how):
    flags = smallest if how == "--refit" else ("--from", trendy.run, "--no-refit")
    command("train", trendy.log, "--out", tmp_path / "run", "--epochs", 1, *flags)
    run = Run(tmp_path / "run")
    assert ("hit 99" in run.vocabulary().ids) == (how == "--refit")
    assert run.model().reranker
    assert run.record().card.metrics["born_after_training"]["ndcg@10"] > 0.8
