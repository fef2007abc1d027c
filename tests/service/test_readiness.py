"""What /readyz and the metrics say, on real servers and stores."""

import fcntl
import resource

import psutil
import pytest

from support.cli import nownext
from support.processes import Redis, Server, Unready, eventually
from support.shelves import Shelf, status_of

pytestmark = pytest.mark.slow
WRITE = {"events": [{"user_id": "writer", "item_id": "i1"}]}


@pytest.fixture
def shelf(tmp_path, shop, groceries):
    return Shelf(tmp_path, first=shop.bundle, second=groceries.bundle)


def readiness(server):
    reply = server.http.get("/readyz")
    return reply.status_code, reply.json().get("code") or reply.json().get("store_problem")


def gauges(server):
    return [server.metric(name) for name in ("ready", "store_up", "store_full")]


def test_a_wrong_password_is_not_ready_and_a_later_outage_is(tmp_path, shelf):
    with Redis(tmp_path) as redis:
        with Server(tmp_path, *shelf.flags("first", redis.url)) as earlier:
            shelf.swap(earlier, "second")
            withdrawn = earlier.top(history=[])[0]
            earlier.ask("PUT", "/items", {"items": [{"item_id": withdrawn, "available": False}]})
        url = f"redis://shop:mistyped@127.0.0.1:{redis.port}"
        with Unready(tmp_path, *shelf.flags("first", url)) as server:
            assert (readiness(server), gauges(server)) == ((503, "not_ready"), [0, 0, 0])
            redis.call("ACL", "SETUSER", "shop", "on", ">mistyped", "~*", "+@all")
            eventually(lambda: readiness(server)[0] == 200)
            assert shelf.served_by(server) == "second"
            assert withdrawn not in server.top(history=[])
            redis.kill()
            eventually(lambda: readiness(server) == (200, "unreachable"))
            assert gauges(server) == [1, 0, 0]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_new_replica_is_ready_only_after_the_wanted_bundle_has_come(tmp_path, shelf, minio, empty_redis, workers):
    minio.put(shelf.folder / "second", f"ready-{workers}/second")
    flags = "--model", f"a={shelf.folder / 'first'}", "--models-dir", f"s3://shop/ready-{workers}"
    flags += "--store", empty_redis.url
    with Server(tmp_path, *flags) as earlier:
        shelf.swap(earlier, "second")
    (tmp_path / "copies").mkdir()
    with (tmp_path / "copies" / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # As a slow download would.
        with Unready(tmp_path, *flags, "--download-dir", "copies", "--workers", workers) as server:
            eventually(lambda: "wanted bundle of a" in server.http.get("/readyz").json()["detail"])
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert eventually(lambda: server.http.get("/readyz").json().get("models")) == {
                "a": shelf.versions["second"]
            }
            assert server.metric("ready") == 1  # The lowest of all workers.


def test_a_replica_that_cannot_load_what_the_others_serve_is_not_ready(tmp_path, shelf, empty_redis):
    with Server(tmp_path, *shelf.flags("first", empty_redis.url)) as earlier:
        shelf.swap(earlier, "second")
        shelf.damage("second")
        with Unready(tmp_path, *shelf.flags("first", empty_redis.url)) as server:
            assert "encoder.onnx" in eventually(lambda: status_of(server)["error"])
            assert (readiness(server), readiness(earlier)) == ((503, "not_ready"), (200, None))
            server.ask("POST", "/models/a/rollback")
            eventually(lambda: readiness(server) == (200, None))


def test_a_redis_that_is_full_or_refuses_writes_shows_and_recovers(tmp_path, shelf):
    with Redis(tmp_path) as redis, Server(tmp_path, *shelf.flags("first", redis.url)) as server:
        shelf.swap(server, "second")
        for setting, problem in (("maxmemory", "full"), ("min-replicas-to-write", "unwritable")):
            redis.call("CONFIG SET", setting, 1)
            eventually(lambda problem=problem: readiness(server) == (200, problem))
            assert gauges(server) == [1, 0, problem == "full"]
            with Server(tmp_path, *shelf.flags("first", redis.url), "--weight", "a=2") as new:
                assert shelf.served_by(new) == "second"
            redis.call("CONFIG SET", setting, 0)
            eventually(lambda: readiness(server) == (200, None))
            assert gauges(server) == [1, 1, 0]


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
def test_sqlite_under_a_file_size_limit_shows_and_recovers(tmp_path, shop):
    with Server(tmp_path, "--model", f"a={shop.bundle}") as server:
        process = psutil.Process(server.process.pid)
        usual = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
        assert server.http.post("/events", json=WRITE).json()["code"] == "store_full"
        assert (readiness(server), gauges(server)) == ((200, "full"), [1, 0, 1])
        process.rlimit(resource.RLIMIT_FSIZE, usual)
        eventually(lambda: readiness(server) == (200, None))
        assert server.http.post("/events", json=WRITE).is_success


def test_a_mistyped_sqlite_path_is_told_until_the_store_has_events(tmp_path, shop):
    nownext("load", shop.log, "--store", f"sqlite:///{tmp_path}/shop.db")
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--store", "sqlite:///shpo.db") as server:
        assert f"no store {tmp_path / 'shpo.db'}" in server.log()
        assert "Did you mean shop.db?" in server.log()
        server.kill()
        assert "no events" in server.start().ask("GET", "/readyz")["warnings"][0]
        server.ask("POST", "/events", WRITE)
        eventually(lambda: "warnings" not in server.ask("GET", "/readyz"))
