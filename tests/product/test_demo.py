import json
import shlex
import shutil
from itertools import pairwise
from statistics import mean

import pytest

from nownext.demo.shop import ITEM_IDS, TITLES, write_shop
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.data.log_records import PackedLog
from nownext_core.data.times import DAY, HOUR, MINUTE
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_training.setup.planning import PRESETS
from support.cli import nownext
from support.processes import NOWNEXT, Server, eventually

pytestmark = pytest.mark.slow
MONDAY = 20_815  # 28 December 2026, in days since 1970.


def test_the_shop_is_the_same_on_every_day_of_the_week(tmp_path):
    logs = set()
    for today in range(MONDAY, MONDAY + 7):
        write_shop(tmp_path / "events.csv", tmp_path / "items.csv", today)
        logs.add((tmp_path / "events.csv").read_text())
    assert len(logs) == 1
    assert read_log(tmp_path / "events.csv", LogOptions()).times.max() // DAY == MONDAY - 1


@pytest.mark.parametrize("weekday", range(7))
def test_the_time_model_knows_the_shelf_of_each_day_and_hour(demo_folder, weekday):
    log = read_log(demo_folder[0] / "shop" / "events.csv", LogOptions())
    recommender = Recommender(Bundle(demo_folder[0] / "bundles" / "time"))
    packed = PackedLog(log)
    histories = [packed.history(user, first, end) for user, (first, end) in enumerate(pairwise(log.offsets))]
    day = (int(log.times.max()) // DAY + 1 + weekday) * DAY
    # Between the hours of breakfast and brunch, so that only the day tells them apart.
    morning = ("breakfast" if weekday < 5 else "brunch", 8 * HOUR + 45 * MINUTE)
    for shelf, time in (morning, ("evening", 20 * HOUR)):
        lists = recommender.recommend([Request(RecommendOptions(k=1), history, day + time) for history in histories])
        wanted = {ITEM_IDS[title] for title in TITLES[shelf]}
        assert mean(result["items"][0]["item_id"] in wanted for result in lists) > 0.85, shelf


def test_the_demo_shows_the_time_of_day_and_a_second_start_reuses_its_models(tmp_path, demo_folder):
    folder, first_run = demo_folder
    assert ("Reusing" in first_run, first_run.count("Epoch 1: loss")) == (False, 2)
    shutil.copytree(folder, tmp_path / "nownext-demo")
    with Server(tmp_path, command=(*NOWNEXT, "demo")) as first:
        printed = first.log()
        curl, with_rules = (shlex.split(line) for line in printed.splitlines() if line.startswith("curl "))
        assert curl[1] == f"{first.url}/recommend"
        request = json.loads(curl[-1])
        morning = first.recommend(**request)["items"]
        evening = first.recommend(**{**request, "at": request["at"].replace("T08", "T20")})["items"]
        deals = first.recommend(**json.loads(with_rules[-1]))["items"]
        arms = {first.recommend(user_id=user)["arm"] for user in range(1, 30)}
    assert "made up" in printed
    assert morning[0]["title"] in TITLES["breakfast"]
    assert evening[0]["title"] in TITLES["evening"]
    assert morning[0]["title"].split()[0] in printed
    assert arms == {"order", "time"}
    assert [item["attributes"]["price"] < 6 for item in deals] == [True] * 5

    with Server(tmp_path, command=(*NOWNEXT, "demo", "--visitors")) as second:
        eventually(lambda: second.ask("GET", "/experiment")["name"] == "simulated-visitors")
        eventually(lambda: second.report("simulated-visitors")["arms"]["time"]["conversions"])
        assert f"{second.url}/#playground?user={request['user_id']}" in second.log()
        assert second.log().count("Reusing") == 2
        assert "Epoch" not in second.log()
        # The visitors' requests share a model run with this one, which can change the last digit of a score.
        assert second.recommend(**request)["items"] == [
            {**item, "score": pytest.approx(item["score"], abs=1e-4)} for item in morning
        ]


@pytest.mark.thorough
def test_the_demo_takes_the_users_own_log(tmp_path, shop_log, monkeypatch):
    monkeypatch.setitem(PRESETS, "small", PRESETS["tiny"])
    result = nownext("demo", "--data", shop_log, "--dir", tmp_path, "--no-serve")
    assert "made up" not in result.err
    assert "no times of day" in result.out
    assert nownext("evaluate", tmp_path / "bundles" / "time", shop_log, "--json").json()["hr@5"] > 0.9
