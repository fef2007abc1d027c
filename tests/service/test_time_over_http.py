import random

import pytest

from nownext_core.data.times import now, parse_time
from support.cli import nownext
from support.logs import MEALS, START, meal_time
from support.processes import Server


@pytest.fixture(scope="module")
def diner(tmp_path_factory, meals, meals_by_order):
    folder = tmp_path_factory.mktemp("diner")
    store = f"sqlite:///{folder}/store.db"
    nownext("load", meals.log, "--store", store)
    models = ("--model", f"order={meals_by_order.bundle}", "--model", f"time={meals.bundle}")
    with Server(folder, *models, "--weight", "time=3", "--store", store) as running:
        yield running


def test_a_habit_that_only_the_request_time_reveals(diner):
    chance, right = random.Random(9), {"time": 0, "order": 0}
    for user in range(300):
        meal = chance.choice(list(MEALS))
        at = meal_time(60 + chance.randrange(3), meal, chance)
        for model in right:
            right[model] += diner.top(user_id=f"u{user}", k=1, at=at, model=model) == [meal]
    assert right["time"] / 300 > 0.9
    assert right["order"] / 300 == pytest.approx(0.25, abs=0.08)


def test_users_split_by_weight_and_stay_in_their_arm(diner):
    first, second = ([diner.recommend(user_id=f"u{user}") for user in range(300)] for _ in range(2))
    assert [reply["arm"] for reply in first] == [reply["model"] for reply in second]
    assert sum(reply["arm"] == "time" for reply in first) / 300 == pytest.approx(0.75, abs=0.07)


def test_the_control_answers_anonymous_requests_and_a_forced_model_has_no_arm(diner):
    history = [{"item_id": "lunch", "timestamp": START}]
    assert diner.recommend(history=history)["arm"] == "order"
    forced = diner.recommend(user_id="u1", model="time")
    assert (forced["model"], forced["arm"], forced["experiment"]) == ("time", None, None)


def test_without_at_the_request_time_is_the_clock_or_a_newer_event(diner):
    before = now()
    assert before <= parse_time(diner.recommend(user_id="u1")["at"]) <= now()
    ahead = now() + 240_000
    diner.post("fast clock", ("lunch", ahead))
    reply = diner.recommend(user_id="fast clock")
    assert (parse_time(reply["at"]), reply["source"]) == (ahead, "model")
