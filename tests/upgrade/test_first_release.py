"""What the first release itself writes opens with today's code, and the two can share a store."""

import asyncio
import json
import random
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

import nownext as api
from nownext_core.data.times import format_time
from nownext_service.store import open_store
from nownext_training.setup.planning import PRESETS
from support import groups
from support.cli import nownext
from support.logs import DAY, SHOP_ITEMS, START, shop_rows, write_csv
from support.processes import Redis, Server, eventually
from support.releases import FIRST, Release

pytestmark = pytest.mark.slow

KINDS = ("plain", "repeats", "index", "quantized", "semantic", "grown")
AT, CAP = START + 2000 * DAY, 400
# The last command stops with a checkpoint of two epochs, as a killed training would.
STOP_THE_LAST_TRAINING = """
import sys
from nownext_training.trainer import _Trainer
save = _Trainer._save
def save_and_stop(trainer, learner):
    save(trainer, learner)
    if trainer.run.folder.name == "unfinished" and len(trainer.record.epochs) == 2:
        sys.exit(0)
_Trainer._save = save_and_stop
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(FIRST, tmp_path_factory.mktemp("release"))


def plain_training(shop_log):
    return "train", shop_log, "--preset", "tiny", "--epochs", 4, "--items", shop_log.with_name("items.csv")


@pytest.fixture(scope="module")
def old(tmp_path_factory, release, models_folder, shop_log):
    """A folder with a bundle of each kind, and their runs."""
    folder = tmp_path_factory.mktemp("old")

    def config(name, text):
        (folder / f"{name}.toml").write_text(f"layers = 1\n{text}")  # One layer is quicker to export.
        return "--config", folder / f"{name}.toml"

    wide_log = write_csv(folder / "wide.csv", shop_rows(600, [f"i{number}" for number in range(3000)]))
    quick, by_codes = (
        ("--preset", "tiny", "--epochs", 2),
        ("--preset", "rpg", "--items", models_folder / "groups.jsonl"),
    )
    trainings = {
        "plain": plain_training(shop_log),
        "repeats": ("train", shop_log, *quick, "--keep-seen", *config("repeats", "repeats = true\ncache = true")),
        "index": ("train", wide_log, *quick, *config("index", "")),
        "quantized": ("train", shop_log, *quick, *config("quantized", "width = 256\nlearning_rate = 0.002")),
        "semantic": ("train", models_folder / "groups.csv", *by_codes, *config("semantic", groups.CONFIG)),
    }
    commands, export_flags = [], {"index": ["--index"], "quantized": ["--quantize"]}
    for name, training in trainings.items():
        commands.append([*training, "--out", folder / f"{name}-run"])
        commands.append(["export", folder / f"{name}-run", "--out", folder / name, *export_flags.get(name, ())])
    commands.append(
        ["add-items", folder / "semantic", "--items", models_folder / "new.jsonl", "--out", folder / "grown"]
    )
    commands.append([*trainings["plain"], "--out", folder / "unfinished"])
    done = release.attempt(*commands, prelude=STOP_THE_LAST_TRAINING)
    assert done.returncode == 0, done.stderr
    return folder


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def items_of(reply):
    return [(item["item_id"], item.get("title"), pytest.approx(item["score"], abs=1e-4)) for item in reply["items"]]


def test_every_kind_of_bundle_gives_the_same_lists(tmp_path, release, old):
    described = [manifest(old / kind) for kind in KINDS]
    assert [one["scorer"]["kind"] for one in described] == ["exact", "exact", "index", "exact", "semantic", "semantic"]
    assert [one["format_version"] for one in described if "inputs" not in one] == [1] * len(KINDS)
    flags, chance = [f"--model={kind}={old / kind}" for kind in KINDS], random.Random(0)
    with release.server(tmp_path, *flags) as before, Server(tmp_path, *flags) as after:
        assert after.ask("GET", "/readyz") == before.ask("GET", "/readyz")
        for kind in KINDS:
            ids = [*json.loads((old / kind / "items.json").read_text())["ids"], "unknown"]
            for length in (0, 1, 5, 25, 60, 300):
                history = [{"item_id": chance.choice(ids), "timestamp": START + day * DAY} for day in range(length)]
                some = chance.sample(ids, 12)
                for more in (
                    {},
                    {"exclude": some, "k": 3},
                    {"candidates": [*some, "?"]},
                    {"categories": ["odd", "g3"]},
                ):
                    ask = {"model": kind, "history": history, "at": AT, **more}
                    theirs, ours = before.recommend(**ask), after.recommend(**ask)
                    assert (items_of(ours), ours["source"]) == (items_of(theirs), theirs["source"])
            for item_id in (ids[0], ids[-2], ids[-1]):
                ask = {"model": kind, "item_id": item_id}
                assert items_of(after.ask("POST", "/similar", ask)) == items_of(before.ask("POST", "/similar", ask))


def test_old_runs_evaluate_export_resume_and_train_on(tmp_path, old, shop_log, models_folder):
    for kind, log in (("plain", shop_log), ("semantic", models_folder / "groups.csv")):
        recorded, found = manifest(old / kind)["metrics"], api.load_run(old / f"{kind}-run").evaluate(log)
        assert (found["ndcg@10"], found["cases"]) == (pytest.approx(recorded["ndcg@10"]), recorded["cases"])
    again = api.load_run(old / "semantic-run").export(tmp_path / "again")
    nownext("add-items", old / "semantic", "--items", models_folder / "new.jsonl", "--out", tmp_path / "grown")
    ask = {"history": [{"item_id": groups.TRAINED[7], "timestamp": START}], "at": AT}
    for ours, theirs in ((again, old / "semantic"), (tmp_path / "grown", old / "grown")):
        lists = (api.Recommender(bundle).recommend(**ask).model_dump() for bundle in (ours, theirs))
        assert items_of(next(lists)) == items_of(next(lists))

    resumed = shutil.copytree(old / "unfinished", tmp_path / "resumed")
    assert "Epoch 2:" not in nownext(*plain_training(shop_log), "--out", resumed, "--resume").err
    assert (resumed / "weights.safetensors").read_bytes() == (old / "plain-run" / "weights.safetensors").read_bytes()
    continued = api.train(shop_log, tmp_path / "continued", from_=old / "plain-run", epochs=1)
    assert continued.metrics["ndcg@10"] > 0.9 * manifest(old / "plain")["metrics"]["ndcg@10"]


def test_an_old_worker_serves_todays_bundles_unless_they_use_a_signal(tmp_path, release, shop, meals):
    refused = release.attempt(["evaluate", shop.bundle, shop.log])
    assert refused.returncode and "has format version 2" in refused.stderr
    ask = {"history": [{"item_id": "lunch", "timestamp": START}], "at": AT}
    with release.server(tmp_path, "--model", f"a={meals.bundle}") as before:
        assert items_of(before.recommend(**ask)) == items_of(
            api.Recommender(meals.bundle).recommend(**ask).model_dump()
        )


@pytest.fixture(params=["redis", "sqlite"])
def store(request, tmp_path, release, old, shop_log):
    """(its URL, the flags of a server, a way to set its format version). The release has loaded it."""
    long_history = [("regular", SHOP_ITEMS[step % 60], START + 10 * step) for step in range(CAP + 50)]
    log = write_csv(tmp_path / "log.csv", [*shop_rows(), *long_history])
    with Redis(tmp_path) as redis:
        url = redis.url if request.param == "redis" else f"sqlite:///{tmp_path / 'store.db'}"

        def set_version(version):
            if request.param == "redis":
                redis.call("HSET", "nownext:meta", "format_version", version)
            else:
                with closing(sqlite3.connect(tmp_path / "store.db", timeout=30)) as db:
                    db.execute(f"PRAGMA user_version = {version}")

        release.run(["load", log, "--store", url, "--history-cap", CAP, "--items", shop_log.with_name("items.csv")])
        models = ("--model", f"a={old / 'plain'}", "--model", f"b={old / 'plain'}", "--models-dir", old)
        yield url, (*models, "--store", url), set_version


def with_the_fields_of(old, new):
    """Replies have gained fields."""
    if isinstance(old, dict):
        return {name: with_the_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [with_the_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def test_a_store_with_an_experiment_under_way_opens_whole(tmp_path, release, old, store):
    _, flags, _ = store
    users = [f"u{number}" for number in range(40)] + ["regular", "erased", "nobody"]

    def everything(server):
        replies = [server.recommend(user_id=user, at=AT) for user in users]
        return {
            "lists": [(reply["arm"], reply["model_version"], reply["source"], items_of(reply)) for reply in replies],
            "histories": [server.history(user) for user in users],
            "experiment": server.ask("GET", "/experiment"),
            "reports": [{**server.report(name), "looks": None, "verdict": None} for name in ("closed", "open")],
        }

    def begin(server, name, horizon):
        arms = {"a": {"weight": 1, "model": "a"}, "b": {"weight": 2, "model": "b"}}
        server.ask("PUT", "/experiment", {"name": name, "arms": arms, "control": "a", "goal": {"horizon": horizon}})
        for number, user in enumerate(users[:40]):
            shown = server.top(user_id=user)
            server.post(user, (shown[0] if number % 2 else "not shown", None, "click"))

    def total(server, name, what):
        return sum(arm[what] for arm in server.report(name)["arms"].values())

    with release.server(tmp_path, *flags) as before:
        before.ask("PUT", "/items", {"items": [{"item_id": "i7", "available": False}, {"item_id": "i8", "title": "N"}]})
        before.post("erased", ("i1", START))
        before.ask("DELETE", "/history?user_id=erased")
        begin(before, "closed", "1s")
        begin(before, "open", "1h")
        before.ask("PUT", "/models/b", {"bundle": "repeats"})
        eventually(lambda: before.report("open")["swaps"] and total(before, "closed", "closed") == 40)
        eventually(lambda: before.top(user_id="nobody", k=1, track=False) == ["not shown"])
        before.process.terminate()  # It writes the last of its counts.
        before.process.wait(60)
        expected = everything(before.start())
    with Server(tmp_path, *flags) as after:
        assert with_the_fields_of(expected, everything(after)) == expected
        assert (total(after, "open", "users"), len(after.history("regular"))) == (40, CAP)
        assert after.post("erased", ("i1", START))["rejected"] == [{"index": 0, "code": "erased"}]
        after.recommend(user_id="u1")
        after.recommend(user_id="u99")
        assert total(after, "open", "users") == 41


async def deployment(url):
    async with open_store(url) as store:
        return json.loads((await store.documents.read("deployment"))[1])


def test_rules_work_on_an_old_bundle_and_store_and_do_not_disturb_an_old_worker(tmp_path, release, store):
    _, flags, _ = store
    with Server(tmp_path, *flags) as new:
        with release.server(tmp_path, *flags) as old:
            new.ask("PUT", "/items", {"items": [{"item_id": "i8", "available": False, "attributes": {"price": 2}}]})
            new.ask("PUT", "/item-sets", {"name": "s", "items": ["i8", "i9"]})
            new.ask("PUT", "/scenarios/s", {"filter": "in_set('s') and price < 3 and 'even' in categories"})
            eventually(lambda: old.top(history=[], candidates=["i8", "i9"]) == ["i9"])
            old.ask("PUT", "/items", {"items": [{"item_id": "i8", "available": True}]})
            eventually(lambda: new.top(history=[], scenario="s") == ["i8"])
            new.ask("POST", "/users/merge", {"from_user_id": "u1", "into_user_id": "regular"})
            assert (old.history("u1"), old.history("regular")) == ([], new.history("regular"))
            assert "no baskets" in new.ask("POST", "/complements", {"item_ids": ["i8"]})["warnings"][0]
            plan = new.ask("GET", "/experiment")
            plan["arms"]["b"]["scenario"] = "s"
            assert new.http.put("/experiment", json=plan).json()["code"] == "older_workers"
        eventually(lambda: new.http.put("/experiment", json=plan).is_success)
    with release.server(tmp_path, *flags) as old:
        assert old.ask("GET", "/experiment")["revision"] == plan["revision"] + 1


def test_a_rolling_deploy(tmp_path, release, store):
    url, flags, set_version = store
    chance = random.Random(0)
    with release.server(tmp_path, *flags) as old, Server(tmp_path, *flags) as new:
        # Until an event has a value or a time zone, each reads and writes what the other does.
        expected = [(event["timestamp"], event["item_id"]) for event in old.history("regular")]
        for step in range(CAP + 50, CAP + 250):
            time, item_id = START + 10 * step - chance.choice([0, 0, 0, 15, 995]), chance.choice(SHOP_ITEMS[:60])
            assert (old if step % 40 == 0 else new).post("regular", (item_id, time))["accepted"] == 1
            expected = sorted([*expected, (format_time(time * 1000), item_id)], key=lambda pair: pair[0])[-CAP:]
            if step % 10 == 9:
                assert old.history("regular") == new.history("regular")
                assert [(event["timestamp"], event["item_id"]) for event in new.history("regular")] == expected
                assert items_of(old.recommend(user_id="regular", at=AT)) == items_of(
                    new.recommend(user_id="regular", at=AT)
                )
        assert old.post("regular", ("i1", START))["rejected"] == [{"index": 0, "code": "too_old"}]
        new.post("leaving", *((item_id, START + step) for step, item_id in enumerate(SHOP_ITEMS * 4)))
        old.ask("DELETE", "/history?user_id=leaving")
        assert new.history("leaving") == []

        # The old worker drops what it does not know of the deployment, which may only be what rollbacks go back to.
        new.ask("PUT", "/experiment", {**new.ask("GET", "/experiment"), "name": "next"})
        new.ask("PUT", "/models/b", {"bundle": "repeats"})
        eventually(lambda: asyncio.run(deployment(url))["models"]["b"]["listed"])
        written = asyncio.run(deployment(url))
        old.ask("PUT", "/experiment", {**old.ask("GET", "/experiment"), "shadow": ["b"]})
        del written["models"]["b"]["before"]
        written["plan_revision"] += 1
        written["experiments"][-1]["shadow"] = ["b"]
        assert asyncio.run(deployment(url)) == written

        # A column that only has the right name does not stop the old worker.
        valued = write_csv(tmp_path / "valued.csv", [("loaded", "i1", START, 2)], ("user", "item", "time", "value"))
        assert "are not stored" in nownext("load", valued, "--store", url).err
        assert old.history("loaded") == new.history("loaded") != []

        # From the first such event on, the old worker refuses the store by name.
        assert new.post("buyer", ("i1", START), ("i2", START + 9, "buy", -2.5, "Europe/Berlin"))["accepted"] == 2
        stored = new.history("buyer")
        assert (stored[1]["value"], stored[1]["timezone"]) == (-2.5, "Europe/Berlin")
        eventually(lambda: old.recommend(user_id="u1")["source"] == "degraded")
        duplicate = {"events": [{"user_id": "buyer", "item_id": "i2", "timestamp": START + 9, "type": "buy"}]}
        for refused in (old.http.get("/history?user_id=buyer"), old.http.post("/events", json=duplicate)):
            assert (refused.status_code, "format version 2" in refused.text) == (503, True)
        assert "format version 2" in release.attempt(["dump", "--store", url, "--out", tmp_path / "a.jsonl"]).stderr

        # An old worker that has not noticed yet fails on such an event. It neither misreads nor changes it.
        set_version(1)
        eventually(lambda: old.recommend(user_id="u1")["source"] == "model")
        for method, path, body in (
            ("GET", "/history?user_id=buyer", None),
            ("POST", "/recommend", {"user_id": "buyer"}),
            ("POST", "/events", duplicate),
        ):
            assert old.http.request(method, path, json=body, headers={"connection": "close"}).status_code in (500, 503)
        assert new.history("buyer") == stored


def test_an_old_bundle_is_retrained_from_scratch_and_keeps_its_titles(tmp_path, old):
    store, rows = f"sqlite:///{tmp_path}/store.db", list(shop_rows())
    later = [(f"n{user}", item, time + 1000 * DAY) for user, item, time in rows[:1500]]
    nownext("load", write_csv(tmp_path / "log.csv", [*rows, *later]), "--store", store)
    shutil.copytree(old / "plain", tmp_path / "models" / "first")
    with Server(tmp_path, "--model", "a=models/first", "--models-dir", "models", "--store", store) as server:
        with patch.dict(PRESETS, small=PRESETS["tiny"]):
            said = nownext("retrain", "--store", store, "--model", "a", "--models-dir", tmp_path / "models")
        assert ("from scratch" in said.err, "Loaded by 1 worker" in said.out) == (True, True)
        assert server.recommend(history=[], candidates=["i1"])["items"][0]["title"] == "Title of i1"
