"""Faults on real processes. benchmarks/faults.py times them, and NOWNEXT_SOAK=1 runs these at full length."""

import asyncio
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from nownext_core.api.options import RecommendOptions
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.recommend.request import Request
from nownext_service.metrics import Metrics
from nownext_service.models.runner import Runner
from nownext_service.server import listen
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from support.chaos import FAULTS, run_chaos
from support.cli import nownext
from support.logs import START, write_csv
from support.processes import NOWNEXT, Process, Redis, Server, Unready, eventually
from support.shared import SOAK
from support.stores import redis_sentinel
from support.traffic import finished, half_sent, reply_on, succeeded, together, traffic

pytestmark = pytest.mark.slow

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
WRITE = {"events": [{"user_id": "writer", "item_id": "i1"}]}


def serving(folder, shop, store, *flags):
    return Server(folder, "--model", f"a={shop.bundle}", "--store", store, *flags)


def test_redis_down_at_the_start_then_frozen_then_killed(tmp_path, shop):
    with Redis(tmp_path, *DURABLE) as redis:
        nownext("load", shop.log, "--store", redis.url)
        redis.kill()
        with Unready(tmp_path, "--model", f"a={shop.bundle}", "--store", redis.url) as server:
            assert server.http.get("/readyz").json()["code"] == "not_ready"
            frozen, thawed = (lambda number=number: redis.signal(number) for number in (signal.SIGSTOP, signal.SIGCONT))

            def not_started():
                pass

            for fail, mend in ((not_started, redis.start), (frozen, thawed), (redis.kill, redis.start)):
                fail()
                reply = server.recommend(user_id="u1")
                assert (reply["source"], len(reply["items"])) == ("degraded", 10)
                inline = {"history": [{"item_id": "i5", "timestamp": START}], "at": START}
                assert server.top(user_id="u1", **inline) == server.top(**inline) != server.top(user_id="u1")
                refused = server.http.post("/events", json=WRITE)
                assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")
                if fail != not_started:
                    assert server.ask("GET", "/readyz")["store"] == "unavailable"
                mend()
                eventually(lambda: server.recommend(user_id="u1")["source"] == "model")
                assert server.ask("POST", "/events", WRITE)["accepted"] == 1
                eventually(lambda: server.http.get("/experiments/default/report").is_success)
                eventually(lambda: server.http.get("/readyz").is_success)
            # Exposures waited out the outages.
            assert server.report("default")["arms"]["a"]["degraded_share"] > 0


def test_a_full_redis_refuses_writes_by_name_and_reads_go_on(tmp_path, shop):
    with Redis(tmp_path) as redis:
        nownext("load", shop.log, "--store", redis.url)
        redis.call("CONFIG SET", "maxmemory", 1)
        with serving(tmp_path, shop, redis.url) as server:
            for method, path, body in (("POST", "/events", WRITE), ("PUT", "/items", {"items": [{"item_id": 1}]})):
                refused = server.http.request(method, path, json=body)
                assert (refused.status_code, refused.json()["code"]) == (503, "store_full")
                assert "maxmemory" in refused.json()["detail"]
            assert server.recommend(user_id="u1")["source"] == "model"
            server.ask("DELETE", "/history?user_id=u1")
            assert server.history("u1") == []


