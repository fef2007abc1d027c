"""A real Kubernetes API server and its controllers on loopback, and a node that runs each pod as a plain process."""

import itertools
import json
import secrets
import subprocess
import threading
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from ssl import create_default_context
from typing import Any

import httpx

from support.processes import NOWNEXT, Process, eventually, free_port

NAMESPACE = "shop"
Pod = dict[str, Any]
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_CONTROLLERS = "deployment", "replicaset", "job", "disruption", "garbagecollector"


class Cluster:
    def __init__(self, folder: Path, url: str, token: str, authority: Path) -> None:
        self.config = folder / "kubeconfig"
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=create_default_context(cafile=authority),
            trust_env=False,
        )
        here = {
            "cluster": {"server": url, "certificate-authority": str(authority)},
            "user": {"token": token},
            "context": {"cluster": "here", "user": "here", "namespace": NAMESPACE},
        }
        lists = {f"{kind}s": [{"name": "here", kind: value}] for kind, value in here.items()}
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "here", **lists}))
        self.config.chmod(0o600)

    def run(self, program: str, *arguments: object, stdin: str | None = None) -> str:
        """kubectl or helm. A warning fails too, because that is how the server reports an unsafe pod."""
        command = [program, f"--kubeconfig={self.config}", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        if done.returncode or "warn" in done.stderr.lower():
            raise SystemExit(f"{program} {arguments[0]}: {done.stderr}")
        return done.stdout

    def get(self, *what: str) -> Any:
        return json.loads(self.run("kubectl", "get", *what, "--output=json"))


@contextmanager
def control_plane(folder: Path) -> Iterator[Cluster]:
    key, certificate, token, port = folder / "tls.key", folder / "tls.crt", secrets.token_hex(), free_port()
    new_key = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=here -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*new_key.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = Cluster(folder, f"https://127.0.0.1:{port}", token, certificate)
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    programs = {
        "etcd": {"listen-client-urls": etcd, "advertise-client-urls": etcd, "listen-peer-urls": peers},
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": "here",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
        },
        "kube-controller-manager": {
            "kubeconfig": cluster.config,
            "secure-port": 0,
            "leader-elect": "false",
            "controllers": ",".join(_CONTROLLERS),
        },
    }
    with ExitStack() as running:
        for program, flags in programs.items():
            running.enter_context(Process([program, *(f"--{name}={value}" for name, value in flags.items())], folder))
            if program == "kube-apiserver":
                eventually(lambda: cluster.api.get("/readyz").is_success)
        strictest = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.api.post("/api/v1/namespaces", json={"metadata": {"name": NAMESPACE, "labels": strictest}})
        yield cluster


class Node:
    """Does a kubelet's part: it starts and stops the pods' commands, and reports on them. Each has its own address."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self._cluster, self._folder = cluster, folder
        self._hosts = (f"127.0.0.{number}" for number in itertools.count(10))
        self._running: dict[str, tuple[Process, str]] = {}
        self._stopping: dict[str, float] = {}
        self._done, self._thread = threading.Event(), threading.Thread(target=self._follow)
        self._endpoints: list[tuple[float, list[str]]] = [(0, [])]
        self.killed: list[str] = []

    def endpoints(self, lag: float = 0) -> list[str]:
        """The ready pods' URLs, as a load balancer knows them that is `lag` seconds behind."""
        return next(urls for when, urls in reversed(self._endpoints) if when <= time.monotonic() - lag)

    def logs(self) -> str:
        return "".join(process.log() for process, _ in self._running.values())

    def __enter__(self) -> "Node":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        for process, _host in self._running.values():
            process.kill()

    def _follow(self) -> None:
        with httpx.Client(trust_env=False, timeout=3) as probes:
            while not self._done.wait(0.3):
                ready = [self._update(pod, probes) for pod in self._cluster.api.get(_PODS).json()["items"]]
                self._endpoints.append((time.monotonic(), [url for url in ready if url]))

    def _update(self, pod: Pod, probes: httpx.Client) -> str | None:
        """Returns the pod's URL, if it is ready."""
        api, name, (container,) = self._cluster.api, pod["metadata"]["name"], pod["spec"]["containers"]
        if name not in self._running:
            api.post(f"{_PODS}/{name}/binding", json={"metadata": {"name": name}, "target": {"name": "node"}})
            self._start(name, container)
        process, host = self._running[name]
        status, url = process.process.poll(), None
        if "deletionTimestamp" in pod["metadata"]:
            self._stop(name, process, pod["spec"]["terminationGracePeriodSeconds"])
        elif "readinessProbe" in container:
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            checks = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
            with suppress(httpx.TransportError):
                if all(probes.get(f"http://{host}:{ports[get['port']]}{get['path']}").is_success for get in checks):
                    url = f"http://{host}:{ports[self._service_port]}"
        phase = {None: "Running", 0: "Succeeded"}.get(status, "Failed")
        report = {"status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(bool(url))}]}}
        api.patch(f"{_PODS}/{name}/status", json=report, headers={"Content-Type": "application/merge-patch+json"})
        return url

    @cached_property
    def _service_port(self) -> str:
        """It is kept, because pods outlive the service when the chart is removed."""
        (service,) = self._cluster.api.get(f"/api/v1/namespaces/{NAMESPACE}/services").json()["items"]
        return service["spec"]["ports"][0]["targetPort"]

    def _start(self, name: str, container: Pod) -> None:
        folder, host = self._folder / name, next(self._hosts)
        folder.mkdir()
        environment = {"TMPDIR": str(folder)}
        for variable in container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                held = self._cluster.get("secret", source["name"])["data"]
                if source["key"] in held or not source["optional"]:
                    environment[variable["name"]] = b64decode(held[source["key"]]).decode()
            else:
                environment[variable["name"]] = variable["value"]
        arguments = [part.replace("0.0.0.0", host).replace("=/tmp/", f"={folder}/") for part in container["args"]]
        self._running[name] = Process([*NOWNEXT, *arguments], folder, environment).launch(), host

    def _stop(self, name: str, process: Process, grace_seconds: int) -> None:
        if name not in self._stopping:
            self._stopping[name] = time.monotonic()
            process.process.terminate()
        if process.process.poll() is not None:
            self._cluster.api.delete(f"{_PODS}/{name}", params={"gracePeriodSeconds": 0})
        elif time.monotonic() > self._stopping[name] + grace_seconds:
            self.killed.append(name)
            process.kill()
