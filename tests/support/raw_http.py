"""Requests as bytes, and the replies to them."""

import json
import socket

import httptools

from support.logs import START

ASKED = {"user_id": "u1", "at": START + 10**8, "model": "shop"}


def request(body, *headers, version="1.1", path="/recommend"):
    content = json.dumps(body).encode()
    lines = [f"POST {path} HTTP/{version}", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(content)}", "", ""]).encode() + content


class Replies(list):
    """(status, body) of all that a server sends until it closes the connection."""

    def __init__(self, server, parts):
        self.parser, self.body = httptools.HttpResponseParser(self), b""
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for part in parts:
                connection.sendall(part)
                server.ask("GET", "/healthz")  # So that the parts arrive apart.
            while data := connection.recv(65536):
                self.parser.feed_data(data)

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.append((self.parser.get_status_code(), json.loads(self.body or "null")))
        self.body = b""
