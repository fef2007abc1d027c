import asyncio
import json
import random
from collections import Counter
from unittest.mock import AsyncMock, patch

import pytest

from nownext_core.api.plans import Plan
from nownext_core.data.times import DAY, now
from nownext_service import limits
from nownext_service.deployment.document import Deployment, read_deployment
from nownext_service.experiments import attribution
from nownext_service.experiments.attribution import advance_experiments
from nownext_service.store import open_store
from nownext_service.store.outcomes import Exposure
from support.cli import nownext, refusal
from support.logs import START
from support.processes import Redis, Server, eventually
from support.traffic import reply_on, together


def plan(name, a=1, b=1, **more):
    return {
        "name": name,
        "arms": {"a": {"weight": a, "model": "a"}, "b": {"weight": b, "model": "b"}},
        "control": "a",
        **more,
    }


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("replicas")
    with Redis(folder) as redis:
        nownext("load", shop.log, "--store", redis.url)
        flags = ("--model", f"a={shop.bundle}", "--model", f"b={shop.bundle}", "--store", redis.url)
        with Server(folder, *flags) as first, Server(folder, *flags) as second:
            yield first, second, redis.url


def begin(replicas, body):
    first, second, _ = replicas
    stored = first.ask("PUT", "/experiment", body)
    eventually(lambda: second.recommend(user_id="probe", track=False)["experiment"] == body["name"])
    return stored


def counts(report, what):
    return {name: arm[what] for name, arm in report["arms"].items() if arm[what]}


def close_horizons(store):
    """`report` closes the horizons that are due. Here it runs with every clock a day ahead."""
    with patch.object(attribution, "cautious_now", AsyncMock(return_value=now() + DAY)):
        nownext("report", "--store", store)


@pytest.mark.slow
def test_the_reports_counts_equal_the_simulators_own(replicas, tmp_path):
    *servers, store = replicas
    begin(replicas, plan("spring", goal={"types": ["click"], "horizon": "1h"}))
    chance, own, outcomes = random.Random(0), {what: Counter() for what in ("users", "requests", "conversions")}, {}
    popular = Counter()
    for number in range(150, 300):  # From u250 on, they have no history.
        user = f"u{number}"
        replies = [
            chance.choice(servers).recommend(user_id=user, k=3, exclude=["x"]) for _ in range(chance.choice([1, 2]))
        ]
        arm, shown = replies[0]["arm"], replies[0]["items"][1]["item_id"]
        for uncounted in ({"model": "a"}, {"track": False}, {"at": START}):
            servers[0].recommend(user_id=f"uncounted{number}", **uncounted)
        deed = chance.choices(["hit", "other item", "other type", "nothing"], [1 if arm == "a" else 20, 2, 2, 2])[0]
        events = {"hit": [(shown, None, "click")] * 2, "other item": [("x", None, "click")], "other type": [(shown,)]}
        for event in events.get(deed, []):
            chance.choice(servers).post(user, event)
        outcomes[user] = (arm, deed == "hit")
        own["users"][arm] += 1
        own["requests"][arm] += len(replies)
        own["conversions"][arm] += deed == "hit"
        popular[arm] += len(replies) * (number >= 250)
    servers[0].recommend(history=[])

    eventually(lambda: counts(servers[0].report("spring"), "requests") == own["requests"])
    assert counts(servers[0].report("spring"), "closed") == {}
    close_horizons(store)
    report = servers[1].report("spring")
    assert counts(report, "closed") == own["users"]
    assert {what: counts(report, what) for what in own} == own
    assert counts(report, "popular_share") == {arm: popular[arm] / own["requests"][arm] for arm in "ab"}
    assert (report["winner"], report["sample_ratio"]["ok"]) == ("b", True)
    assert report["verdict"] in nownext("report", "spring", "--store", store, "--outcomes", tmp_path / "o.jsonl").out
    exported = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert {row["user_id"]: (row["arm"], row["converted"]) for row in exported} == outcomes
    assert "spring" in refusal("report", "sprnig", "--store", store)

    erased = next(user for user, outcome in outcomes.items() if outcome == ("b", True))
    begin(replicas, plan("summer"))
    servers[0].ask("DELETE", "/history", params={"user_id": erased})
    after = servers[0].report("spring")
    assert [report["arms"]["b"][what] - after["arms"]["b"][what] for what in ("users", "closed", "conversions")] == [
        1
    ] * 3
    assert not after["running"]


