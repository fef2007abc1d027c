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
        eventually(lambda: server.log().count("Lame duck") == workers)
        assert server.http.get("/readyz").json()["code"] == "draining"
        reply = server.http.post("/recommend", json={"user_id": "u"})
        assert (reply.status_code, reply.headers["connection"]) == (200, "close")
        assert server.post("u", ("i1",))["accepted"] == 1
