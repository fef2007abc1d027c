"""The runs and bundles that each earlier release itself writes open with today's code."""

import json
import random
import shutil
from unittest.mock import patch

import pytest

import nownext as api
from nownext_training.setup.planning import PRESETS
from support import groups
from support.cli import nownext
from support.logs import DAY, START, shop_rows, write_csv
from support.processes import Server
from support.releases import FIRST, items_of

pytestmark = pytest.mark.slow

KINDS = ("plain", "repeats", "index", "quantized", "semantic", "grown")
AT = START + 2000 * DAY


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def longer_log(folder, new_users=250):
    """The shop's log, and then the events of new users."""
    later = ((f"n{user}", item, time + 1000 * DAY) for user, item, time in shop_rows(new_users))
    return write_csv(folder / "log.csv", [*shop_rows(), *later])


def test_every_kind_of_bundle_gives_the_same_lists(tmp_path, release, old):
    described = [manifest(old / kind) for kind in KINDS]
    assert [one["scorer"]["kind"] for one in described] == ["exact", "exact", "index", "exact", "semantic", "semantic"]
    assert {one["format_version"] for one in described} == ({1} if release.commit == FIRST else {1, 2})
    flags, chance = [f"--model={kind}={old / kind}" for kind in KINDS], random.Random(0)
    with release.server(tmp_path, *flags) as before, Server(tmp_path, *flags) as after:
        assert after.ask("GET", "/readyz")["models"] == before.ask("GET", "/readyz")["models"]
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


def test_old_runs_evaluate_export_resume_and_train_on(tmp_path, old, shop_log, models_folder, plain_training):
    for kind, log in (("plain", shop_log), ("semantic", models_folder / "groups.csv")):
        recorded, found = manifest(old / kind)["metrics"], api.load_run(old / f"{kind}-run").evaluate(log)
        # The live index counts a little differently from the window that such a model learned with.
        tolerance = 0.01 if manifest(old / kind).get("reranker") else 1e-6
        assert found["ndcg@10"] == pytest.approx(recorded["ndcg@10"], abs=tolerance)
        assert found["cases"] == recorded["cases"]
    again = api.load_run(old / "semantic-run").export(tmp_path / "again")
    nownext("add-items", old / "semantic", "--items", models_folder / "new.jsonl", "--out", tmp_path / "grown")
    ask = {"history": [{"item_id": groups.TRAINED[7], "timestamp": START}], "at": AT}
    for ours, theirs in ((again, old / "semantic"), (tmp_path / "grown", old / "grown")):
        lists = (api.Recommender(bundle).recommend(**ask).model_dump() for bundle in (ours, theirs))
        assert items_of(next(lists)) == items_of(next(lists))

    resumed = shutil.copytree(old / "unfinished", tmp_path / "resumed")
    assert "Epoch 2:" not in nownext(*plain_training, "--out", resumed, "--resume").err
    assert (resumed / "weights.safetensors").read_bytes() == (old / "plain-run" / "weights.safetensors").read_bytes()
    like_the_old = {"from_": old / "plain-run", "split": "leave-one-out"}  # So that the two figures compare.
    continued = api.train(longer_log(tmp_path), tmp_path / "continued", epochs=1, **like_the_old)
    assert continued.metrics["ndcg@10"] > 0.9 * manifest(old / "plain")["metrics"]["ndcg@10"]


def test_an_old_release_refuses_todays_runs_and_bundles(tmp_path, release, shop):
    for command in (["evaluate", shop.bundle, shop.log], ["export", shop.run, "--out", tmp_path / "bundle"]):
        refused = release.attempt(command)
        assert (refused.returncode, "has format version 3" in refused.stderr) == (1, True)


def test_an_old_bundle_is_retrained_and_keeps_its_titles(tmp_path, old):
    store = f"sqlite:///{tmp_path}/store.db"
    nownext("load", longer_log(tmp_path, new_users=600), "--store", store)  # Enough to rule out a loss.
    shutil.copytree(old / "plain", tmp_path / "models" / "first")
    with Server(tmp_path, "--model", "a=models/first", "--models-dir", "models", "--store", store) as server:
        with patch.dict(PRESETS, small=PRESETS["tiny"]):
            said = nownext("retrain", "--store", store, "--model", "a", "--models-dir", tmp_path / "models")
        assert "Loaded by 1 worker" in said.out
        assert server.recommend(history=[], candidates=["i1"])["items"][0]["title"] == "Title of i1"
