import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # Tests share the machine with the servers that they start.

from support import groups
from support.cli import nownext
from support.logs import meal_rows, shop_item_rows, shop_rows, write_csv
from support.processes import Redis

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Trained:
    log: Path
    run: Path
    bundle: Path


def trained(folder, log, name, *flags):
    run, bundle = folder / f"{name}-run", folder / name
    nownext("train", log, "--out", run, "--preset", "tiny", *flags)
    nownext("export", run, "--out", bundle)
    return Trained(log, run, bundle)


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def meal_log(models_folder):
    return write_csv(models_folder / "meals.csv", meal_rows())


@pytest.fixture(scope="session")
def shop_log(models_folder):
    return write_csv(models_folder / "shop.csv", shop_rows())


@pytest.fixture(scope="session")
def meals(models_folder, meal_log):
    """The default encoding, on a habit that only the time reveals."""
    return trained(models_folder, meal_log, "meals", "--epochs", 30)


@pytest.fixture(scope="session")
def meals_by_order(models_folder, meal_log):
    return trained(models_folder, meal_log, "meals-by-order", "--encoding", "index-rope", "--epochs", 30)


@pytest.fixture(scope="session")
def shop(models_folder, shop_log):
    """RoTE on whole days, with seen items left out, odd ids, titles and categories."""
    items = write_csv(models_folder / "items.csv", shop_item_rows(), ("item_id", "title", "categories"))
    return trained(models_folder, shop_log, "shop", "--encoding", "rote", "--items", items)


@pytest.fixture(scope="session")
def semantic(models_folder):
    """The rpg preset, shrunk, on given vectors."""
    log, run, bundle = (models_folder / name for name in ("groups.csv", "semantic-run", "semantic"))
    write_csv(log, groups.group_rows())
    (models_folder / "groups.toml").write_text(groups.CONFIG)
    items = groups.write_items(models_folder / "groups.jsonl", groups.TRAINED)
    nownext("train", log, "--out", run, "--preset", "rpg", "--items", items, "--config", models_folder / "groups.toml")
    nownext("export", run, "--out", bundle)
    return Trained(log, run, bundle)


@pytest.fixture(scope="session")
def grown(models_folder, semantic):
    """That bundle, with two new items in each group."""
    items = groups.write_items(models_folder / "new.jsonl", groups.NEW)
    nownext("add-items", semantic.bundle, "--items", items, "--out", models_folder / "grown")
    return models_folder / "grown"


@pytest.fixture(scope="session")
def bundles(models_folder, shop, meals, meals_by_order):
    """A models folder, with `shop`, `meals`, `meals-by-order`, and `cut`, which is broken."""
    cut = shutil.copytree(meals.bundle, models_folder / "cut") / "encoder.onnx"
    cut.write_bytes(cut.read_bytes()[:1000])
    return models_folder


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def empty_redis(shared_redis):
    shared_redis.call("FLUSHALL")
    return shared_redis


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
