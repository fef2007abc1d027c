import asyncio
import inspect
import socket
from datetime import UTC, date, datetime
from decimal import Decimal

import httpx
import numpy as np
import pytest

from nownext import calls
from nownext.client import AsyncClient, Client, ServiceError
from nownext_core.api.lists import RecommendRequest
from nownext_core.bundle.manifest import read_manifest
from support.losing import losing_proxy
from support.processes import Server, eventually, free_port

WHEN = datetime(2024, 3, 1, 8, tzinfo=UTC)


def test_every_call(server):
    with Client(server.url) as client:
        user = "a&b=c /é"
        assert client.add_events([{"user_id": user, "item_id": "i5", "timestamp": WHEN}]).accepted == 1
        assert [(event.item_id, event.timestamp) for event in client.history(user).events] == [("i5", WHEN)]
        reply = client.recommend(user, k=3, at=WHEN, exclude=["i6"])
        assert [item.item_id for item in reply.items] == server.top(
            user_id=user, k=3, at=WHEN.timestamp(), exclude=["i6"]
        )
        assert (reply.at, reply.source) == (WHEN, "model")
        assert len(client.similar("i5", k=2).items) == 2
        client.put_items([{"item_id": "from the client", "title": "T"}])
        assert client.recommend(user, candidates=["from the client"]).items[0].title == "T"
        client.put_items([{"item_id": "from the client", "available": False}])  # Other tests share this server.
        assert client.recommend(np.int64(3), candidates=np.array([7])).items[0].item_id == "7"
        client.erase(user)
        assert client.history(user).events == []
        with pytest.raises(ServiceError, match="offset") as refused:
            client.recommend(user, at=WHEN.replace(tzinfo=None))
        assert (refused.value.status, refused.value.field) == (422, "at")


@pytest.mark.anyio
async def test_every_async_call(server):
    async with AsyncClient(server.url) as client:
        assert (await client.add_events([{"user_id": "async", "item_id": "i5"}])).accepted == 1
        assert (await client.recommend("async")).source == (await client.similar("i5")).source == "model"
        await client.put_items([{"item_id": "from the async client", "available": False}])
        assert (await client.recommend("async", candidates=["from the async client"])).items == []
        await client.erase("async")
        assert (await client.history("async")).events == []
    async with AsyncClient(f"http://127.0.0.1:{free_port()}") as client:
        with pytest.raises(ServiceError, match="did not answer"):
            await client.history("async")


def test_every_route_has_a_call_in_both_clients(server):
    covered = {("GET", "/metrics")}
    for name, make in inspect.getmembers(calls, inspect.isfunction):
        if make.__module__ == calls.__name__ and not name.startswith("_"):
            assert inspect.isfunction(getattr(Client, name))
            assert inspect.iscoroutinefunction(getattr(AsyncClient, name))
            required = [own for own in inspect.signature(make).parameters.values() if own.default is own.empty]
            call = make(*({"name": "NAME", "events": []}.get(own.name, {}) for own in required))
            covered.add((call.method, call.path.replace("NAME", "{name}")))
    paths = server.ask("GET", "/openapi.json")["paths"]
    assert covered == {(method.upper(), path) for path, methods in paths.items() for method in methods}


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_help_shows_the_fields_of_the_request(kind):
    parameters = inspect.signature(kind.recommend).parameters
    assert parameters.keys() == {"self", *RecommendRequest.model_fields}
    assert parameters["k"].default == 10


@pytest.mark.parametrize("fields", [{"k": 0}, {"exclud": []}, {"history": [{"item_id": 1}]}, {"model": "absent"}])
def test_a_mistake_gets_the_servers_own_refusal(server, fields):
    expected = server.http.post("/recommend", json={"user_id": "u", **fields})
    with Client(server.url) as client, pytest.raises(ServiceError) as refused:
        client.recommend("u", **fields)
    error = refused.value
    assert error.status == expected.status_code
    assert {"detail": error.detail, "code": error.code, "field": error.field} == expected.json()


def test_a_slip_is_named(server):
    event = {"user_id": "slip", "item_id": "i1"}
    with Client(server.url, key="from a file\n") as client:
        with pytest.raises(ServiceError, match="limit"):
            client.recommend("u1", limit=2)
        with pytest.raises(ServiceError, match="a list of dicts, not dict"):
            client.add_events(event)
        assert [rejection.index for rejection in client.add_events([event, "i2"]).rejected] == [1]
    with Client(server.url.removeprefix("http://"), retries=0) as client, pytest.raises(ServiceError, match="http://"):
        client.health()


def test_a_history_has_the_servers_json_and_can_be_sent_back(server):
    bought = {"item_id": Decimal(7), "timestamp": WHEN.replace(microsecond=5000), "value": Decimal("2.50")}
    with Client(server.url) as client:
        reply = client.add_events([{"user_id": "buyer", "itme_id": "i1"}, {"user_id": "buyer", **bought}])
        assert reply.accepted == 1
        assert [(one.index, one.code, one.field) for one in reply.rejected] == [(0, "unknown_field", "itme_id")]
        assert server.http.get("/history?user_id=buyer").text == (
            '{"user_id":"buyer","events":'
            '[{"item_id":"7","timestamp":"2024-03-01T08:00:00.005Z","type":"interaction","value":2.5}]}'
        )

        def lists_agree():  # The live counts can change between the two requests.
            sent_back = client.recommend(history=client.history("buyer").events, at=1_800_000_000)
            return sent_back.items == client.recommend("buyer", at=1_800_000_000).items and sent_back

        sent_back = eventually(lists_agree)
        assert sent_back.model_dump().keys() == server.recommend(user_id="buyer", track=False).keys()


