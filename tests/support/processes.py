"""Real Redis and nownext processes on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from support.forking import Forked

NOWNEXT = (sys.executable, "-m", "nownext")
# A port is free until its server has started, so test processes that run side by side must not share any.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(12_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_PORTS_GIVEN = set()


def free_port():
    """Below the ports that the system gives to outgoing connections, one of which could take it before it is used."""
    while True:
        port = secrets.choice(_PORTS)
        if port not in _PORTS_GIVEN:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _PORTS_GIVEN.add(port)
                return port


def eventually(condition, patience=60):
    """The condition's first true value. The patience only stops a hang; it measures nothing."""
    deadline = time.monotonic() + patience
    while True:
        with suppress(httpx.TransportError, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.03)


def program(name):
    """The path of a program that tests need. Without it they are skipped, but never in CI."""
    return shutil.which(name) or missing(f"{name} IS NOT INSTALLED")


def missing(problem):
    """Skips the test, but fails it in CI."""
    message = f"{problem}, so the tests that need it did not run."
    (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


class Process:
    def __init__(self, command, folder, env=None):
        self.command, self.folder, self.env = [str(part) for part in command], folder, env or {}
        self.log_file = folder / f"{free_port()}-{time.monotonic_ns()}.log"

    def launch(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NOWNEXT_")}
        if self._can_fork():
            self.process = Forked(self.command[len(NOWNEXT) :], self.folder, {**inherited, **self.env}, self.log_file)
            return self
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env={**inherited, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def _can_fork(self):
        """Several workers, and any environment of its own, need a server that starts from nothing."""
        is_server = self.command[: len(NOWNEXT) + 1] == [*NOWNEXT, "serve"]
        return is_server and "--workers" not in self.command and not self.env

    def start(self):
        def is_ready():
            assert self.process.poll() is None, self.log()
            return self.ready()

        try:
            self.launch()
            eventually(is_ready, patience=240)
        except BaseException:
            self.kill()
            raise
        return self

    def ready(self):
        return True

    def log(self):
        return self.log_file.read_text()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        """kill -9, for the process and any workers."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):  # A fork may not have its group yet.
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Redis(Process):
    def __init__(self, folder, *options, port=None):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        folder = folder / f"redis-{self.port}"
        folder.mkdir(exist_ok=True)
        defaults = ["--port", self.port, "--bind", "127.0.0.1", "--save", ""]
        super().__init__([program("redis-server"), *defaults, *options], folder)

    def call(self, *command):
        with redis.Redis("127.0.0.1", self.port, socket_timeout=5, retry=None) as client:
            return client.execute_command(*command)

    def ready(self):
        try:
            return self.call("PING")
        except redis.AuthenticationError:
            return True


class Server(Process):
    """`nownext serve`, or any other command that takes --port and serves the same routes."""

    def __init__(self, folder, *arguments, env=None, command=(*NOWNEXT, "serve")):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        super().__init__([*command, *arguments, "--port", self.port], folder, env)

    def ready(self):
        return self.http.get("/readyz", timeout=1).status_code == 200

    def ask(self, method, path, body=None, **options):
        reply = self.http.request(method, path, json=body, **options)
        assert reply.is_success, reply.text
        return reply.json()

    def recommend(self, **body):
        return self.ask("POST", "/recommend", body)

    def top(self, **body):
        return [item["item_id"] for item in self.recommend(**body)["items"]]

    def post(self, user_id, *events):
        """An event is a tuple of the first few of these fields."""
        fields = ("item_id", "timestamp", "type", "value", "timezone")
        body = [{"user_id": user_id, **dict(zip(fields, event, strict=False))} for event in events]
        return self.ask("POST", "/events", {"events": body})

    def history(self, user_id):
        return self.ask("GET", "/history", params={"user_id": user_id})["events"]

    def wait_for_journal(self):
        """Wait until the store and the journal have caught up with each other."""
        eventually(lambda: self.ask("GET", "/readyz")["journal"] == "ok")

    def stop(self):
        self.signal(signal.SIGTERM)
        self.process.wait(120)

    def report(self, name):
        return self.ask("GET", f"/experiments/{name}/report")

    def memory(self):
        """Resident megabytes."""
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"nownext_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def __exit__(self, *_):
        self.http.close()
        self.kill()


class Unready(Server):
    """A server that has started once it answers, though /readyz may be 503."""

    def ready(self):
        return self.http.get("/healthz", timeout=1).status_code == 200
