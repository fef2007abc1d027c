"""No container engine is needed: compose checks its files, and their commands run as plain processes."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from nownext_core.errors import NownextError
from nownext_service.http.auth import Auth
from nownext_service.settings import ServeSettings
from nownext_service.store import DEFAULT_STORE
from support.compose import ROOT, services
from support.processes import NOWNEXT, Process, Redis, Server, eventually, free_port, program

pytestmark = pytest.mark.slow


def test_ports_stay_on_loopback_and_health_checks_order_the_start():
    stack = services()
    for service in stack.values():
        assert all("127.0.0.1" in str(port) for port in service.get("ports", []))
        for name, dependency in service.get("depends_on", {}).items():
            assert (dependency["condition"], "healthcheck" in stack[name]) == ("service_healthy", True)
    assert set(stack["nownext"]["depends_on"]) == {"redis"}


def test_your_files_and_keys_reach_the_service():
    names = "PUBLIC_KEY", "USER_SECRET", "ALLOW_ORIGIN", "PUBLIC_FIELDS", "PUBLIC_RATE", "TRUSTED_PROXIES"
    keys = {f"NOWNEXT_{name}": name.lower() for name in names}
    environment = services(LOG="/data/a.csv", ITEMS="/data/b.csv", **keys)["nownext"]["environment"]
    assert environment.items() >= {"NOWNEXT_LOG": "/data/a.csv", "NOWNEXT_ITEMS": "/data/b.csv", **keys}.items()


def test_the_gpu_override_asks_for_cuda_and_every_target_exists():
    gpu = services("docker/compose.gpu.yml")
    environment = gpu["nownext"]["environment"]
    assert environment["NOWNEXT_DEVICE"] == environment["NOWNEXT_TRAIN_DEVICE"] == "cuda"
    for service in (*gpu.values(), *services().values()):
        if "build" in service:
            users = [line for line in instructions(service["build"]["target"]) if line.startswith("USER")]
            assert (users, service["read_only"]) == (["USER 10001"], True)


def instructions(target):
    """The Dockerfile's lines for an image, after those of the stages that it builds on."""
    for stage in (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1:]:
        head, *lines = stage.splitlines()
        parent, _, name = head.partition(" AS ")
        if name == target:
            return lines if parent == "${BASE}" else instructions(parent) + lines
    raise AssertionError(f"There is no target {target}.")


@pytest.mark.parametrize("target", ["serve", "serve-gpu"])
def test_a_serving_image_keeps_its_store_in_a_volume_and_listens_beyond_loopback_only_with_keys(target, monkeypatch):
    def arguments(instruction):
        return [word for line in instructions(target) if line.startswith(instruction) for word in line.split()[1:]]

    env = dict(pair.split("=", 1) for pair in arguments("ENV "))
    store = Path(arguments("WORKDIR ")[-1], env.get("NOWNEXT_STORE", DEFAULT_STORE).removeprefix("sqlite:///"))
    assert str(store.parent) in arguments("VOLUME ")
    assert (env["NOWNEXT_HOST"], "NOWNEXT_NO_AUTH" in env) == ("0.0.0.0", False)
    monkeypatch.delenv("NOWNEXT_API_KEY", raising=False)
    with pytest.raises(NownextError, match="Set both NOWNEXT_API_KEY and NOWNEXT_ADMIN_KEY"):
        Auth(ServeSettings(models={}, host=env["NOWNEXT_HOST"]))


