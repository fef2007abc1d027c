"""`evaluate` reads a log as `train` did, also the column of time zones."""

import random

import pytest

from support.cli import NETWORK_ALONE, nownext, refusal
from support.logs import DAY, HOUR, MEALS, START, write_csv
from support.releases import SECOND, Release

pytestmark = pytest.mark.slow
FLAGS = "--timezone-col", "where_from", "--split", "time", "--preset", "tiny", "--epochs", 6, *NETWORK_ALONE


@pytest.fixture
def log(tmp_path):
    """The item is the meal of the user's own clock."""
    chance = random.Random(1)
    rows = []
    for user in range(150):
        for day in sorted(chance.sample(range(1, 60), 12)):
            meal = chance.choice(list(MEALS))
            hours_east = chance.choice([-6, 0, 6, 12])
            time = START + day * DAY + (MEALS[meal] - hours_east) * HOUR + chance.randrange(1800)
            rows.append((user, meal, time, f"{hours_east:+03}:00"))
    return write_csv(tmp_path / "log.csv", rows, ("user", "item", "time", "where_from"))


def ndcg(*arguments):
    return nownext("evaluate", *arguments, "--json").json()["ndcg@10"]


def test_a_run_and_its_bundle_read_the_zones_of_their_training(tmp_path, log):
    run = tmp_path / "run"
    nownext("train", log, "--out", run, "--no-refit", *FLAGS)
    nownext("export", run, "--out", tmp_path / "bundle")
    with_zones = ndcg(run, log, "--timezone-col", "where_from")
    assert ndcg(run, log) == with_zones > ndcg(run, log, "--timezone-col", "")
    assert ndcg(tmp_path / "bundle", log) == pytest.approx(with_zones, abs=0.01)
    other = write_csv(
        tmp_path / "other.csv", [("u", meal, START + (70 + n) * DAY) for n, meal in enumerate([*MEALS] * 3)]
    )
    assert "no column of the log gives time zones" in nownext("evaluate", run, other).err


def test_a_run_of_the_second_release_is_not_judged_without_its_zones(tmp_path, tmp_path_factory, log):
    run = tmp_path / "run"
    Release(SECOND, tmp_path_factory.mktemp("release")).run(["train", log, "--out", run, *FLAGS])
    nownext("export", run, "--out", tmp_path / "bundle")
    for model in (run, tmp_path / "bundle"):
        assert "Name one with --timezone-col, as in training" in refusal("evaluate", model, log)
    assert ndcg(run, log, "--timezone-col", "where_from") > ndcg(run, log, "--timezone-col", "")
