"""The nightly loop. In the made-up shop, a user goes from each item to the next."""

import shutil
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import nownext as api
from nownext.retraining import candidate
from nownext.retraining.items import gather_items, with_live_codes
from nownext.retraining.rounds import Retrainer
from nownext.retraining.settings import fitted_to, inherited_choices
from nownext.retraining.workspace import workspace
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import read_manifest
from nownext_core.data.catalogue import Item
from nownext_core.data.times import format_time
from nownext_core.evaluation.against import compare_models
from nownext_core.logs.items import ItemFile, read_items
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_service.deployment import leases
from nownext_service.deployment.retraining import change_ledger
from nownext_training.run import Run
from nownext_training.setup.job import JobSpec, plan_job
from support import groups
from support.cli import NETWORK_ALONE, attempt, nownext, refusal
from support.logs import DAY, START, visits, write_csv
from support.processes import NOWNEXT, Process, Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def live(tmp_path_factory, train_once, smallest):
    log = write_csv(tmp_path_factory.mktemp("days") / "log.csv", visits(range(10)))
    return train_once(log, "days", *smallest, "--split", "time", "--refit", *NETWORK_ALONE)


@pytest.fixture
def shop(tmp_path, live):
    """A server of a bundle from outside --models-dir, the command that retrains it, and a way to add days."""
    store, models = f"sqlite:///{tmp_path}/store.db", tmp_path / "models"
    models.mkdir()

    def add(*days, **more):
        nownext("load", write_csv(tmp_path / "new.csv", visits(days, **more)), "--store", store)

    add(*range(10))
    with Server(tmp_path, "--model", f"main={live.bundle}", "--models-dir", models, "--store", store) as server:
        yield server, ("retrain", "--store", store, "--model", "main", "--models-dir", models), add


def status(server):
    return server.ask("GET", "/models")["models"]["main"]


def bundles_in(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.endswith(".lock"))


def test_two_models_are_judged_on_cases_that_are_new_to_both(tmp_path, live, smallest):
    newer = write_csv(tmp_path / "newer.csv", visits(range(12), items=40))
    nownext("train", live.log, "--out", tmp_path / "toy", *smallest, "--epochs", 1, "--split", "time", *NETWORK_ALONE)
    judged = attempt("evaluate", tmp_path / "toy", newer, "--against", live.bundle, "--fail-if-worse", "--json")
    assert (judged.status, judged.json()["cases"], judged.json()["verdict"]["result"]) == (3, 320, "worse")
    assert (
        "is better than"
        in nownext("evaluate", live.bundle, newer, "--against", tmp_path / "toy", "--fail-if-worse").out
    )
    same = api.load_run(live.run).evaluate(newer, against=live.bundle, since=format_time(1000 * (START + 11 * DAY)))
    assert (same["cases"], same["verdict"]["interval"]) == (160, [0, 0])
    assert "no cases that neither" in refusal("evaluate", live.run, live.log, "--against", tmp_path / "toy")
    assert "too early" in refusal("evaluate", live.run, newer, "--against", live.run, "--since", "2024-01-05")
    other_items = write_csv(tmp_path / "other.csv", ((u, i + "x", t) for u, i, t in visits([12])))
    assert nownext("evaluate", live.run, other_items, "--against", live.run, "--json").json()["hr@50"] == 0


def test_a_warm_start_validates_on_nothing_learned_and_drops_items_that_are_gone(tmp_path, live):
    rows = [row for row in visits(range(11), items=40) if row[1] != "p0"]
    (tmp_path / "c.toml").write_text("half_life = 0.5")
    flags = "--from", live.run, "--config", tmp_path / "c.toml", "--refit"
    said = nownext("train", write_csv(tmp_path / "log.csv", rows), "--out", tmp_path / "next", *flags).err
    run = Run(tmp_path / "next")
    assert ("validation NDCG" in said, "may have learned" in said, run.record().refit_epochs) == (False, False, 6)
    assert run.vocabulary().ids == [item for item in Run(live.run).vocabulary().ids if item != "p0"]
    assert run.record().card.metrics["ndcg@10"] > 0.8  # So each item has kept its own vector.


def running_elsewhere(command):
    """Hold the lock that a run of this command takes."""
    return workspace(command[-1], "main", partial(Retrainer.in_store, SimpleNamespace(store=command[2])))


