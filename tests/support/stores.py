"""Each kind of store, on real processes."""

import itertools
import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from nownext_service.store.base import StoreError
from nownext_service.store.redis.connection import RedisConnection
from nownext_service.store.sqlite.connection import SqliteConnection
from support.processes import Process, Redis, eventually, free_port, program

CLUSTER = ("--cluster-enabled", "yes", "--cluster-node-timeout", 1000, "--cluster-require-full-coverage", "no")


@contextmanager
def crash_after(exchanges):
    """End the block quietly once it has had so many exchanges with a store."""
    left = itertools.count(exchanges, -1)

    def crashing(original):
        async def exchange(*arguments, **options):
            if next(left) <= 0:
                raise StoreError("crash")
            return await original(*arguments, **options)

        return exchange

    with pytest.MonkeyPatch.context() as patch, suppress(StoreError):
        patch.setattr(SqliteConnection, "run_outside_transaction", crashing(SqliteConnection.run_outside_transaction))
        patch.setattr(RedisConnection, "_exchange", crashing(RedisConnection._exchange))
        yield


def least_acl():
    """The options of a Redis with the user shop:secret, who has the rights that the docs give and no more."""
    docs = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    rights = re.search(r"ACL SETUSER nownext on '>PASSWORD' ([^`]+)", docs)[1].replace("'", "").replace("\\", "")
    return "--user", "shop", "on", ">secret", *rights.split()


def tls_options(folder):
    """The path of a certificate for 127.0.0.1, and the options of a Redis that uses it."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    names = {"cert-file": certificate, "ca-cert-file": certificate, "key-file": key, "auth-clients": "no"}
    return certificate, [part for name, value in names.items() for part in (f"--tls-{name}", value)]


@contextmanager
def tls_redis(folder):
    (certificate, tls), port = tls_options(folder), free_port()
    with Redis(folder, "--tls-port", port, *tls, *least_acl()) as server:
        yield f"rediss://shop:secret@127.0.0.1:{port}?ssl_ca_certs={certificate}", [server]


@contextmanager
def redis_cluster(folder, *options, replicas=0):
    options = (*CLUSTER, *options, "--repl-diskless-sync-delay", 0, *least_acl())
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(Redis(folder, *options, "--cluster-port", free_port())) for _ in range(3 + 3 * replicas)
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        create = [program("redis-cli"), "--cluster", "create", *addresses, "--cluster-replicas", str(replicas)]
        subprocess.run([*create, "--cluster-yes"], check=True, capture_output=True, timeout=120)
        eventually(lambda: all(node.call("CLUSTER INFO")["cluster_state"] == "ok" for node in nodes))
        eventually(lambda: all(node.call("INFO").get("master_link_status", "up") == "up" for node in nodes))
        yield f"redis+cluster://shop:secret@{addresses[0]}", nodes


@contextmanager
def one_node_cluster(folder, *options):
    with Redis(folder, *CLUSTER, "--cluster-port", free_port(), "--cluster-announce-ip", "127.0.0.1", *options) as node:
        if not int(node.call("CLUSTER INFO")["cluster_slots_assigned"]):
            node.call("CLUSTER ADDSLOTS", *range(16384))
        eventually(lambda: node.call("CLUSTER INFO")["cluster_state"] == "ok")
        yield node


@contextmanager
def redis_sentinel(folder):
    """A master and a replica, behind one sentinel that lives and one, named first, that does not."""
    port = free_port()
    with (
        Redis(folder, "--repl-diskless-sync-delay", 0) as master,
        Redis(folder, "--replicaof", "127.0.0.1", master.port) as replica,
    ):
        eventually(lambda: replica.call("INFO")["master_link_status"] == "up")
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {master.port} 1\n"
            "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n"
        )
        with Process([program("redis-server"), folder / "sentinel.conf", "--sentinel"], folder) as sentinel:
            eventually(lambda: "+slave" in sentinel.log())
            yield f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{port}/main", [master, replica]
