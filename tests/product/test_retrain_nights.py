"""Several nights in a row, on a site whose items change quickly, and with two services in one --models-dir."""

import json
import random
import shutil
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from nownext.retraining.candidate import Candidate, Outcome
from nownext.retraining.rounds import Retrainer
from nownext.retraining.workspace import workspace
from nownext_core.api.models import Retraining
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.manifest import read_manifest, write_manifest
from nownext_service.deployment.retraining import record_retraining
from support.cli import NETWORK_ALONE, nownext
from support.logs import DAY, START, visits, write_csv
from support.processes import Server, eventually

pytestmark = pytest.mark.slow

CITIES, DAYS = 12, 6


def stays(day):
    """A visitor looks at the three hotels that are open in one city. Those change three times a day."""
    chance = random.Random(day)
    for user in range(480):
        hotels = [f"h{user % CITIES}-{3 * day + user // 160}-{number}" for number in range(3)]
        for step, hotel in enumerate(chance.sample(hotels, 3)):
            yield f"{day}-{user}", hotel, START + day * DAY + 150 * user + step


def hotels():
    for city in range(CITIES):
        for shift in range(3 * DAYS):
            for number in range(3):
                day = shift // 3
                yield f"h{city}-{shift}-{number}", f"city{city}|season{day}", f"chain{day}", 50 + number


@contextmanager
def service(folder, bundle, models):
    """Yield a server with its own store, a way to load events, and a way to retrain."""
    folder.mkdir(exist_ok=True)
    models.mkdir(exist_ok=True)
    store = f"sqlite:///{folder}/store.db"
    with Server(folder, "--model", f"main={bundle}", "--models-dir", models, "--store", store) as server:
        yield SimpleNamespace(
            server=server,
            load=lambda rows: nownext("load", write_csv(folder / "new.csv", rows), "--store", store),
            retrain=partial(nownext, "retrain", "--store", store, "--model", "main", "--models-dir", models),
            status=lambda: server.ask("GET", "/models")["models"]["main"],
            in_store=partial(Retrainer.in_store, SimpleNamespace(store=store)),
        )


def test_three_nights_go_live_learn_new_brands_and_keep_the_catalogue(tmp_path, smallest):
    items = write_csv(tmp_path / "items.csv", hotels(), ("item_id", "categories", "brand", "price"))
    first = [*stays(0), *stays(1)]
    nownext("train", write_csv(tmp_path / "log.csv", first), "--items", items, "--out", tmp_path / "run", *smallest)
    nownext("export", tmp_path / "run", "--out", tmp_path / "first")
    with service(tmp_path, tmp_path / "first", tmp_path / "models") as site:
        site.load(first)
        for day in (2, 3, 4):
            site.load(stays(day))
            if day == 4:  # The last night has no item file, and more events on a stray id than on all hotels.
                site.load((f"bot{n}", "stray", START + 4 * DAY + 20 * n) for n in range(4000))
            said = site.retrain(*(("--items", items) if day < 4 else ()))
            assert site.status()["retraining"]["result"] == "live", said.out
            folder = tmp_path / "models" / site.status()["loaded"]["bundle"]
            tokens = json.loads((folder / "attributes.json").read_text())["vocabulary"]["names"]
            assert {f"brand chain{day}", f"category season{day}"} <= set(tokens)
            assert set(Bundle(folder).item_ids) == Bundle(folder).catalogue_ids == {row[0] for row in hotels()}
        assert "such as 'stray'" in said.err
        dear = site.server.recommend(history=[], filter="price = 52", fields=["price"])["items"]
        assert {item["attributes"]["price"] for item in dear} == {52}


@pytest.fixture(scope="module")
def live(tmp_path_factory, train_once, smallest):
    log = write_csv(tmp_path_factory.mktemp("days") / "log.csv", visits(range(10)))
    return train_once(log, "nights", *smallest, *NETWORK_ALONE)


def test_some_records_are_no_catalogue_and_a_damaged_copy_is_not_trained_from(tmp_path, live):
    models = tmp_path / "models"
    with service(tmp_path, live.bundle, models) as site:
        site.load(visits(range(13)))
        site.server.ask("PUT", "/items", {"items": [{"item_id": f"p{n}", "title": f"P{n}"} for n in range(30)]})
        shutil.copytree(live.bundle, models / "damaged")
        (models / "damaged" / "run.zip").write_bytes(b"")
        (models / "damaged" / "encoder.onnx").write_bytes(b"")
        site.server.http.put("/models/main", json={"bundle": "damaged"})
        assert f"from {live.bundle}" in site.retrain().err.replace("\n", "")
        assert site.status()["retraining"]["result"] == "live"
        assert site.status()["earlier"][0]["bundle"] == "--model"
        assert Bundle(models / site.status()["loaded"]["bundle"]).catalogue_ids is None
        assert (
            site.server.top(history=[{"item_id": "p34", "timestamp": START + 13 * DAY}], at=START + 13 * DAY + 1)[0]
            == "p35"
        )


def another_version(candidate):
    """Stand in for the training, which does not matter to what is removed."""
    folder = shutil.copytree(candidate.live_folder, candidate.scratch / "final")
    manifest = read_manifest(folder)
    (folder / "manifest.json").unlink()
    write_manifest(folder, manifest.model_copy(update={"newest_event": manifest.newest_event + len(candidate.log)}))
    return Outcome("live", "It passed.", None, folder)


def test_a_store_removes_only_its_own_bundles_and_scratch_folders(tmp_path, live):
    models = tmp_path / "models"
    with (
        service(tmp_path / "ours", live.bundle, models) as ours,
        service(tmp_path / "theirs", live.bundle, models) as theirs,
        patch.object(Candidate, "make", another_version),
    ):
        ours.load(visits([10]))
        theirs.load(visits([10, 11, 12, 13, 14, 15, 16]))
        theirs.retrain()
        # What version 0.2 left: its last bundle, one of an unknown store, and a killed run's dump.
        last, unknown = "main-20240102T000000Z-00000002", "main-20240101T000000Z-00000001"
        for name in (last, unknown, ".retrain-main"):
            (models / name).mkdir()
        result = Retraining(time="2024-01-02T00:00:00Z", result="live", reason="", bundle=last)
        ours.in_store(partial(record_retraining, model="main", retraining=result))
        written = []
        with workspace(models, "main", theirs.in_store) as (their_scratch, _):
            for _ in range(5):
                ours.retrain()
                written.append(ours.status()["loaded"]["bundle"])
                eventually(lambda: len(ours.status()["earlier"]) == min(len(written), 3))
            left = {folder.name for folder in models.iterdir() if folder.is_dir()}
        assert left == {*written[1:], unknown, theirs.status()["loaded"]["bundle"], their_scratch.name}