def test_everything_comes_back_after_a_reboot():
    assert {service.get("restart") for service in services().values()} == {"unless-stopped"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, demo_folder):
    """(the service, Prometheus's URL, Redis). Only addresses and mount points differ from the compose file."""
    folder, described = tmp_path_factory.mktemp("compose"), services()
    local = {"/models": f"{folder}/models", "/etc/prometheus": f"{folder}/etc", "=/prometheus": f"={folder}/tsdb"}
    local["/journal"] = f"{folder}/journal"
    local["0.0.0.0"] = "127.0.0.1"
    shutil.copytree(demo_folder[0], folder / "models")  # As on a second start. test_demo.py checks the first.

    def here(text):
        for theirs, ours in local.items():
            text = text.replace(theirs, ours)
        return text

    def command(name):
        return [here(part) for part in described[name]["command"]]

    def environment(name):
        return {variable: here(value or "") for variable, value in described[name]["environment"].items()}

    with ExitStack() as running:
        assert command("redis")[0] == "redis-server"
        redis = running.enter_context(Redis(folder, *command("redis")[1:]))
        local["redis:6379"] = f"127.0.0.1:{redis.port}"
        subprocess.run(
            [
                *described["redis"]["healthcheck"]["test"][1:2],
                "-p",
                str(redis.port),
                *described["redis"]["healthcheck"]["test"][2:],
            ],
            check=True,
        )

        server = running.enter_context(
            Server(folder, env=environment("nownext"), command=(*NOWNEXT, *command("nownext")))
        )
        local["127.0.0.1:8000"] = local["nownext:8000"] = f"127.0.0.1:{server.port}"
        subprocess.run([sys.executable, *map(here, described["nownext"]["healthcheck"]["test"][2:])], check=True)

        config = shutil.copytree(ROOT / "docker" / "prometheus", folder / "etc") / "prometheus.yml"
        config.write_text(here(config.read_text()).replace("15s", "1s").replace("5s", "1s"))
        address = f"127.0.0.1:{free_port()}"
        running.enter_context(
            Process([program("prometheus"), *command("prometheus"), f"--web.listen-address={address}"], folder)
        )
        yield server, f"http://{address}", redis


def query(prometheus, expression):
    reply = httpx.get(f"{prometheus}/api/v1/query", params={"query": expression}, trust_env=False)
    assert reply.status_code in (200, 503), reply.text
    return reply.json()["data"]["result"] if reply.status_code == 200 else []


def test_the_stack_serves_two_arms_and_prometheus_sees_them(stack):
    server, prometheus, _ = stack
    replies = [server.recommend(user_id=user) for user in range(1, 30)]
    assert {(reply["arm"], reply["source"]) for reply in replies} == {("order", "model"), ("time", "model")}
    eventually(lambda: len(query(prometheus, 'nownext_replies_total{source="model"} > 0')) == 2)


def test_another_sites_page_is_refused_though_no_key_is_set(stack):
    server, *_ = stack

    def statuses(**headers):
        calls = ("GET", "/history?user_id=nobody"), ("GET", "/models"), ("DELETE", "/history?user_id=nobody")
        return {server.http.request(method, path, headers=headers).status_code for method, path in calls}

    assert statuses(Host="other.example:8000", Origin="http://other.example:8000") == {403}
    assert statuses(Host="other.example:8000") == {403}  # A page sends no Origin when it reads from its own name.
    assert statuses(Host="localhost:8000", Origin="http://other.example") == {403}
    assert statuses(Host="localhost:8000", Origin="http://localhost:8000") == statuses(Host="nownext:8000") == {200}


def alert_rules():
    return yaml.safe_load((ROOT / "docker" / "prometheus" / "alerts.yml").read_text())["groups"][0]["rules"]


def test_promtool_accepts_the_rules_and_the_manual_covers_each():
    subprocess.run([program("promtool"), "check", "config", ROOT / "docker/prometheus/prometheus.yml"], check=True)
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert [rule["alert"] for rule in alert_rules() if rule["alert"] not in manual] == []


def test_every_panel_and_alert_has_data_and_an_outage_raises_its_alert(stack):
    server, prometheus, redis = stack
    panels = json.loads((ROOT / "docker" / "grafana" / "dashboards" / "nownext.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    expressions += [
        re.sub(r" (>|<|==) [0-9.]+$", "", part)
        for rule in alert_rules()
        for part in re.split(" or | unless ", rule["expr"])
        if not part.startswith("absent")
    ]

    def traffic_shows(expression):
        server.recommend(user_id=1)
        server.post("prometheus", ("101",))
        return query(prometheus, expression)

    for expression in expressions:
        eventually(lambda expression=expression: traffic_shows(expression))

    def alerts():
        return {alert["metric"]["alertname"] for alert in query(prometheus, "ALERTS")}

    assert alerts() <= {"NownextSlow"}  # That one depends on the machine.
    redis.call("CONFIG SET", "maxmemory", 1)
    eventually(lambda: "NownextStoreFull" in alerts())
    redis.kill()
    eventually(lambda: "NownextStoreDown" in alerts())
