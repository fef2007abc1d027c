"""Each kind of store, on real processes."""

import subprocess
from contextlib import ExitStack, contextmanager

from support.processes import Process, Redis, eventually, free_port, program


@contextmanager
def tls_redis(folder):
    key, certificate, port = folder / "key.pem", folder / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with Redis(folder, *tls) as server:
        yield f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}", [server]


@contextmanager
def redis_cluster(folder, replicas=0):
    options = ("--cluster-enabled", "yes", "--cluster-node-timeout", 1000, "--repl-diskless-sync-delay", 0)
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(Redis(folder, *options, "--cluster-port", free_port())) for _ in range(3 + 3 * replicas)
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        create = [program("redis-cli"), "--cluster", "create", *addresses, "--cluster-replicas", str(replicas)]
        subprocess.run([*create, "--cluster-yes"], check=True, capture_output=True, timeout=120)
        eventually(lambda: all(node.call("CLUSTER INFO")["cluster_state"] == "ok" for node in nodes))
        eventually(lambda: all(node.call("INFO").get("master_link_status", "up") == "up" for node in nodes))
        yield f"redis+cluster://{addresses[0]}", nodes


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
