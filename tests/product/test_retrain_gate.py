"""Which events judge a new model, and how often it passes. No model is trained."""

from types import SimpleNamespace

import numpy as np
import pytest

from nownext.retraining.gate import decide, held_out_cases, rules_out_a_loss, user_weeks
from nownext_core.data.times import WEEK
from nownext_core.evaluation.metrics import MISS
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.model.event_types import EventTypes
from support.logs import DAY, START, visits, write_csv

TRIES = 400


def hits(random, users, loss):
    """Return two models' hits for each user. A few users have most cases, and a user's cases are alike."""
    cases = np.ceil(random.pareto(1.2, users) * 3).astype(int)
    both = random.binomial(cases, random.beta(1, 3, users))
    new, live = (both + random.binomial(cases - both, 0.05) for _ in range(2))
    if loss == "hits":
        new = random.binomial(new, 0.9)
    if loss == "users":
        new = new * (random.random(users) > 0.1)
    return new.astype(float), live.astype(float)


def night_of_passing(random, users_a_night, loss):
    """Each night looks at the newer half of all users so far. After thirty nights it gives up."""
    new, live = hits(random, 30 * users_a_night, loss)
    windows = [slice(users_a_night * night // 2, users_a_night * night) for night in range(1, 31)]
    return next((night for night, half in enumerate(windows, 1) if rules_out_a_loss(new[half], live[half])), np.inf)


@pytest.mark.parametrize("loss", ["hits", "users"])
@pytest.mark.parametrize("users", [20, 30, 100, 300, 3000])
def test_a_model_that_is_a_tenth_worse_passes_under_one_try_in_twenty(users, loss):
    random = np.random.default_rng(users)
    assert np.mean([rules_out_a_loss(*hits(random, users, loss)) for _ in range(TRIES)]) < 0.05


@pytest.mark.parametrize("loss", ["hits", "users"])
def test_thirty_looks_do_not_let_it_through(loss):
    random = np.random.default_rng(0)
    assert np.isfinite([night_of_passing(random, 40, loss) for _ in range(TRIES // 2)]).mean() < 0.05


def test_an_equal_model_passes_within_a_week_of_a_hundred_and_fifty_users_a_night():
    random = np.random.default_rng(0)
    nights = [night_of_passing(random, 150, None) for _ in range(50)]
    assert np.median(nights) <= 7
    assert np.isfinite(nights).all()


def test_one_robot_decides_nothing():
    new, live = hits(np.random.default_rng(0), 2000, None)
    assert rules_out_a_loss(np.append(new, 0), np.append(live, 1e6))
    assert not rules_out_a_loss(np.append(new * 0.8, 1e6), np.append(live, 0))


def decision(users, new_misses, live_misses=0):
    """Each user has one case, which is a hit at rank 1 unless it is among the first misses."""
    numbers = np.arange(users)
    return decide(numbers, *(np.where(numbers < misses, MISS, 1) for misses in (new_misses, live_misses))).result


def test_the_three_results():
    assert decision(19, 0, live_misses=19) == "waiting"
    assert decision(20, 0, live_misses=20) == "live"
    assert decision(25, 0) == "waiting"  # One user in ten could still lose every hit.
    assert decision(60, 0) == "live"
    assert decision(60, 30) == "worse"
    assert decision(500, 500, live_misses=500) == "waiting"
    assert decision(5000, 50) == "live"  # Clearly worse, but by no more than another seed is.
    assert decision(5000, 250) == "worse"


def test_ten_customers_count_again_each_week():
    users = np.tile(np.arange(10), 6)
    times = np.repeat(np.arange(6), 10) * WEEK // 2
    assert user_weeks(users, times).max() + 1 == 30


def held_out_users(tmp_path, rows, newest_event=1000 * (START + DAY)):
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    card = SimpleNamespace(
        newest_event=newest_event, event_types=EventTypes(), ties="ordered", types=None, is_read=lambda log: True
    )
    cases = held_out_cases(log, card)
    assert (log.times[cases.targets] > min(newest_event, 1000 * (START + DAY))).all()
    return {log.user_ids[user] for user in log.users[cases.targets]}


def test_evidence_grows_from_night_to_night(tmp_path):
    assert [len(held_out_users(tmp_path, visits(range(days)))) for days in (1, 2, 3, 4)] == [0, 20, 40, 60]


def test_a_burst_of_visitors_or_of_one_robot_does_not_push_the_regular_users_out(tmp_path):
    rows = list(visits(range(3)))
    regular = held_out_users(tmp_path, rows)
    visitors = [(f"visitor{number}", "p1", START + 3 * DAY + number) for number in range(700)]
    assert held_out_users(tmp_path, rows + visitors) == regular
    robot = [("robot", item, time) for _, item, time in visitors]
    assert held_out_users(tmp_path, rows + robot) == {*regular, "robot"}


def test_a_future_date_in_the_live_models_log_does_not_stop_retraining(tmp_path):
    assert len(held_out_users(tmp_path, visits(range(10)), newest_event=2**45)) == 40
