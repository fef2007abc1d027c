import asyncio
import socket
from datetime import UTC, datetime

import numpy as np
import pytest

from nownext.client import AsyncClient, Client, ServiceError
from support.losing import losing_proxy
from support.processes import free_port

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