def test_new_weights_reach_every_replica_start_a_phase_and_outlast_a_restart(replicas):
    first, second, _ = replicas
    stored = begin(replicas, plan("weights"))
    assert second.ask("GET", "/experiment") == stored == first.ask("PUT", "/experiment", stored)

    def in_b(server):
        return {user for user in range(40) if server.recommend(user_id=user, track=False)["arm"] == "b"}

    before = in_b(second)
    first.ask("PUT", "/experiment", plan("weights", 50, 50))
    stale = first.http.put("/experiment", json=stored)
    assert (stale.status_code, stale.json()["code"]) == (409, "stale_revision")
    first.ask("PUT", "/experiment", plan("weights", 1, 4))
    assert before < in_b(first)
    eventually(lambda: in_b(second) == in_b(first))
    second.kill()
    assert in_b(second.start()) == in_b(first)
    assert [phase["arms"]["b"]["weight"] for phase in second.report("weights")["phases"]] == [1, 4]


def test_an_external_arm_gets_no_items_and_is_judged_on_any_event(replicas):
    server, _, store = replicas
    body = plan("external", b=0, goal={"metric": "event", "horizon": 3600})
    body["arms"]["a"]["model"] = None
    begin(replicas, body)
    server.post("idle", ("the event that led to the request",))
    for user in ("buyer", "idle"):
        reply = server.recommend(
            user_id=user, history=[{"item_id": "far ahead", "timestamp": 4 * START}] * (user == "buyer")
        )
        assert [reply[key] for key in ("source", "arm", "model", "items")] == ["external", "a", None, []]
    server.post("buyer", ("anything",))
    assert server.ask("POST", "/similar", {"item_id": "i1"})["source"] == "model"
    eventually(lambda: counts(server.report("external"), "users") == {"a": 2})
    close_horizons(store)
    assert [counts(server.report("external"), what) for what in ("closed", "conversions")] == [{"a": 2}, {"a": 1}]


def test_workers_close_horizons_without_being_asked_for_a_report(replicas):
    server, _, url = replicas
    begin(replicas, plan("unwatched", b=0, goal={"horizon": "1s"}))
    server.recommend(user_id="u1")

    async def closed():
        async with open_store(url) as store:
            _, deployment = await read_deployment(store)
            return (await store.outcomes.totals(deployment.running.id))["0:a:closed"]

    assert eventually(lambda: asyncio.run(closed())) == 1


def test_a_shadow_is_scored_and_is_dropped_under_load(replicas):
    server, *_ = replicas
    begin(replicas, {**plan("shadowed", b=0), "shadow": ["b"]})
    assert server.recommend(user_id="u1")["model"] == "a"
    eventually(
        lambda: server.metric("shadow_overlap_total") == server.metric("shadow_runs_total", outcome="scored") == 1
    )
    assert [reply_on(connection)["source"] for connection in together(server, [{"user_id": "u1"}] * 9)] == ["model"] * 9
    eventually(lambda: server.metric("shadow_runs_total") == 10)
    assert server.metric("shadow_runs_total", outcome="dropped") >= 5


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"control": "c"}, 422, "control"),
        ({"arms": {"a": {"weight": 0, "model": "a"}}}, 422, "above 0"),
        ({"arms": {"a": {"weight": 1, "model": "absent"}}}, 422, "not loaded"),
        ({"arms": {"a": {"weight": 1, "model": None}}}, 422, "goal.metric is event"),
        ({"arms": {"a": {"weight": 1}}}, 422, "model"),
        ({"goal": {"horizon": "1y"}}, 422, "duration"),
        ({"goal": {"horizon": "2d"}}, 409, "new name"),
    ],
)
def test_a_mistaken_plan_changes_nothing(replicas, change, status, cause):
    server, *_ = replicas
    stored = server.ask("PUT", "/experiment", plan("steady"))
    refused = server.http.put("/experiment", json={**plan("steady"), **change})
    assert (refused.status_code, server.ask("GET", "/experiment")) == (status, stored)
    assert cause in refused.json()["detail"]


