"""A proxy on loopback that passes requests on, and loses replies."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def losing_proxy(server, statuses):
    """Yields its URL and the keys of the POSTs. The first POSTs get these statuses, or no reply for None."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = server.http.get(self.path)
            self.answer(reply.status_code, reply.content)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            reply = server.http.post(self.path, content=body, headers={"content-type": "application/json"})
            keys.append(self.headers["authorization"])
            if len(keys) > len(statuses):
                self.answer(reply.status_code, reply.content)
            elif status := statuses[len(keys) - 1]:
                self.answer(status, b"")

        def answer(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", keys
        finally:
            proxy.shutdown()
