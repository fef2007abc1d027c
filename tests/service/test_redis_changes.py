"""Redis changes under a running server: failovers, new addresses, resharding, lost replies and lost data."""

import shutil
import signal
import subprocess
import threading

import pytest
from redis.crc import key_slot

from nownext_service.store.redis.keys import HISTORY, Keys
from support.cli import nownext
from support.logs import START
from support.processes import Redis, Server, Unready, eventually, free_port, program
from support.proxy import Proxy
from support.stores import one_node_cluster, redis_cluster
from support.traffic import succeeded, traffic

pytestmark = pytest.mark.slow

WRITE = {"events": [{"user_id": "writer", "item_id": "i1"}]}


def serving(folder, shop, store):
    return Server(folder, "--model", f"a={shop.bundle}", "--store", store)


def problem(server):
    return server.ask("GET", "/readyz").get("store_problem")


def source(server, user):
    return server.recommend(user_id=user)["source"]


def test_a_failover_behind_one_address_a_lost_reply_and_a_late_read(tmp_path, shop):
    with (
        Redis(tmp_path, "--repl-diskless-sync-delay", 0) as old,
        Redis(tmp_path, "--replicaof", "127.0.0.1", old.port) as new,
        Proxy(old.port) as proxy,
        serving(tmp_path, shop, f"redis://127.0.0.1:{proxy.port}") as server,
    ):
        eventually(lambda: new.call("EXISTS", Keys().meta))
        new.call("REPLICAOF", "NO", "ONE")
        old.call("REPLICAOF", "127.0.0.1", new.port)
        eventually(lambda: problem(server) == "read_only")
        refused = server.http.post("/events", json=WRITE)
        assert (refused.status_code, "replica" in refused.json()["detail"]) == (503, True)
        assert server.metric("store_up") == 0
        proxy.target = new.port
        eventually(lambda: server.http.post("/events", json=WRITE).is_success and not problem(server))

        for user, request in (("first", b":h:first"), ("second", Keys().recent_by_user.encode() + b"\r\n$6\r\n250000")):
            lost = proxy.once(request, lambda: False)
            server.post(user, ("sudden", START))
            eventually(lost.is_set)
            assert len(server.history(user)) == 1
        eventually(lambda: sum(b"sudden" in record for record in new.call("ZRANGE", Keys().recent, 0, -1)) == 2)

        go_on = threading.Event()
        eventually(lambda: source(server, "writer") == "model")
        proxy.once(b":h:late", go_on.wait)
        assert source(server, "late") == "degraded"
        assert (problem(server), source(server, "writer")) == (None, "model")
        go_on.set()


def test_an_empty_replica_is_called_read_only(tmp_path, shop):
    with (
        Redis(tmp_path, "--replicaof", "127.0.0.1", free_port()) as replica,
        Unready(tmp_path, "--model", f"a={shop.bundle}", "--store", replica.url) as server,
    ):
        assert "read_only" in server.http.get("/readyz").json()["detail"]
        assert source(server, "writer") == "degraded"


def test_a_cluster_whose_addresses_all_change_is_found_by_its_name(tmp_path, shop):
    stored = "--appendonly", "yes", "--appendfsync", "always", "--dir", tmp_path
    with (
        one_node_cluster(tmp_path, *stored) as before,
        Proxy(before.port) as name,
        serving(tmp_path, shop, f"redis+cluster://127.0.0.1:{name.port}") as server,
    ):
        server.ask("POST", "/events", WRITE)
        before.kill()
        eventually(lambda: problem(server))
        with one_node_cluster(tmp_path, *stored) as after:
            name.target = after.port
            eventually(lambda: source(server, "writer") == "model")


def sees_no_failure(node):
    info = node.call("CLUSTER INFO")
    return info["cluster_state"] == "ok" and int(info["cluster_slots_ok"]) == 16384


def test_a_shard_that_fails_degrades_only_its_users_and_resharding_fails_no_request(tmp_path, shop):
    users = [f"u{number}" for number in range(40)]
    with redis_cluster(tmp_path) as (url, nodes), serving(tmp_path, shop, url) as server:
        for user in users:
            server.post(user, ("i1", START))
        for node in nodes:  # Whichever holds the store's own keys.
            own = {Keys().user_of(key, HISTORY) for key in node.call("KEYS", Keys().pattern_of(HISTORY))}
            node.signal(signal.SIGSTOP)
            eventually(lambda: problem(server) == "shard_down")
            eventually(lambda own=own: {user for user in users if source(server, user) == "degraded"} == own)
            for user in (min(own), min(set(users) - own)):
                posted = server.http.post("/events", json={"events": [{"user_id": user, "item_id": "i2"}]})
                assert posted.status_code == (503 if user in own else 200)
            node.signal(signal.SIGCONT)
            eventually(lambda: not problem(server))

        # redis-cli refuses to reshard while a node still takes another for failed.
        eventually(lambda: all(map(sees_no_failure, nodes)))

        def request(number):
            event = {"user_id": users[number // 2 % 40], "item_id": f"n{number}", "timestamp": START}
            return ("/events", {"events": [event]}) if number % 2 else ("/recommend", {"user_id": event["user_id"]})

        first, second = (node.call("CLUSTER MYID").decode() for node in nodes[:2])
        moved = sorted(key_slot(Keys().history(user).encode()) for user in users)[2] + 1
        reshard = f"--cluster reshard 127.0.0.1:{nodes[0].port} --cluster-from {first} --cluster-to {second}"
        with traffic(server.url, request, 2) as results:
            eventually(lambda: len(results) > 10)
            command = [program("redis-cli"), *reshard.split(), "--cluster-slots", str(moved), "--cluster-yes"]
            done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stdout[-1000:] + done.stderr
        assert len(succeeded(results)) == len(results)
        stored = [event["item_id"] for user in users for event in server.history(user) if event["item_id"][0] == "n"]
        assert sorted(stored) == sorted(f"n{number}" for number, _ in results if number % 2)


def test_a_restored_or_emptied_store_is_noticed_and_read_again(tmp_path, shop):
    def retitle(*titles):
        for title in titles:
            server.ask("PUT", "/items", {"items": [{"item_id": title, "title": title.upper()}]})

    def titles():
        return {item["item_id"]: item["title"] for item in server.recommend(history=[], k=100)["items"]}

    with Redis(tmp_path) as redis, serving(tmp_path, shop, redis.url) as server:
        retitle("i1")
        redis.call("SAVE")
        shutil.copy(redis.folder / "dump.rdb", tmp_path)
        retitle("i2", "i3")
        beats = redis.call("KEYS", Keys().beat("*", "*"))[0]
        count = int(redis.call("GET", beats))
        eventually(lambda: titles()["i3"] == "I3" and int(redis.call("GET", beats)) > count)
        assert server.metric("store_losses_total") == 0

        server.signal(signal.SIGSTOP)  # By the time that it looks, the store has used its revisions again.
        redis.kill()
        shutil.copy(tmp_path / "dump.rdb", redis.folder)
        redis.start()
        (tmp_path / "items.csv").write_text("item_id,title\ni4,I4\ni5,I5\ni6,I6\n")
        nownext("load", shop.log, "--items", tmp_path / "items.csv", "--store", redis.url)
        server.signal(signal.SIGCONT)
        eventually(lambda: {title for title in titles().values() if title.isupper()} == {"I1", "I4", "I5", "I6"})

        losses = eventually(lambda: server.metric("store_losses_total"))
        redis.call("FLUSHALL")
        eventually(lambda: server.metric("store_losses_total") > losses and titles()["i1"] == "Title of i1")
        assert server.log().count("The store has lost writes") >= 2
