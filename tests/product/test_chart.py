"""What the Helm chart renders. benchmarks/chart.py installs it on a real API server."""

import json
import subprocess
from importlib.metadata import version

import pytest
import yaml

from support.compose import ROOT
from support.processes import NOWNEXT, Redis, Server, program

CHART = ROOT / "docker" / "helm"


def helm(values):
    command = [program("helm"), "template", "shop", CHART, "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rendered(**values):
    done = helm(values)
    assert done.returncode == 0, done.stderr
    return {found["kind"]: found for found in yaml.safe_load_all(done.stdout)}


def container(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]


def test_the_defaults():
    objects = rendered()
    kinds = "CronJob Deployment HorizontalPodAutoscaler PodDisruptionBudget Service ServiceAccount"
    assert sorted(objects) == kinds.split()
    assert container(objects)["image"] == f"nownext-serve:{version('nownext')}"
    job_labels = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"]
    assert not objects["Service"]["spec"]["selector"].items() <= job_labels.items()
    assert "at least one" in helm({"models": []}).stderr


def test_servers_and_retraining_share_a_journal():
    def places(**values):
        objects = rendered(modelsDir="s3://shop/models/", **values)
        (job,) = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
        envs = [{each["name"]: each.get("value") for each in one["env"]} for one in (container(objects), job)]
        return {(env.get("NOWNEXT_JOURNAL"), env.get("NOWNEXT_NO_JOURNAL")) for env in envs}

    assert places() == {("s3://shop/models/.journal", None)}
    assert places(journal={"url": "s3://shop/journal"}) == {("s3://shop/journal", None)}
    assert places(journal={"enabled": False}) == {(None, "true")}


def test_a_release_gives_its_namespace_to_servers_and_retraining():
    objects = rendered(modelsDir="s3://shop/models/", namespace="de")
    (job,) = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    for one in (container(objects), job):
        assert {"name": "NOWNEXT_NAMESPACE", "value": "de"} in one["env"]
    assert "--model=main=s3://shop/models/@de/first" in container(objects)["args"]


def test_the_secret_may_have_the_keys_for_web_pages():
    secrets = [each["valueFrom"]["secretKeyRef"] for each in container(rendered())["env"] if "valueFrom" in each]
    is_optional = {secret["key"]: secret["optional"] for secret in secrets}
    assert is_optional["NOWNEXT_PUBLIC_KEY"] is is_optional["NOWNEXT_USER_SECRET"] is True
    assert is_optional["NOWNEXT_STORE"] is is_optional["NOWNEXT_API_KEY"] is is_optional["NOWNEXT_ADMIN_KEY"] is False


def test_values_stay_text():
    env = {"A": 'a: "b" # c\n{{ d }}', "B": 10_000_000, "C": False}
    found = {each["name"]: each.get("value") for each in container(rendered(env=env))["env"]}
    assert [found[name] for name in env] == [env["A"], "10000000", "false"]


@pytest.mark.slow
def test_the_rendered_command_serves(tmp_path, bundles, empty_redis):
    models = [{"name": "a", "bundle": "shop"}, {"name": "b", "bundle": str(bundles / "meals"), "weight": 0}]
    serve = container(rendered(modelsDir=str(bundles), models=models, journal={"url": str(tmp_path / "journal")}))
    secret = {"NOWNEXT_STORE": empty_redis.url, "NOWNEXT_API_KEY": "a" * 32, "NOWNEXT_ADMIN_KEY": "b" * 32}
    env = {each["name"]: each.get("value") or secret.get(each["name"], "") for each in serve["env"]}
    command = *NOWNEXT, *(part.replace("0.0.0.0", "127.0.0.1") for part in serve["args"])
    with Server(tmp_path, env=env, command=command) as server:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            server.ask("GET", serve[probe]["httpGet"]["path"])
        server.http.headers["Authorization"] = f"Bearer {secret['NOWNEXT_API_KEY']}"
        assert {server.recommend(user_id=user)["arm"] for user in range(20)} == {"a"}


@pytest.mark.slow
def test_a_pod_with_a_wrong_password_gets_no_traffic_and_is_not_restarted(tmp_path, demo_folder):
    serve = container(rendered(modelsDir=str(demo_folder[0] / "bundles"), models=[{"name": "a", "bundle": "time"}]))
    command = *NOWNEXT, *(part.replace("0.0.0.0", "127.0.0.1") for part in serve["args"])
    with Redis(tmp_path, "--requirepass", "right") as redis:
        server = Server(tmp_path, env={"NOWNEXT_STORE": redis.url.replace("//", "//:wrong@")}, command=command)

        def status(probe):
            return server.http.get(serve[probe]["httpGet"]["path"]).status_code

        server.ready = lambda: status("startupProbe") == 200
        with server:
            assert (status("livenessProbe"), status("readinessProbe")) == (200, 503)
