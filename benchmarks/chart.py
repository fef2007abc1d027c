"""Installs the Helm chart on a real API server, and upgrades, retrains and restarts it under load. About 2 minutes.

    PYTHONPATH=tests python benchmarks/chart.py

It needs redis-server and openssl, and from conda-forge: minio-server kubernetes-helm kubernetes-server
kubernetes-client etcd. Pods run as plain processes. It fails if a request fails with the drain on, or if none does
with the drain off.
"""

import json
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from control_plane import Cluster, Node, control_plane
from harness import check, nownext
from support.logs import visits, write_csv
from support.processes import Redis, eventually
from support.storage import KEY, SECRET, Minio

CHART = Path(__file__).parents[1] / "docker" / "helm"
KEYS = {"NOWNEXT_API_KEY": "made-up-api-key-0123456789", "NOWNEXT_ADMIN_KEY": "made-up-admin-key-0123456789"}
BALANCER_LAG_SECONDS = 3
CONNECTIONS = 8


@contextmanager
def load(node: Node) -> Iterator[Counter[str]]:
    """Counts the outcomes. As with a Service, a connection stays with its pod. No request is sent twice."""
    outcomes: Counter[str] = Counter()
    done, counting = threading.Event(), threading.Lock()

    def send(chance: random.Random) -> None:
        with httpx.Client(headers={"Authorization": f"Bearer {KEYS['NOWNEXT_API_KEY']}"}, trust_env=False) as http:
            url = None
            while not done.wait(0.02):
                url = url or chance.choice(node.endpoints(BALANCER_LAG_SECONDS))
                try:
                    reply = http.post(f"{url}/recommend", json={"user_id": f"9-{chance.randrange(40)}"})
                    outcome = reply.json()["source"] if reply.is_success else f"status {reply.status_code}"
                    url = None if reply.headers.get("connection") == "close" else url
                except httpx.TransportError as error:
                    outcome, url = type(error).__name__, None
                with counting:
                    outcomes[outcome] += 1

    eventually(lambda: node.endpoints(BALANCER_LAG_SECONDS))
    threads = [threading.Thread(target=send, args=(random.Random(seed),)) for seed in range(CONNECTIONS)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
        time.sleep(BALANCER_LAG_SECONDS)
    finally:
        done.set()
        for thread in threads:
            thread.join()


def settle(cluster: Cluster, replicas: int = 2) -> None:
    """Waits until the new pods serve, and the old ones are gone."""
    cluster.run("kubectl", "rollout", "status", "deployment/nownext", "--timeout=5m")
    eventually(lambda: len(cluster.get("pods", "-l", "app.kubernetes.io/component=serve")["items"]) == replicas)


def served(node: Node) -> set[str]:
    admin = {"Authorization": f"Bearer {KEYS['NOWNEXT_ADMIN_KEY']}"}
    replies = (httpx.get(f"{url}/models", headers=admin, trust_env=False) for url in node.endpoints())
    return {reply.json()["models"]["main"]["loaded"]["version"] for reply in replies}


def prometheus_kind(kind: str) -> str:
    """Stands in for the Prometheus Operator's definition, and checks no field."""
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names, "versions": [version]}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps({**head, "metadata": {"name": f"{names['plural']}.{spec['group']}"}, "spec": spec})


def prepare(folder: Path, cluster: Cluster, minio: Minio, store: str) -> Path:
    """The first bundle, the histories, the Secret and the values."""
    log = write_csv(folder / "log.csv", visits(range(10)))
    nownext("train", log, "--out", folder / "run", "--preset", "tiny")
    nownext("export", folder / "run", "--out", folder / "first")
    minio.put(folder / "first", "models/first")
    nownext("load", write_csv(log, visits(range(22))), "--store", store)  # Enough new users to judge a model on.
    secret = {**KEYS, "NOWNEXT_STORE": store, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    cluster.run(
        "kubectl", "create", "secret", "generic", "nownext", *(f"--from-literal={k}={v}" for k, v in secret.items())
    )
    for kind in ("ServiceMonitor", "PrometheusRule"):
        cluster.run("kubectl", "create", "-f", "-", stdin=prometheus_kind(kind))
    env = {name: value for name, value in minio.client_env.items() if name not in secret}
    (folder / "values.json").write_text(json.dumps({"modelsDir": "s3://shop/models", "env": env}))
    return folder / "values.json"


def operate(cluster: Cluster, node: Node, values: Path) -> None:
    def upgrade(*settings: str, replicas: int = 2) -> None:
        flags = (f"--set={setting}" for setting in settings)
        cluster.run("helm", "upgrade", "--install", "nownext", CHART, "-f", values, *flags)
        settle(cluster, replicas)

    cluster.run("helm", "install", "defaults", CHART, "--dry-run=server")
    upgrade(replicas=1)
    cluster.run("kubectl", "scale", "deployment/nownext", "--replicas=2")  # The autoscaler has no metrics here.
    settle(cluster)
    check("installed: two pods serve one version", len(node.endpoints()) == 2 and len(first := served(node)) == 1)
    check("a request needs a key", httpx.post(f"{node.endpoints()[0]}/recommend", trust_env=False).status_code == 401)
    check(
        "the budget lets one pod go",
        eventually(lambda: cluster.get("pdb", "nownext")["status"]["disruptionsAllowed"]) == 1,
    )
    with load(node) as outcomes:
        pods = set(node.endpoints())
        upgrade("env.NOWNEXT_EXPIRE_IDLE=9000d", "prometheus.enabled=true")
        check("upgraded: every pod is new", not pods & set(node.endpoints()))
        check("the alerts are installed", cluster.get("prometheusrule", "nownext")["spec"]["groups"][0]["rules"])
        cluster.run("kubectl", "create", "job", "tonight", "--from=cronjob/nownext-retrain")
        cluster.run("kubectl", "wait", "job/tonight", "--for=condition=complete", "--timeout=5m")
        check("retrained: every pod serves the new version", len(newer := served(node)) == 1 and newer != first)
        cluster.run("helm", "rollback", "nownext")
        settle(cluster)
        check("new pods start with the retrained model", served(node) == newer)
    check(f"no request failed: {dict(outcomes)}", set(outcomes) == {"model"})
    check("every pod ended in its time", not node.killed)
    check("no log has a secret", not any(secret in node.logs() for secret in (KEY, SECRET, *KEYS.values())))

    upgrade("serve.drainSeconds=0")
    with load(node) as outcomes:
        cluster.run("kubectl", "rollout", "restart", "deployment/nownext")
        settle(cluster)
    check(f"without the drain, requests fail: {dict(outcomes)}", set(outcomes) > {"model"})
    cluster.run("helm", "uninstall", "nownext")


def main() -> None:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Minio(folder) as minio, Redis(folder) as redis, control_plane(folder) as cluster:
            values = prepare(folder, cluster, minio, redis.url)
            with Node(cluster, folder) as node:
                try:
                    operate(cluster, node, values)
                except BaseException:
                    print(node.logs()[-5000:])
                    raise


if __name__ == "__main__":
    main()
