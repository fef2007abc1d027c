"""Two writers of one scenario or experiment, and scenarios that an arm uses."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from nownext.client import AsyncClient, Client, ServiceError
from nownext_core.api.options import Scenario
from nownext_core.api.plans import Plan
from nownext_service import limits
from nownext_service.deployment.document import Deployment
from nownext_service.deployment.scenarios import change_scenarios
from nownext_service.experiments.report import make_report
from nownext_service.store import open_store
from support.processes import Server, eventually


def plan(name, scenario=None, a=1, b=1):
    arms = {"a": {"weight": a, "model": "m"}, "b": {"weight": b, "model": "m", "scenario": scenario}}
    return {"name": name, "control": "a", "arms": arms}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("writers")
    flags = "--model", f"m={shop.bundle}", "--store", f"sqlite:///{folder}/store.db"
    with Server(folder, *flags) as first, Server(folder, *flags) as second:
        yield first, second


def at_once(replicas, path, bodies, headers):
    """The one body that was stored."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        sent = [
            pool.submit(replicas[n % 2].http.put, path, json=body, headers=headers) for n, body in enumerate(bodies)
        ]
    statuses = [reply.result().status_code for reply in sent]
    assert sorted(statuses) == [200] + [412] * (len(bodies) - 1)
    return bodies[statuses.index(200)]


def test_of_several_writers_of_a_scenario_one_wins(replicas):
    first, second = replicas
    assert first.http.put("/scenarios/home", json={}, headers={"If-Match": "*"}).status_code == 412
    made = at_once(replicas, "/scenarios/home", [{"k": k} for k in range(1, 7)], {"If-None-Match": "*"})
    read = second.http.get("/scenarios/home")
    assert read.json() == made
    first.ask("PUT", "/scenarios/other", {"k": 1})
    condition = {"If-Match": f'"other", W/{read.headers["etag"]}'}
    changed = at_once(replicas, "/scenarios/home", [{"k": k} for k in range(11, 17)], condition)
    assert second.http.delete("/scenarios/home", headers=condition).status_code == 412
    assert first.ask("GET", "/scenarios/home") == changed


def test_of_several_writers_of_the_experiment_one_wins(tmp_path, shop, empty_redis):
    flags = "--model", f"m={shop.bundle}", "--store", empty_redis.url
    with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
        made = at_once((first, second), "/experiment", [plan(f"e{n}") for n in range(6)], {"If-None-Match": "*"})
        condition = {"If-Match": second.http.get("/experiment").headers["etag"]}
        changed = at_once((first, second), "/experiment", [plan(made["name"], b=b) for b in range(2, 8)], condition)
        assert [one["name"] for one in first.ask("GET", "/experiments")["experiments"]] == [made["name"], "default"]
        weights = [phase["arms"]["b"]["weight"] for phase in first.report(made["name"])["phases"]]
        assert weights == [1, changed["arms"]["b"]["weight"]]


def test_the_client_writes_on_conditions(replicas):
    with Client(replicas[0].url, timeout=30) as client:
        client.put_scenario("client", if_absent=True, k=3)
        fields, tag = client.scenario("client")
        client.put_scenario("client", if_match=tag, k=fields["k"] + 1)
        running = client.experiment()
        client.put_experiment(plan("client"), if_match=running.etag)
        for stale in (
            lambda: client.put_scenario("client", if_absent=True, k=9),
            lambda: client.put_scenario("client", if_match=tag, k=9),
            lambda: client.delete_scenario("client", if_match=tag),
            lambda: client.put_experiment(plan("late"), if_match=running.etag),
            lambda: client.put_experiment(plan("late"), if_absent=True),
        ):
            with pytest.raises(ServiceError) as refused:
                stale()
            assert refused.value.status == 412
        assert (client.scenario("client").fields, client.experiment().fields["name"]) == ({"k": 4}, "client")


@pytest.mark.anyio
async def test_the_async_client_does_too(replicas):
    async with AsyncClient(replicas[0].url, timeout=30) as client:
        await client.put_scenario("async", if_absent=True, k=3)
        await client.delete_scenario("async", if_match=(await client.scenario("async")).etag)
        for name in ("ended", "async"):
            await client.put_experiment(plan(name), if_match=(await client.experiment()).etag)
        await client.delete_experiment("ended")
        assert "async" not in await client.scenarios()
    assert replicas[0].http.get("/experiments/ended/report").status_code == 404


def test_an_edit_of_an_arms_scenario_starts_a_phase_and_is_reported(replicas):
    first, second = replicas
    first.ask("PUT", "/scenarios/tested", {"k": 3, "exclude": ["i1"]})
    first.ask("PUT", "/experiment", plan("edited", "tested"))
    arms = [first.recommend(user_id=user)["arm"] for user in range(20)]
    second.ask("PUT", "/scenarios/tested", {"exclude": ["i1"], "k": 3})
    second.ask("PUT", "/scenarios/unused", {"k": 4})
    assert (len(first.report("edited")["phases"]), first.report("edited")["warnings"]) == (1, [])

    second.ask("PUT", "/scenarios/tested", {"k": 4})
    assert [second.recommend(user_id=user, track=False)["arm"] for user in range(20)] == arms
    report = second.report("edited")
    assert [phase["arms"]["b"]["users"] for phase in report["phases"]] == [arms.count("b"), 0]
    assert "scenario tested was edited" in report["verdict"]
    assert second.http.delete("/scenarios/tested").json()["code"] == "scenario_in_use"

    async def edit_and_die():
        async with open_store(f"sqlite:///{first.folder}/store.db") as store:
            await change_scenarios(store, lambda scenarios: {**scenarios, "tested": Scenario(k=5)})

    asyncio.run(edit_and_die())
    eventually(lambda: len(first.report("edited")["phases"]) == 3)


def test_a_scenario_is_not_deleted_while_an_experiment_takes_it_up(replicas):
    first, second = replicas
    with ThreadPoolExecutor(2) as pool:
        for number in range(20):
            first.ask("PUT", f"/scenarios/s{number}", {"k": 2})
            deleting = pool.submit(second.http.delete, f"/scenarios/s{number}")
            taking = pool.submit(first.http.put, "/experiment", json=plan("raced", f"s{number}"))
            assert (deleting.result().status_code, taking.result().status_code) != (200, 200)
            assert first.http.get(f"/scenarios/s{number}").is_success or not taking.result().is_success


def test_the_lift_leaves_out_the_phases_before_an_edit():
    deployment = Deployment(from_flags=False)
    deployment.follow(Plan(**plan("e", "s")))
    totals = Counter()
    for phase, (tag, conversions) in enumerate([("old", 900), ("new", 100)]):
        deployment.running.note_scenarios({"s": tag})
        for arm, converted in (("a", 100), ("b", conversions)):
            cell = f"{phase}:{arm}"
            totals.update({f"{cell}:users": 1000, f"{cell}:closed": 1000, f"{cell}:conversions": converted})
    report = make_report(deployment.running, totals)
    assert (report.arms["b"].lift.estimate, report.arms["b"].closed) == (0, 1000)


def test_edits_after_the_test_use_up_no_phases():
    deployment = Deployment(from_flags=False)
    for weight in (1, 0):
        deployment.follow(Plan(**plan("e", "s", a=weight)))
        deployment.running.note_scenarios({"s": "tested"})
    for edit in range(limits.PHASES):
        deployment.running.note_scenarios({"s": str(edit)})
    report = make_report(deployment.running, Counter({"0:a:users": 5, "0:b:users": 5}))
    assert (len(report.phases), report.warnings, report.arms["b"].users) == (2, [], 5)
