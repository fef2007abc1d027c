import signal

import pytest

from support.processes import Server, eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("workers", [1, 2])
def test_after_sigterm_it_is_not_ready_but_serves_on_and_keeps_no_connection(tmp_path, shop, workers):
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--drain", 600, "--workers", workers) as server:
        eventually(lambda: sum(server.ask("GET", "/models")["models"]["a"]["workers"].values()) == workers)
        assert "connection" not in server.http.post("/recommend", json={"user_id": "u"}).headers
        server.signal(signal.SIGTERM)
        eventually(lambda: server.http.get("/readyz").json().get("code") == "draining")

        def closing_reply():  # Workers take the signal one after another.
            reply = server.http.post("/recommend", json={"user_id": "u"})
            assert reply.status_code == 200
            return reply.headers.get("connection") == "close"

        eventually(closing_reply)
        assert server.post("u", ("i1",))["accepted"] == 1
