"""`nownext audience`."""

import csv
import json
import random

import pytest

from nownext_core.bundle.starter import write_starter
from support.cli import nownext, refusal
from support.logs import DAY, START, write_csv


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Tea and coffee drinkers, of whom some come every other day, and some have left."""
    folder = tmp_path_factory.mktemp("audience")
    chance = random.Random(0)
    rows = [
        (f"={drink}-{habit}-{user}", f"{drink}{chance.randrange(5)}", START + day * DAY + 60 * user)
        for drink in ("tea", "coffee")
        for habit, days in (("regular", range(0, 60, 2)), ("gone", range(20)))
        for user in range(15)
        for day in days
    ]
    write_csv(folder / "log.csv", rows, ("user_id", "item_id", "timestamp"))
    write_starter(folder / "starter")
    return folder


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_it_finds_those_who_like_the_item_and_still_come(folder, kind, empty_redis):
    store = empty_redis.url if kind == "redis" else f"sqlite:///{folder}/store.db"
    nownext("load", folder / "log.csv", "--store", store)
    command = "audience", folder / "starter", "tea1", "--store", store, "--out"
    assert "Wrote 20 users" in nownext(*command, folder / "users.jsonl", "--top", 20).out
    users = [json.loads(line) for line in (folder / "users.jsonl").read_text().splitlines()]
    probabilities = [user["probability"] for user in users]
    assert {user["user_id"] for user in users[:15]} == {f"=tea-regular-{n}" for n in range(15)}
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0.3 < sum(probabilities[:15]) / 15 < 0.8  # One of five teas, 3.5 times a week, makes 0.54.
    assert probabilities[15] < 0.1

    nownext(*command, folder / "users.csv", "--top", 1)
    with (folder / "users.csv").open(newline="") as file:
        assert [row["user_id"] for row in csv.DictReader(file)] == ["'" + users[0]["user_id"]]
    assert "knows the item 'tee'" in refusal(*command[:2], "tee", *command[3:], folder / "none.csv")
    assert "must end in" in refusal(*command, folder / "users.txt")