def test_what_a_newer_server_adds_does_not_break_a_reply(server):
    def read(call, content):
        return call.result(httpx.Response(200, json=content))

    report = server.report("default")
    newer = {**report, "new": 1, "goal": {**report["goal"], "new": 1}, "decision": "new"}
    assert read(calls.report("default"), newer).model_dump(mode="json") == {**report, "decision": "new"}
    event = {"item_id": "7", "timestamp": "2024-03-01T08:00:00Z", "type": "view", "timezone": "Mars/Gale"}
    history = read(calls.history("u"), {"user_id": "u", "events": [{**event, "new": 1}]})
    assert history.events[0].model_dump(mode="json", exclude_none=True) == event


class Awaited:
    """Makes each call of an AsyncClient wait for its result."""

    def __init__(self, client, runner):
        self._client = client
        self._runner = runner

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._runner.run(getattr(self._client, name)(*args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def operator(request, tmp_path, shop):
    """Either client, and a new server of its own whose model is `a`."""
    flags = "--model", f"a={shop.bundle}", "--models-dir", shop.bundle.parent, "--store", "sqlite:///store.db"
    with Server(tmp_path, *flags) as server, asyncio.Runner() as runner:
        is_sync = request.param == "sync"
        client = Client(server.url, timeout=30) if is_sync else Awaited(AsyncClient(server.url, timeout=30), runner)
        yield client, server
        client.close()


def test_an_operator_can_swap_test_and_unload_a_model(operator, shop):
    client, server = operator
    version = read_manifest(shop.bundle).version
    assert client.health().status == "ok"
    assert ("shop", version) in [(listed.bundle, listed.version) for listed in client.bundles()]
    assert client.put_model("b", "shop").version == version
    eventually(lambda: client.readiness().models == {"a": version, "b": version})
    assert isinstance(client.models()["b"].loaded.newest_event, datetime)

    arms = {name: {"weight": 1, "model": name} for name in "ab"}
    client.put_experiment({"name": "both", "arms": arms, "control": "a"})
    client.add_events([{"user_id": "u", "item_id": "i5"}])
    arm = client.recommend("u").arm
    assert [(one.name, one.running) for one in client.experiments()] == [("both", True), ("default", False)]
    report = client.report("both")
    assert (report.decision, report.arms[arm].users) == ("undecided", 1)
    assert report.model_dump(mode="json", exclude={"looks"}).items() <= server.report("both").items()
    (day,) = client.quality().days
    assert (day.model, day.replies, type(day.day)) == (arm, 1, date)

    with pytest.raises(ServiceError) as refused:
        client.delete_model("b")
    assert refused.value.code == "model_in_use"
    client.put_experiment({"name": "one", "arms": {"a": arms["a"]}, "control": "a"})
    client.delete_model("b")
    eventually(lambda: list(client.models()) == ["a"])


def test_an_operator_can_browse_users_items_and_sets(operator):
    client, _ = operator
    client.add_events([{"user_id": "u", "item_id": "i5"}])
    assert client.users() == ["u"]
    client.put_items([{"item_id": "tea", "title": "Green tea", "attributes": {"price": Decimal("2.50")}}])
    (found,) = client.search_items("green TEA").items
    assert (found.item_id, found.attributes) == ("tea", {"price": 2.5})
    assert client.search_items(item_ids=["tea"]).items == [found]
    client.put_item_set("drinks", ["tea"])
    assert client.item_sets() == ["drinks"]


def test_a_retry_after_a_lost_reply_stores_the_event_once(server):
    with losing_proxy(server, [None, 502]) as (url, keys), Client(url, key="k", timeout=30) as client:
        assert client.add_events([{"user_id": "retried", "item_id": "i1"}]).duplicates == 1
    assert (keys, len(server.history("retried"))) == (["Bearer k"] * 3, 1)


def test_events_that_the_caller_sends_again_after_a_failure_are_stored_once(server):
    first, second = ({"user_id": "resent", "item_id": item} for item in ("i1", "i2"))
    with losing_proxy(server, [503]) as (url, _), Client(url, timeout=30, retries=0) as client:
        with pytest.raises(ServiceError):
            client.add_events([first, second])
        assert [client.add_events([event]).duplicates for event in (second, first)] == [1, 1]
        assert client.add_events([first]).accepted == 1  # This one is a new view.


def test_a_silent_server_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05, retries=0) as client,
        pytest.raises(ServiceError, match="Timeout"),
    ):
        client.recommend("u")


@pytest.mark.anyio
async def test_events_of_a_cancelled_call_keep_their_time():
    bodies = []

    async def never_answer(reader, writer):
        bodies.append(await reader.readuntil(b"}]}"))
        asking.cancel()
        writer.close()

    silent = await asyncio.start_server(never_answer, "127.0.0.1", 0)
    async with silent, AsyncClient(f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}", timeout=30) as client:
        for _ in range(2):
            asking = asyncio.create_task(client.add_events([{"user_id": "u", "item_id": "cancelled", "value": 5}]))
            with pytest.raises(asyncio.CancelledError):
                await asking
    assert b"timestamp" in bodies[0]
    assert bodies[0] == bodies[1]
