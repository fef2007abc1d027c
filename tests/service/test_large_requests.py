"""Requests that a worker handles in a thread get the same answers as small ones."""

import gc
import json

import httpx
import pytest
from fastapi import FastAPI

from nownext_service.http.bodies import LARGE_BYTES
from nownext_service.http.large_bodies import LargeBodyRoute
from support.processes import eventually
from support.raw_http import ASKED


def post(server, path, text, content_type="application/json"):
    reply = server.http.post(path, content=text, headers={"Content-Type": content_type})
    return reply.status_code, {**reply.json(), "request_id": None}


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (json.dumps(ASKED), 200),
        (json.dumps(ASKED | {"k": 0}), 422),
        (json.dumps(ASKED | {"colour": 1}), 422),
        ("[]", 422),
        ("null", 422),
        ("{x", 422),
    ],
)
def test_a_large_body_gets_the_answer_of_a_small_one(server, text, status):
    assert post(server, "/recommend", text)[0] == status
    eventually(lambda: post(server, "/recommend", text) == post(server, "/recommend", text + " " * LARGE_BYTES))


def test_a_large_request_gets_the_list_of_a_small_one(server):
    absent = [f"absent {number}" for number in range(10_000)]
    eventually(lambda: server.top(**ASKED, exclude=absent) == server.top(**ASKED))


def test_a_long_call_of_events_names_each_rejection_by_its_place(server):
    events = [{"user_id": f"large {n % 300}", "item_id": f"large {n}", "timestamp": 1000 + n} for n in range(900)]
    events[700]["colour"] = "red"
    lines = "\n".join(map(json.dumps, [*events, events[1]]))
    _, reply = post(server, "/events", lines, "application/x-ndjson")
    assert (reply["accepted"], reply["duplicates"], [one["index"] for one in reply["rejected"]]) == (899, 1, [700])
    assert [event["item_id"] for event in server.history("large 299")] == ["large 299", "large 599", "large 899"]


def test_a_body_with_too_many_values_is_refused_by_name(server):
    status, reply = post(server, "/recommend", json.dumps({"exclude": [1] * 500_001}))
    assert (status, "500,000 values" in reply["detail"]) == (413, True)


def test_one_users_many_events_are_all_stored_once(server):
    events = [(f"large {n}", 1000 + n // 7) for n in range(2500)]
    reply = server.post("large one", *events, *events[995:1005])
    assert (reply["accepted"], reply["duplicates"]) == (2500, 10)
    assert [event["item_id"] for event in server.history("large one")] == [item_id for item_id, _ in events]


@pytest.mark.anyio
async def test_the_garbage_collector_rests_only_while_a_large_body_is_handled():
    app = FastAPI()
    app.router.route_class = LargeBodyRoute

    @app.post("/")
    async def collects(numbers: list[int]) -> bool:
        return gc.isenabled()

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
        replies = [await client.post("/", json=[1] * size) for size in (LARGE_BYTES, 1)]
    assert [reply.json() for reply in replies] == [False, True]
