"""Requests in the background, while a test does something to the server."""

import itertools
import json
import signal
import socket
import threading
from contextlib import contextmanager

import httpx
import psutil

from support.processes import eventually


@contextmanager
def traffic(url, request, connections=3):
    """`request(n)` gives a path and a body. Yields a growing list of (n, the response, or None for no answer)."""
    stop, results, numbers = threading.Event(), [], itertools.count()

    def send():
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as http:
            while not stop.wait(0.002):
                number = next(numbers)
                path, body = request(number)
                try:
                    results.append((number, http.post(path, json=body)))
                except httpx.TransportError:
                    results.append((number, None))
                    stop.wait(0.05)

    threads = [threading.Thread(target=send) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def succeeded(results):
    return [number for number, reply in list(results) if reply is not None and reply.is_success]


def half_sent(server, **fields):
    """A connection whose request lacks its last byte, }."""
    body = json.dumps(fields).encode()
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = (
        f"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    )
    connection.sendall(head.encode() + b"\r\nConnection: close\r\n\r\n" + body[:-1])
    return connection


def together(server, bodies):
    """Connections whose requests are all complete when the server next looks."""
    connections = [half_sent(server, **body) for body in bodies]
    for _ in connections:  # Its event loop may accept only one connection in each turn.
        server.ask("GET", "/healthz")
    server.signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)
    for connection in connections:
        connection.sendall(b"}")
    server.signal(signal.SIGCONT)
    return connections


def finished(connection):
    connection.sendall(b"}")
    return reply_on(connection)


def reply_on(connection):
    with connection, connection.makefile("rb") as reply:
        return json.loads(reply.read().partition(b"\r\n\r\n")[2])