@pytest.mark.slow
def test_an_old_experiment_stays_until_it_is_deleted(tmp_path, shop, empty_redis):
    with Server(
        tmp_path, "--model", f"a={shop.bundle}", "--model", f"b={shop.bundle}", "--store", empty_redis.url
    ) as server:
        server.recommend(user_id="u1")
        assert sum(counts(server.report("default"), "users").values()) == 1
        assert empty_redis.call("KEYS", "*:x:*:users")
        for number in range(limits.EXPERIMENTS - 1):
            server.ask("PUT", "/experiment", plan(f"e{number}"))
        assert server.http.put("/experiment", json=plan("one-more")).json()["code"] == "too_many_experiments"
        assert sum(counts(server.report("default"), "users").values()) == 1
        assert server.http.delete(f"/experiments/e{number}").json()["code"] == "experiment_running"
        assert [server.ask("DELETE", "/experiments/default")["deleted"] for _ in range(2)] == [True, False]
        server.ask("PUT", "/experiment", plan("one-more"))
        assert server.http.get("/experiments/default/report").status_code == 404
        eventually(lambda: not empty_redis.call("KEYS", "*:x:*[^0-9a-f]s"))


@pytest.mark.anyio
async def test_horizons_close_in_a_full_redis(tmp_path):
    deployment = Deployment()
    deployment.follow(Plan(**plan("full")))
    with Redis(tmp_path) as redis:
        async with open_store(redis.url) as store:
            await store.outcomes.expose(deployment.running.id, [Exposure("u", "0:a", 5, 5, b"\xffx")])
            redis.call("CONFIG SET", "maxmemory", 1)
            await advance_experiments(store, deployment)
            assert (await store.outcomes.totals(deployment.running.id))["0:a:closed"] == 1


def test_the_goal_value_goes_by_money_less_refunds(replicas, tmp_path):
    server, _, store = replicas
    begin(replicas, plan("money", goal={"metric": "value", "horizon": "1h"}))
    earned = {"a": [], "b": []}
    for number in range(160):
        arm = server.recommend(user_id=f"m{number}")["arm"]
        refund = number % 3 + (0 if arm == "a" else 12)
        server.post(f"m{number}", ("i1", None, "buy", 20), ("i1", None, "refund", -refund))
        earned[arm].append(20 - refund)
    eventually(lambda: sum(counts(server.report("money"), "users").values()) == 160)
    close_horizons(store)
    report = server.report("money")
    assert counts(report, "mean_value") == pytest.approx({arm: sum(v) / len(v) for arm, v in earned.items()})
    assert (report["winner"], "There is no cap." in report["measures"]) == ("a", True)
    printed = nownext("report", "--store", store, "--outcomes", tmp_path / "o.jsonl").out
    assert f"{report['arms']['b']['mean_value']:.2f}" in printed
    exported = [json.loads(line)["value"] for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert sorted(exported) == sorted(earned["a"] + earned["b"])
    begin(replicas, plan("after-money"))
    listed = server.ask("GET", "/experiments")["experiments"]
    assert [(one["name"], one["running"]) for one in listed[:2]] == [("after-money", True), ("money", False)]
