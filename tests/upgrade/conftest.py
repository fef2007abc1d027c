import pytest

from support import groups
from support.logs import shop_rows, write_csv
from support.releases import FIRST, SECOND, Release
from support.shared import once

# The last command stops with a checkpoint of two epochs, as a killed training would.
STOP_THE_LAST_TRAINING = """
import sys
from {module} import _Trainer
save = _Trainer._save
def save_and_stop(trainer, learner):
    save(trainer, learner)
    if trainer.run.folder.name == "unfinished" and len(trainer.record.epochs) == 2:
        sys.exit(0)
_Trainer._save = save_and_stop
"""
TRAINERS = {FIRST: "nownext_training.trainer", SECOND: "nownext_training.fit.trainer"}


@pytest.fixture(scope="session", params=[FIRST, SECOND])
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def plain_training(shop_log):
    """A command with the default signals, where the release has them."""
    return "train", shop_log, "--preset", "tiny", "--epochs", 4, "--items", shop_log.with_name("items.csv")


@pytest.fixture(scope="session")
def old(release, models_folder, shop_log, plain_training):
    """A folder with the release's bundle of each kind, and their runs."""
    folder = models_folder / release.commit

    def config(name, text):
        (folder / f"{name}.toml").write_text(f"layers = 1\n{text}")  # One layer is quicker to export.
        return "--config", folder / f"{name}.toml"

    def make():
        folder.mkdir()
        wide_log = write_csv(folder / "wide.csv", shop_rows(600, [f"i{number}" for number in range(3000)]))
        quick = "--preset", "tiny", "--epochs", 2
        alone = (*quick, *(() if release.commit == FIRST else ("--no-trends", "--no-habits")))
        by_codes = "--preset", "rpg", "--items", models_folder / "groups.jsonl"
        trainings = {
            "plain": plain_training,
            "repeats": ("train", shop_log, *quick, "--keep-seen", *config("repeats", "repeats = true\ncache = true")),
            "index": ("train", wide_log, *alone, *config("index", "")),
            "quantized": ("train", shop_log, *alone, *config("quantized", "width = 256\nlearning_rate = 0.002")),
            "semantic": ("train", models_folder / "groups.csv", *by_codes, *config("semantic", groups.CONFIG)),
        }
        export_flags = {"index": ["--index"], "quantized": ["--quantize"]}
        commands = []
        for name, training in trainings.items():
            commands.append([*training, "--out", folder / f"{name}-run"])
            commands.append(["export", folder / f"{name}-run", "--out", folder / name, *export_flags.get(name, ())])
        new_items = models_folder / "new.jsonl"
        commands.append(["add-items", folder / "semantic", "--items", new_items, "--out", folder / "grown"])
        commands.append([*plain_training, "--out", folder / "unfinished"])
        done = release.attempt(*commands, prelude=STOP_THE_LAST_TRAINING.format(module=TRAINERS[release.commit]))
        assert done.returncode == 0, done.stderr

    once(models_folder, release.commit, make)
    return folder