@pytest.mark.parametrize("victim", ["service", "redis", "sqlite writer"])
def test_every_acknowledged_event_survives_kill_9_once(tmp_path, shop, victim):
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(tmp_path, *DURABLE)) if victim != "sqlite writer" else None
        server = stack.enter_context(serving(tmp_path, shop, redis.url if redis else "sqlite:///store.db"))
        process = redis if victim == "redis" else server

        def write(number):  # Each event is sent twice.
            return "/events", {"events": [{"user_id": number // 2 % 5, "item_id": number // 2, "timestamp": START}]}

        with traffic(server.url, write) as results:
            for _ in range(20 if SOAK else 2):
                wanted = len(succeeded(results)) + 30
                eventually(lambda wanted=wanted: len(succeeded(results)) >= wanted)
                process.kill()
                killed_at = len(results)
                # Redis can be back so soon that no write would meet the outage.
                eventually(lambda at=killed_at: len(succeeded(later := results[at:])) < len(later))
                process.start()
        eventually(lambda: server.http.get("/history?user_id=0").is_success)
        stored = Counter(int(event["item_id"]) for user in range(5) for event in server.history(user))
    assert {number // 2 for number in succeeded(results)} <= set(stored)
    assert set(stored.values()) == {1}
    assert len(succeeded(results)) < len(results)


def test_one_fault_of_each_kind_on_two_replicas_and_a_cluster(tmp_path, bundles):
    findings = run_chaos(tmp_path, bundles, ("shop", "meals"), len(FAULTS), seed=0)
    assert findings.problems == []
    assert findings.recoveries.keys() == set(FAULTS)
    assert findings.acknowledged > 100


def test_serving_goes_on_through_a_sentinel_failover(tmp_path, shop):
    with redis_sentinel(tmp_path) as (url, (master, _)):
        nownext("load", shop.log, "--store", url)
        with serving(tmp_path, shop, url) as server:
            users = [f"u{number}" for number in range(30)]
            before = [server.history(user) for user in users]

            def exposed_users():
                return server.report("default")["arms"]["a"]["users"]

            for user in users:
                server.recommend(user_id=user)
            assert exposed_users() == 30
            written = master.call("INFO")["master_repl_offset"]  # A failover loses what the replica does not have.
            eventually(lambda: master.call("INFO")["slave0"]["offset"] >= written)
            with traffic(server.url, lambda number: ("/recommend", {"user_id": users[number % 30]}), 1) as results:
                eventually(lambda: len(results) > 10)
                master.kill()
                eventually(lambda: any(reply.json()["source"] == "degraded" for _, reply in list(results)))
                eventually(lambda: all(reply.json()["source"] == "model" for _, reply in results[-60:]))
            assert len(succeeded(results)) == len(results)
            assert [server.history(user) for user in users] == before
            assert all(server.post(user, ("i1",))["accepted"] for user in users)
            assert exposed_users() == 30
            server.recommend(user_id="new since the failover")
            assert exposed_users() == 31


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_a_load_that_is_killed_and_run_again_equals_a_clean_one(tmp_path, empty_redis, kind):
    log = write_csv(tmp_path / "log.csv", ((n % 2_000, n % 977, START + n // 40_000) for n in range(110_000)))
    killed = empty_redis.url if kind == "redis" else f"sqlite:///{tmp_path / 'killed.db'}"

    async def contents(url, pages=None):
        found = {}
        async with open_store(url) as store:
            async for page in store.scan():
                found |= page
                if pages:
                    break
        return found

    asyncio.run(contents(killed))
    with Process([*NOWNEXT, "load", log, "--store", killed], tmp_path) as loading:
        eventually(lambda: asyncio.run(contents(killed, pages=1)))
    assert loading.process.returncode == -signal.SIGKILL
    for url in (killed, clean := f"sqlite:///{tmp_path / 'clean.db'}"):
        nownext("load", log, "--store", url)
    assert asyncio.run(contents(killed)) == asyncio.run(contents(clean))


def test_overload_gets_429_while_health_answers_and_sigterm_lets_the_queue_finish(tmp_path, shop, empty_redis):
    nownext("load", shop.log, "--store", empty_redis.url)
    with serving(tmp_path, shop, empty_redis.url, "--max-queue", 5) as server:
        waiting = [half_sent(server, user_id=f"u{number}") for number in range(5)]  # These take no place.
        crowd = together(server, [{"user_id": "u1"}] * 8 + [{"user_id": "u2"}] * 4)
        outcomes = Counter(reply.get("code", "served") for reply in map(reply_on, crowd))
        assert outcomes == {"served": 5, "overloaded": 7}

        empty_redis.call("CLIENT PAUSE", 30_000, "WRITE")
        with traffic(server.url, lambda _: ("/events", WRITE), 8) as results:
            refused = eventually(lambda: [reply for _, reply in list(results) if reply.status_code == 429])[0]
            assert (refused.headers["retry-after"], server.ask("GET", "/healthz")) == ("1", {"status": "ok"})
            empty_redis.call("CLIENT UNPAUSE")
        eventually(lambda: server.recommend(user_id="u1")["source"] == "model")

        server.signal(signal.SIGTERM)

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        eventually(has_stopped_listening)
        assert [finished(connection)["source"] for connection in waiting] == ["model"] * 5
        server.process.wait(60)
    assert nownext("report", "--store", empty_redis.url, "--json").json()["arms"]["a"]["users"] == 5


def test_after_clients_hang_up_the_next_gets_its_own_history(server, loaded_redis):
    def list_from_the_store():
        reply = server.recommend(user_id="u2", at=2 * START)
        return reply["source"] == "model" and [item["item_id"] for item in reply["items"]]

    expected = eventually(list_from_the_store)
    assert expected != server.top(user_id="u1", at=2 * START)
    for _ in range(5):
        loaded_redis.call("CLIENT PAUSE", 60)
        with half_sent(server, user_id="u1") as leaving:
            leaving.sendall(b"}")
        half_sent(server, user_id="u1").close()
        assert eventually(list_from_the_store) == expected
    assert server.metric("requests_total", status="500") == 0
    assert '"level": "error"' not in server.log()


@pytest.mark.anyio
async def test_a_request_that_fails_the_model_spares_its_batch(shop):
    runner = Runner("a", shop.bundle, ServeSettings(models={}), Metrics())
    history = History.of([Event("i1", 5)])
    make_plan = runner.recommender.plan

    def spoilt_for_k_2(request):  # ONNX Runtime raises on an item number that is out of range.
        plan = make_plan(request)
        spoilt = plan._replace(network_events=plan.network_events._replace(items=[10**6]))
        return spoilt if request.options.k == 2 else plan

    runner.recommender.plan = spoilt_for_k_2
    first, broken, third = await asyncio.gather(
        *(runner.answer(Request(RecommendOptions(k=k), history, 9)) for k in (1, 2, 3)), return_exceptions=True
    )
    assert isinstance(broken, Exception)
    assert (len(first["items"]), len(third["items"])) == (1, 3)


@pytest.mark.anyio
async def test_a_list_that_is_made_again_is_whole_and_counts_its_history_once(groceries, monkeypatch):
    monkeypatch.setattr("nownext_service.models.runner._QUICK_REFILLS", 0)
    metrics = Metrics()
    runner = Runner("a", groceries.bundle, ServeSettings(models={}), metrics)
    boost = {"filter": "brand = 'Brand 0'", "factor": 10**6}
    options = RecommendOptions(k=2, categories=["Yogurt"], max_per={"brand": 1}, boost=[boost])
    with patch.object(runner, "_answer_alone", wraps=runner._answer_alone) as again:
        result = await runner.answer(Request(options, History.of([Event("milk", 5)]), 9))
    assert (again.call_count, len(result["items"]), result.get("warnings")) == (1, 2, None)
    assert metrics.history_items.labels("a")._value.get() == 1


def test_accepted_connections_do_not_wait_for_nagle():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_generated_requests_get_no_500_and_only_documented_replies(tmp_path, shop, bundles, empty_redis):
    with serving(tmp_path, shop, empty_redis.url, "--models-dir", bundles) as server:
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        options = f"--checks {checks} --phases examples,fuzzing --seed 1 --max-examples {1500 if SOAK else 12}"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()]
        done = subprocess.run(
            [*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        assert server.metric("requests_total") > (10_000 if SOAK else 80)
        assert server.metric("requests_total", status="500") == 0
