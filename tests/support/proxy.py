"""Proxies on loopback."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from support.processes import free_port


class Proxy:
    """One TCP address whose `target` can change, and which can lose or hold up a reply."""

    def __init__(self, target):
        self.target, self.port, self.on_request = target, free_port(), lambda _: None
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def once(self, part, decide):
        """For the reply to the next request that holds these bytes. If `decide()` is false, the connection ends."""
        seen = threading.Event()

        def on_request(data):
            if part in data and not seen.is_set():
                seen.set()
                return decide
            return None

        self.on_request = on_request
        return seen

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        decisions = []

        def replies():
            with suppress(OSError):
                while (data := server.recv(2**16)) and (not decisions or decisions.pop()()):
                    client.sendall(data)
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=replies, daemon=True).start()
            while data := client.recv(2**16):
                decisions.extend(filter(None, [self.on_request(data)]))
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@contextmanager
def prefix_proxy(prefix, target, keeps_prefix):
    """Serves the target under a prefix, and rewrites Host as nginx does by default. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            path = self.path if keeps_prefix else self.path.removeprefix(prefix)
            reply = http.request(self.command, path, content=body, headers=headers)
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with (
        httpx.Client(base_url=target, trust_env=False) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}{prefix}"
        proxy.shutdown()
