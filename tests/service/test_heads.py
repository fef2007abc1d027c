"""Offers to upgrade, and the limits of a request's head, over raw bytes."""

import json
import socket
import subprocess
import sys

import pytest

from nownext_service import limits
from support.processes import Server, program
from support.raw_http import ASKED, Replies, request

OFFER = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAAAAIAAAAB"
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Ask {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var path : new String[] {"/recommend", "/recommend?usual-path", "/recommend"}) {
            var request = HttpRequest.newBuilder(URI.create(given[0] + path))
                .header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(given[1])).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


def chunked(body, *headers, trailer=b""):
    content = json.dumps(body).encode()
    head = request(body, "Transfer-Encoding: chunked", *headers).partition(b"Content-Length")[0]
    return b"%b\r\n%x\r\n%b\r\n0\r\n%b\r\n" % (head, len(content), content, trailer)


def test_an_offer_to_upgrade_is_ignored_on_every_path_however_the_bytes_are_cut(server):
    sent = b"".join(
        [
            request({**ASKED, "k": 1}, *OFFER),
            request({"item_id": "i1", "k": 2}, *OFFER, path="/similar"),
            "\r\n".join(["GET /healthz HTTP/1.1", *OFFER, "", ""]).encode(),
            chunked({**ASKED, "k": 3}, *OFFER),
            request({**ASKED, "k": 4}, "Connection: close, Upgrade", "Upgrade: websocket"),
        ]
    )
    for size in (len(sent), sent.index(b"{"), 101, 13):
        replies = Replies(server, [sent[start : start + size] for start in range(0, len(sent), size)])
        found = [(status, len(body.get("items", ()))) for status, body in replies]
        assert found == [(200, 1), (200, 2), (200, 0), (200, 3), (200, 4)], size
    assert "upgrade" not in server.log().lower()


def test_curl_with_http2_gets_a_list(server):
    options = "--silent", "--noproxy", "*", "--http2", "--header", "Content-Type: application/json"
    printed = subprocess.check_output(
        [program("curl"), *options, "--data", json.dumps(ASKED), f"{server.url}/recommend"]
    )
    assert len(json.loads(printed)["items"]) == 10


@pytest.mark.thorough
def test_the_default_client_of_java_gets_lists(server, tmp_path):
    (tmp_path / "Ask.java").write_text(JAVA)
    printed = subprocess.check_output([program("java"), tmp_path / "Ask.java", server.url, json.dumps(ASKED)])
    assert [len(json.loads(line)["items"]) for line in printed.splitlines()] == [10] * 3


def test_a_large_head_within_the_limit_and_a_large_body_pass(server):
    cookie = "Cookie: " + "x" * (limits.HEADER_BYTES - 500)
    large = {**ASKED, "exclude": ["x" * 200] * 1000}
    sent = request(large, cookie) + request(ASKED, cookie, "Connection: close")
    for size in (len(sent), 70_000, 9_000):
        replies = Replies(server, [sent[start : start + size] for start in range(0, len(sent), size)])
        assert [status for status, _ in replies] == [200, 200], size


@pytest.mark.parametrize(
    "sent",
    [
        request(ASKED, "Cookie: " + "x" * limits.HEADER_BYTES),
        request(ASKED, *["A: b"] * 20_000),
        request(ASKED, path="/recommend?" + "x" * limits.HEADER_BYTES),
        b"GET /healthz HTTP/1.1\r\nNever-Ends: " + b"x" * 2**21,
        b"\r\n" * limits.HEADER_BYTES,
    ],
    ids=["one header", "many headers", "address", "unfinished", "empty lines"],
)
def test_a_head_over_the_limit_is_refused(server, sent):
    assert [(status, body["code"]) for status, body in Replies(server, [sent])] == [(431, "headers_too_large")]


def test_a_trailer_has_the_same_limit(server):
    start = chunked(ASKED, trailer=b"Never-Ends: ").removesuffix(b"\r\n")
    # Each empty part is one more turn of the server's loop, so that it reads the body before the trailer arrives.
    parts = [start, b"", b"", b"x" * (limits.HEADER_BYTES + 1)]
    assert [status for status, _ in Replies(server, parts)] == [431]


@pytest.mark.parametrize(
    "sent", [b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"?\r\n"]
)
def test_what_is_no_request_gets_400(server, sent):
    assert [status for status, _ in Replies(server, [sent])] == [400]


def test_a_request_before_a_refused_one_is_answered_first(server):
    replies = Replies(server, [request(ASKED) + request(ASKED, "Cookie: " + "x" * limits.HEADER_BYTES)])
    assert [status for status, _ in replies] in ([200], [200, 431])


@pytest.mark.slow
def test_a_caller_that_stops_halfway_loses_its_connection(tmp_path, shop):
    hurried = "from nownext_service import limits; limits.HEADER_SECONDS = 1; from nownext.cli import main; main()"
    with Server(tmp_path, "--model", f"shop={shop.bundle}", command=(sys.executable, "-c", hurried, "serve")) as server:
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as idle:
            idle.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
            assert idle.recv(2**16).startswith(b"HTTP/1.1 200")
            unfinished = Replies(server, [request(ASKED), b"GET /healthz HTTP/1.1\r\n", b"Never-Ends: x"])
            assert [(status, body.get("code")) for status, body in unfinished] == [(200, None), (408, "header_timeout")]
            assert Replies(server, [b"\r\n"]) == []
            refused = request(ASKED, "Origin: https://other.example")
            for parts in ([refused[:-2], refused[-2:-1]], [refused[:-1]]):  # It stops after the refusal, or before.
                assert [status for status, _ in Replies(server, parts)] == [403]
            idle.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
            assert idle.recv(2**16).startswith(b"HTTP/1.1 200")
        assert '"level": "error"' not in server.log()
