"""A habit that only the user's own clock reveals."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nownext
from nownext_core.data.events import Labels
from nownext_core.data.timezones import utc_offsets
from support.cli import NETWORK_ALONE
from support.cli import nownext as command
from support.logs import MEALS, write_csv
from support.parity import compare_with_http
from support.processes import Server

ZONES = ["America/Los_Angeles", "America/New_York", "Europe/Berlin", "Asia/Kolkata", "Australia/Lord_Howe"]
HOURS = {**MEALS, "brunch": 8}  # An hour after breakfast, which is as far as daylight saving moves a clock.


def moment(zone, *clock):
    return int(datetime(2024, *clock, tzinfo=ZoneInfo(zone)).timestamp())


def rows():
    """Every event is in another place, so neither the order nor the gaps say which meal it is."""
    chance = random.Random(1)
    for user in range(300):
        for day in sorted(chance.sample(range(0, 360, 3), 16)):
            meal, zone, date = (
                chance.choice(list(HOURS)),
                chance.choice(ZONES),
                datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day),
            )
            yield user, meal, moment(zone, date.month, date.day, HOURS[meal]) + chance.randrange(3600), zone


@pytest.fixture(scope="module")
def travels(tmp_path_factory, train_once, smallest):
    log = write_csv(tmp_path_factory.mktemp("travels") / "log.csv", rows(), ("user", "item", "time", "timezone"))
    return train_once(log, "travels", *smallest, "--epochs", 30)


@given(st.lists(st.tuples(st.integers(0, 4_000_000_000_000), st.sampled_from(range(len(ZONES)))), min_size=1))
def test_offsets_are_those_of_the_standard_library(events):
    times, zones = map(np.array, zip(*events, strict=True))
    expected = [datetime.fromtimestamp(time // 1000, ZoneInfo(ZONES[zone])).utcoffset() for time, zone in events]
    assert [
        timedelta(milliseconds=offset) for offset in utc_offsets(times, Labels(ZONES, zones), "UTC").tolist()
    ] == expected


@pytest.mark.parametrize(("clock", "change"), [((3, 31, 1), (1, 2)), ((10, 27, 1), (2, 1))])
def test_the_offset_changes_at_the_very_millisecond(clock, change):
    times = moment("UTC", *clock) * 1000 + np.array([-1, 0])
    assert tuple(utc_offsets(times, Labels(["Europe/Berlin"], np.zeros(2, dtype=int)), "UTC") / 3_600_000) == change


@pytest.mark.slow
def test_only_local_time_reveals_the_habit(tmp_path, travels, smallest):
    command("train", travels.log, "--out", tmp_path / "utc", *smallest, "--no-local-time", *NETWORK_ALONE)
    local, utc = (command("evaluate", run, travels.log, "--json").json() for run in (travels.bundle, tmp_path / "utc"))
    assert local["ndcg@5"] > 0.99 > 0.95 > utc["ndcg@5"]


@pytest.mark.slow
def test_the_same_utc_hour_is_another_meal_in_summer(travels):
    recommender = nownext.Recommender(travels.bundle)
    history = [{"item_id": "lunch", "timestamp": moment("UTC", 3, 1, 12), "timezone": "Europe/Berlin"}]
    winter, summer = (recommender.recommend(history, at=moment("UTC", *day, 6, 30)) for day in ((3, 30), (4, 1)))
    assert (winter.items[0].item_id, summer.items[0].item_id) == ("breakfast", "brunch")


@pytest.mark.slow
@pytest.mark.parametrize("length", [1, 2, 3, 8])
def test_live_counts_and_habits_do_not_override_a_network_that_is_sure(travels, length):
    recommender = nownext.Recommender(travels.bundle)
    recommender.add_events(travels.log)
    history = [{"item_id": "lunch", "timestamp": moment("UTC", 12, 3 * day, 13)} for day in range(1, length + 1)]
    for meal, hour in HOURS.items():
        assert recommender.recommend(history, at=moment("UTC", 12, 30, hour, 30)).items[0].item_id == meal


@pytest.mark.slow
def test_a_request_takes_its_own_zone_or_else_that_of_the_newest_event(tmp_path, travels, empty_redis):
    home, away = "Europe/Berlin", "America/New_York"
    at = moment(home, 6, 20, 13, 30)
    with Server(tmp_path, "--model", f"a={travels.bundle}", "--store", empty_redis.url) as server:
        server.post("u", ("dinner", moment(home, 6, 1, 19), "view", None, home), ("lunch", moment(home, 6, 2, 13)))
        assert server.top(user_id="u", at=at)[0] == "lunch"
        assert server.top(user_id="u", at=at, timezone=away)[0] == "breakfast"
        server.post("u", ("dinner", moment(away, 6, 10, 19), "view", None, away))
        assert server.top(user_id="u", at=at)[0] == "breakfast"
        assert server.recommend(user_id="u", timezone="Mars/Olympus")["warnings"]


@pytest.mark.slow
def test_http_gives_the_evaluators_list_for_every_case(tmp_path, empty_redis, travels):
    compare_with_http(travels, tmp_path, empty_redis.url)