def test_it_waits_for_evidence_keeps_a_worse_model_out_and_then_goes_live(tmp_path, shop, live):
    server, command, add = shop
    assert nownext(*command).out.startswith("main: waiting. There are too few new events")
    add(10)
    with running_elsewhere(command):
        assert "main: skipped. Another retraining" in nownext(*command).out
    assert "20 users. That is too little evidence" in nownext(*command).out
    assert (status(server)["retraining"]["result"], status(server)["wanted"]) == ("waiting", None)

    add(11, 12, items=45)
    untrained = {"learning_rate": 1e-9, "epochs": 1}
    with patch.object(candidate, "fitted_to", lambda choices, _: choices | untrained):
        assert attempt(*command).status == 3
    assert (status(server)["retraining"]["result"], status(server)["wanted"]) == ("worse", None)
    eventually(lambda: server.metric("retrain_failed") == 1)

    visitors = [(f"visitor{number}", "p1", START + 14 * DAY + number) for number in range(700)]
    nownext("load", write_csv(tmp_path / "burst.csv", visitors), "--store", command[2])
    assert "knows no model" in refusal(*command[:4], "other", *command[5:])
    assert "on 60 users. Loaded by 1 worker" in nownext(*command, "--afresh").out
    found = status(server)
    assert (found["retraining"]["result"], found["loaded"]["items"]) == ("live", 45)
    assert bundles_in(command[-1]) == [found["loaded"]["bundle"]]
    eventually(lambda: server.metric("retrain_failed") == 0)
    server.ask("POST", "/models/main/rollback")
    eventually(lambda: status(server)["loaded"]["version"] == read_manifest(live.bundle).version)


def test_a_killed_run_does_no_harm_and_a_worker_that_cannot_load_gets_the_old_bundle_back(tmp_path, shop, live):
    server, command, add = shop
    add(10, 11, 12)
    with Process([*NOWNEXT, *command, "--every", "1h"], tmp_path) as service:
        eventually(lambda: "Epoch 2" in service.log(), patience=240)
    assert status(server)["wanted"] is None
    left = [file for file in command[-1].glob(".retrain*/**/*") if file.is_file()]
    assert left
    assert not [file for file in left if file.suffix == ".parquet" or b"12-39" in file.read_bytes()]  # A user's id.
    flags = "--model", f"main={live.bundle}", "--store", command[2]
    with Server(tmp_path, *flags):
        eventually(lambda: sum(status(server)["workers"].values()) == 2)
        said = attempt(*command).err
        assert ("without --models-dir" in said, "Epoch" in said) == (True, False)
    eventually(lambda: sum(status(server)["workers"].values()) == 1)
    (tmp_path / "other").mkdir()
    with Server(tmp_path, *flags, "--models-dir", tmp_path / "other"):
        assert "the earlier one is back. --models-dir has no folder" in refusal(*command)
    eventually(lambda: status(server)["workers"] == {read_manifest(live.bundle).version: 1})
    assert status(server)["retraining"]["result"] == "failed"
    assert not [folder for folder in command[-1].glob(".retrain*") if folder.is_dir()]


@pytest.mark.thorough
def test_semantic_ids_and_the_item_file(tmp_path, semantic):
    store, later = f"sqlite:///{tmp_path}/store.db", START + 700 * DAY
    rows = [(f"n{u}", item, later + time - START) for u, item, time in groups.group_rows()]
    nownext("load", write_csv(tmp_path / "log.csv", [*groups.group_rows(), *rows]), "--store", store)
    shutil.copytree(semantic.bundle, tmp_path / "models" / "first")
    items = groups.write_items(tmp_path / "items.jsonl", [*groups.TRAINED, *groups.NEW])
    command = "retrain", "--store", store, "--model", "main", "--models-dir", tmp_path / "models"
    with Server(tmp_path, "--model", "main=models/first", "--models-dir", "models", "--store", store) as server:
        assert "Pass --items" in refusal(*command)
        nownext(*command, "--items", items)
        assert status(server)["loaded"]["items"] == len(groups.TRAINED) + len(groups.NEW)


