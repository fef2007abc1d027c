"""No request waits for Numba."""

import pytest

from nownext_core.data.times import now
from support.processes import Server, eventually

pytestmark = pytest.mark.slow


def test_a_ready_worker_compiles_and_loads_no_more_loops(tmp_path, groceries, shop):
    flags = "--model", f"a={groceries.bundle}", "--model", f"b={shop.bundle}"
    with Server(tmp_path, *flags, env={"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}) as server:
        before = server.log().count("[cache]")
        start = now() - 9000
        for user in range(3):
            server.post(user, *((item, start + step) for step, item in enumerate(["i1", "new", "i2"])))
        server.ask("POST", "/users/merge", {"from_user_id": 1, "into_user_id": 2})
        server.ask("PUT", "/items", {"items": [{"item_id": "new", "title": "Title of i1"}]})
        eventually(lambda: "new" in server.top(history=[], model="b"))
        for model in "ab":
            server.recommend(user_id=2, model=model, explain=True)
            server.ask("POST", "/similar", {"item_id": "new", "model": model})
            server.ask("POST", "/complements", {"item_ids": ["new", "i1"], "model": model})
        server.ask("DELETE", "/history", params={"user_id": 0})
        eventually(lambda: server.metric("live_index_events") == 3)
        assert server.log().count("[cache]") == before > 0
