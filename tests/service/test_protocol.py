"""The fast path beside FastAPI's, on one connection and over raw bytes."""

import json
from unittest.mock import Mock

import pytest

from nownext_service.http.fast_path import FastPath
from support.processes import eventually
from support.raw_http import ASKED, Replies, request


def test_pipelined_requests_are_answered_in_order_however_the_bytes_are_cut(server):
    bodies = [{**ASKED, "k": 1}, {**ASKED, "k": 0}, {**ASKED, "k": 2}, {**ASKED, "model": "absent"}]
    sent = b"".join(map(request, bodies)) + request({**ASKED, "k": 3}, "Connection: close")
    for size in (len(sent), len(request(bodies[0])), 101, 7):
        replies = Replies(server, [sent[start : start + size] for start in range(0, len(sent), size)])
        found = [(status, len(body.get("items", ()))) for status, body in replies]
        assert found == [(200, 1), (422, 0), (200, 2), (404, 0), (200, 3)], size


def test_an_old_client_gets_its_connection_closed(server):
    assert [status for status, _ in Replies(server, [request(ASKED, version="1.0")])] == [200]


@pytest.mark.parametrize("more", [{}, {"filter": "price <"}, {"model": "absent"}, {"scenario": "absent"}])
def test_both_paths_give_the_same_reply(server, more):
    def ask(content_type):
        reply = server.http.post("/recommend", content=json.dumps(ASKED | more), headers={"Content-Type": content_type})
        assert reply.json().get("request_id") in (None, reply.headers["x-request-id"])
        return reply.status_code, sorted(reply.headers), {**reply.json(), "request_id": None}

    eventually(lambda: ask("application/json") == ask("application/other+json"))


@pytest.mark.parametrize(
    "content_type", [b"application/json; charset=utf-8", b'Application/JSON ;Charset="UTF-8"', b"application/json;"]
)
def test_each_spelling_of_json_takes_the_fast_path(content_type, monkeypatch):
    monkeypatch.setattr("nownext_service.http.fast_path.Auth", Mock())
    fast_path = FastPath(Mock(settings=Mock(root_path=None)), Mock())
    headers = {b"content-length": b"2", b"content-type": content_type}
    assert fast_path.takes(headers)
    assert not fast_path.takes(headers | {b"content-type": b"application/jsonl; charset=utf-8"})
