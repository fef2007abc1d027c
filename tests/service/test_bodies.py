"""Bodies that stall, or that have far too many fields."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.http.bodies import Bodies
from support.traffic import half_sent, reply_on

HEADERS = {b"transfer-encoding": b"chunked"}


@pytest.mark.slow
def test_stalled_bodies_take_no_place_in_the_queue_and_time_out(server):
    with ExitStack() as stack:
        stalled = [stack.enter_context(half_sent(server, user_id="u1")) for _ in range(600)]
        assert {server.http.post("/recommend", json={"user_id": "u1"}).status_code for _ in range(20)} == {200}
        assert {reply_on(connection)["code"] for connection in stalled} == {"body_timeout"}


@pytest.mark.parametrize("path", ["/recommend", "/events"])
def test_a_body_with_a_great_many_unknown_fields_gets_a_small_refusal(server, path):
    fields, before = dict.fromkeys(range(300_000), 0), server.memory()
    refused = server.http.post(path, json=fields if path == "/recommend" else {"events": [fields]})
    assert (refused.status_code, refused.json()["code"]) == (422, "unknown_field")
    assert len(refused.content) < 200
    assert server.memory() - before < 100


def test_many_small_mistakes_get_one_short_rejection_for_each_event(server):
    body, before = json.dumps({"events": [dict.fromkeys(range(400), 0)] * 1000}), server.memory()
    refused = server.http.post("/events", content=body, headers={"content-type": "application/json"})
    assert (len(refused.json()["rejected"]), len(refused.content) < 1000 * 100) == (1000, True)
    assert server.memory() - before < 100


@pytest.mark.anyio
async def test_a_trickle_times_out_and_unfinished_bodies_share_a_limit(monkeypatch):
    async def trickle():
        await asyncio.sleep(0.001)
        return {"type": "http.request", "body": b" " * 10, "more_body": True}

    bodies = Bodies()
    for name, limit, code in (("BODY_SECONDS", 0.05, "body_timeout"), ("UNFINISHED_BODY_BYTES", 15, "overloaded")):
        with monkeypatch.context() as changed, pytest.raises(ApiError) as refused:
            changed.setattr(limits, name, limit)
            await bodies.read(HEADERS, trickle)
        assert refused.value.code == code
