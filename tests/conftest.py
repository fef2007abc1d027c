import gc
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["OMP_NUM_THREADS"] = "1"  # Tests share the machine with the servers that they start.
os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = os.environ["LRU_CACHE_CAPACITY"] = "4096"  # Tiny models can keep all.

from support import grocery, groups
from support.cli import LEAVE_ONE_OUT, NETWORK_ALONE, nownext
from support.graphs import tracing_once
from support.logs import meal_rows, shop_item_rows, shop_rows, write_csv
from support.processes import Redis
from support.shared import THOROUGH, once
from support.storage import Minio

gc.set_threshold(50_000)  # With PyTorch imported, a full collection takes a third of a second.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="leave out the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "meals" in item.fixturenames:  # The fast tests train and export only `shop`, `groceries` and `semantic`.
            item.add_marker("slow")
    for marker in ["slow"] * config.getoption("--fast") + ["thorough"] * (not THOROUGH):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]
    # Long files start first, so that no process is left alone with one at the end.
    items.sort(key=lambda item: not item.parent.get_closest_marker("slow"))


@dataclass
class Trained:
    log: Path
    run: Path
    bundle: Path


def trained(folder, log, name, *flags):
    run, bundle = folder / f"{name}-run", folder / name

    def make():
        nownext("train", log, "--out", run, *flags)
        nownext("export", run, "--out", bundle)

    once(folder, name, make)
    return Trained(log, run, bundle)


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory, worker_id):
    """The logs and models that all test processes share. Tests must not change them."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder if worker_id == "master" else folder.parent) / "models"
    folder = Path(os.environ.get("NOWNEXT_TEST_MODELS", folder))
    folder.mkdir(exist_ok=True)

    def write_files():
        write_csv(folder / "meals.csv", meal_rows())
        write_csv(folder / "shop.csv", shop_rows())
        write_csv(folder / "items.csv", shop_item_rows(), ("item_id", "title", "categories"))
        write_csv(folder / "grocery.csv", grocery.event_rows())
        write_csv(folder / "grocery-items.csv", grocery.item_rows(), grocery.HEADER)
        write_csv(folder / "groups.csv", groups.group_rows())
        (folder / "groups.toml").write_text(groups.CONFIG)
        (folder / "one-layer.toml").write_text("layers = 1")
        groups.write_items(folder / "groups.jsonl", groups.TRAINED)
        groups.write_items(folder / "new.jsonl", groups.NEW)

    once(folder, "files", write_files)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _quicker_models(models_folder):
    """Each architecture is traced once, and the baselines choose their settings on fewer cases."""
    (folder := models_folder / "graphs").mkdir(exist_ok=True)
    with (
        patch("torch.onnx.export", tracing_once(folder)),
        patch("nownext_core.evaluation.baselines._VALIDATION_REQUESTS", 400),
    ):
        yield


@pytest.fixture(scope="session")
def train_once(models_folder):
    """Takes a log, a name for the bundle, and the flags of `train`."""
    return partial(trained, models_folder)


@pytest.fixture(scope="session")
def smallest(models_folder):
    """The flags of a model that is quick to train and export, for tests to which its depth does not matter."""
    return "--preset", "tiny", "--config", models_folder / "one-layer.toml"


@pytest.fixture(scope="session")
def meal_log(models_folder):
    return models_folder / "meals.csv"


@pytest.fixture(scope="session")
def shop_log(models_folder):
    return models_folder / "shop.csv"


@pytest.fixture(scope="session")
def meals(train_once, meal_log):
    """The default encoding, on a habit that only the time reveals."""
    return train_once(meal_log, "meals", "--preset", "tiny", "--epochs", 30, *NETWORK_ALONE)


@pytest.fixture(scope="session")
def meals_by_order(train_once, meal_log, smallest):
    return train_once(meal_log, "meals-by-order", *smallest, "--encoding", "index-rope", "--epochs", 30, *NETWORK_ALONE)


@pytest.fixture(scope="session")
def shop(train_once, models_folder, shop_log):
    """RoTE on whole days, with seen items left out, odd ids, titles and categories."""
    flags = "--preset", "tiny", "--encoding", "rote", "--items", models_folder / "items.csv"
    return train_once(shop_log, "shop", *flags, *LEAVE_ONE_OUT)


@pytest.fixture(scope="session")
def groceries(train_once, models_folder, smallest):
    """Baskets with planted pairs, and items with attributes."""
    flags = "--items", models_folder / "grocery-items.csv", "--keep-seen", "--no-trends", "--no-refit"
    return train_once(models_folder / "grocery.csv", "groceries", *smallest, *flags)


@pytest.fixture(scope="session")
def semantic(train_once, models_folder):
    """The rpg preset, shrunk, on given vectors."""
    log, items, config = (models_folder / f"groups.{suffix}" for suffix in ("csv", "jsonl", "toml"))
    return train_once(log, "semantic", "--preset", "rpg", "--items", items, "--config", config, *LEAVE_ONE_OUT)


@pytest.fixture(scope="session")
def grown(models_folder, semantic):
    """That bundle, with two new items in each group."""
    adding = ("add-items", semantic.bundle, "--items", models_folder / "new.jsonl", "--out", models_folder / "grown")
    once(models_folder, "grown", lambda: nownext(*adding))
    return models_folder / "grown"


@pytest.fixture(scope="session")
def bundles(models_folder, shop, meals, meals_by_order):
    """A models folder, with `shop`, `meals`, `meals-by-order`, and `cut`, which is broken."""

    def cut():
        graph = shutil.copytree(meals.bundle, models_folder / "cut") / "encoder.onnx"
        graph.write_bytes(graph.read_bytes()[:1000])

    once(models_folder, "cut", cut)
    return models_folder


@pytest.fixture(scope="session")
def demo_folder(models_folder):
    """The folder of a first run of the demo, and what that run told of its progress."""
    folder, printed = models_folder / "demo", models_folder / "demo.txt"
    once(models_folder, "demo", lambda: printed.write_text(nownext("demo", "--dir", folder, "--no-serve").err))
    return folder, printed.read_text()


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def empty_redis(shared_redis):
    shared_redis.call("FLUSHALL")
    return shared_redis


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """s3:// URLs lead to it, in this process and in those that it starts."""
    with Minio(tmp_path_factory.mktemp("minio")) as server, patch.dict(os.environ, server.client_env):
        server.files.clear_instance_cache()
        yield server


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
