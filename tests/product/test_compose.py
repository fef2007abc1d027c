"""No container engine is needed: compose checks its files, and their commands run as plain processes."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
import yaml

from support.compose import ROOT, services
from support.processes import NOWNEXT, Process, Redis, Server, eventually, free_port, program

pytestmark = pytest.mark.slow


def test_ports_stay_on_loopback_and_health_checks_order_the_start():
    stack = services()
    for service in stack.values():
        assert all("127.0.0.1" in str(port) for port in service.get("ports", []))
        for name, dependency in service.get("depends_on", {}).items():
            expected = "service_healthy" if "healthcheck" in stack[name] else "service_completed_successfully"
            assert dependency["condition"] == expected
    assert set(stack["nownext"]["depends_on"]) == {"redis", "prepare"}
    assert services(LOG="/data/a.csv")["prepare"]["environment"]["NOWNEXT_DEMO_DATA"] == "/data/a.csv"


def test_the_gpu_override_asks_for_cuda_and_every_target_exists():
    gpu = services("docker/compose.gpu.yml")
    assert (
        gpu["nownext"]["environment"]["NOWNEXT_DEVICE"]
        == gpu["prepare"]["environment"]["NOWNEXT_DEMO_DEVICE"]
        == "cuda"
    )
    stages = (ROOT / "docker" / "Dockerfile").read_text().split("\nFROM ")
    assert ["\nUSER 10001" in stage for stage in stages if stage.startswith("${BASE} AS base\n")] == [True]
    for service in (*gpu.values(), *services().values()):
        if "build" in service:
            (stage,) = (stage for stage in stages if stage.startswith(f"base AS {service['build']['target']}\n"))
            assert ("\nUSER" in stage, service["read_only"]) == (False, True)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, demo_folder):
    """(the service, Prometheus's URL, Redis). Only addresses and mount points differ from the compose file."""
    folder, described = tmp_path_factory.mktemp("compose"), services()
    local = {"/models": f"{folder}/models", "/etc/prometheus": f"{folder}/etc", "=/prometheus": f"={folder}/tsdb"}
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

        prepare = running.enter_context(Process([*NOWNEXT, *command("prepare")], folder, environment("prepare")))
        assert prepare.process.wait(600) == 0, prepare.log()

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
    expressions += [re.sub(r" (>|<|==) [0-9.]+$", "", rule["expr"]) for rule in alert_rules()]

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
