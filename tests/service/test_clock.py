"""A server whose wall clock steps, and the work that depends on the time."""

import sys

import pytest

from nownext_core.data.times import DAY, HOUR, now, parse_time
from support.cli import nownext
from support.processes import Server, eventually

pytestmark = pytest.mark.slow

STEPPING = """
import pathlib, time
real = time.time_ns
time.time_ns = lambda: real() + int(str(pathlib.Path("step").readlink())) * 10**6
time.time = lambda: time.time_ns() / 1e9
from nownext.cli import main
main()
"""


def step(folder, milliseconds):
    (folder / "next").symlink_to(str(milliseconds))
    (folder / "next").replace(folder / "step")


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_work_goes_on_after_a_step_and_nothing_is_settled_or_expired_early(tmp_path, shop, empty_redis, kind):
    def begin(name, horizon):
        arms = {"a": {"weight": 1, "model": "a"}}
        server.ask("PUT", "/experiment", {"name": name, "arms": arms, "control": "a", "goal": {"horizon": horizon}})

    def arm(name):
        return server.report(name)["arms"]["a"]

    store = empty_redis.url if kind == "redis" else f"sqlite:///{tmp_path}/store.db"
    nownext("load", shop.log, "--store", store)
    step(tmp_path, 0)
    flags = "--model", f"a={shop.bundle}", "--store", store, "--expire-idle", "2d"
    with Server(tmp_path, *flags, command=(sys.executable, "-c", STEPPING, "serve")) as server:
        server.post("nearly idle", ("i1", now() - 2 * DAY + HOUR // 2))
        eventually(lambda: server.metric("expired_users_total") == 250)
        begin("long", "30m")
        server.recommend(user_id="waiting")
        eventually(lambda: arm("long")["users"])

        for hours in (1, -1):
            step(tmp_path, hours * HOUR)
            server.post(f"at {hours}", ("i1",))
            assert round((parse_time(server.history(f"at {hours}")[0]["timestamp"]) - now()) / HOUR) == hours
            (tmp_path / "items.csv").write_text(f"item_id,title\ni2,at {hours}\n")
            (tmp_path / "log.csv").write_text(f"user_id,item_id,timestamp\nother,i1,{now()}\n")
            nownext("load", tmp_path / "log.csv", "--items", tmp_path / "items.csv", "--store", store)
            listed = {"history": [], "candidates": ["i2"]}
            eventually(lambda hours=hours: server.recommend(**listed)["items"][0]["title"] == f"at {hours}")  # noqa: B023
            assert (arm("long")["closed"], len(server.history("nearly idle"))) == (0, 1)

        begin("short", "1s")
        server.recommend(user_id="late")
        eventually(lambda: arm("short")["closed"])
        assert server.ask("GET", "/readyz")["store"] == "ok"