@pytest.mark.thorough
def test_without_the_item_file_each_item_keeps_its_semantic_id(tmp_path, semantic):
    changed = groups.write_items(tmp_path / "items.jsonl", [*groups.TRAINED, *groups.NEW], vector=[0.5] * 12)
    items, _ = read_items(changed, content=True)
    bundle, run = Bundle(semantic.bundle), Run(semantic.run)
    log = read_log(write_csv(tmp_path / "log.csv", groups.group_rows(groups.TRAINED[5:])), LogOptions())
    job = plan_job(JobSpec(log, LogOptions(), inherited_choices(bundle.card, run), items))
    content = with_live_codes(job, bundle, semantic.bundle)
    codes = dict(zip([*job.data.item_ids, *content.untrained_ids], content.semantic_ids.codes.tolist(), strict=True))
    assert codes.keys() == items.catalogue.keys()
    assert [codes[item_id] for item_id in bundle.item_ids] == run.semantic_ids().codes.tolist()


def test_new_weights_do_not_inherit_a_warm_starts_few_epochs_or_a_type_that_is_gone(tmp_path, live):
    run, card = Run(shutil.copytree(live.run, tmp_path / "run")), read_manifest(live.bundle)
    assert inherited_choices(card, run)["epochs"] == 12
    record = run.record()
    record.card.learned_until = 1
    record.settings = record.settings.model_copy(update={"epochs": 3, "replay": 0.2, "negative_types": ["dislike"]})
    with patch.object(Run, "catalogue", lambda _: {f"p{n}": Item(categories=[f"c{n % 2}"]) for n in range(40)}):
        assert inherited_choices(card, run)["attributes"] is False
        run.write_record(record)
        choices = fitted_to(inherited_choices(card, run), read_log(live.log, LogOptions()))
    assert (choices["width"], choices.keys() & {"epochs", "replay", "negative_types", "attributes"}) == (32, set())


def test_an_item_file_replaces_the_live_bundles_records_unless_it_covers_little(live):
    log = read_log(live.log, LogOptions())
    bundle = SimpleNamespace(catalogue_pages=lambda: [{f"p{n}": Item(title="Old") for n in range(40)}])
    for count, expected in ((30, [*range(30), 39]), (3, range(40))):
        file = ItemFile({f"p{n}": Item(categories=["New"]) for n in range(count)})
        records = gather_items(bundle, {"p39": Item(available=False)}, file, log).catalogue
        assert records.keys() == {f"p{n}" for n in expected}
        assert records["p0"] == Item(title="Old", categories=["New"])


def test_a_model_does_not_lose_for_having_the_older_catalogue(tmp_path, live):
    new, old = Bundle(live.bundle), Bundle(live.bundle)
    new.catalogue_ids = set(new.item_ids)
    old.catalogue_ids = set(new.item_ids[:25])
    log = read_log(write_csv(tmp_path / "log.csv", visits([11])), LogOptions())
    figures = compare_models(new, old, log, 0, "old")
    assert figures["against"]["ndcg@10"] == figures["ndcg@10"] > 0.8


def test_with_object_storage_no_disk_is_shared(tmp_path, minio, live, empty_redis):
    nownext("load", write_csv(tmp_path / "log.csv", visits(range(13), items=40)), "--store", empty_redis.url)
    old = "main-20240101T000000Z-00000000"
    first, _ = minio.put(live.bundle, "elsewhere"), minio.put(live.bundle / "encoder.onnx", f"models/{old}/a")
    minio.put(live.log, "models/my-own/log.csv")
    Retrainer.in_store(SimpleNamespace(store=empty_redis.url), partial(change_ledger, model="main", add=[old]))
    shared = "--models-dir", "s3://shop/models", "--store", empty_redis.url
    command = "retrain", "--model", "main", *shared
    with Server(tmp_path, "--model", f"main={first}", *shared) as server:
        with Process([*NOWNEXT, *command], tmp_path, {"TMPDIR": str(tmp_path)}) as killed:
            eventually(lambda: "Retraining main" in killed.log(), patience=240)
        assert "Another retraining" in nownext(*command).out
        with patch.object(leases, "LEASE_SECONDS", 0):
            assert "Loaded by 1 worker" in nownext(*command).out
        assert minio.names("models") == [status(server)["loaded"]["bundle"], "my-own"]
        assert "too few new events" in nownext(*command).out
