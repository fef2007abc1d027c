"""The alerts, as promtool evaluates them on made-up series."""

import json
import re
import subprocess

import pytest
import yaml

from support.compose import ROOT
from support.processes import program

OWN = {"namespace": "shop", "service": "eu-nownext"}
NEIGHBOURS = [{"namespace": "shop", "service": "us-nownext"}, {"namespace": "staging", "service": "eu-nownext"}]
HEALTHY = {"up": "1x30", "nownext_ready": "1x30", "nownext_store_up": "1x30", "nownext_store_full": "0x30"}
FAULTS = [
    ({}, []),
    ({"up": "0x30"}, ["NownextDown"]),
    (dict.fromkeys(HEALTHY, "1 1 stale"), ["NownextDown"]),
    ({"nownext_ready": "0x30"}, ["NownextNotReady"]),
    ({"nownext_ready": "0x5 1x25"}, []),
    ({"nownext_store_up": "0x30"}, ["NownextStoreDown"]),
    ({"nownext_store_up": "0x30", "nownext_store_full": "1x30"}, ["NownextStoreFull"]),
    ({"nownext_store_losses_total": "0x14 1x15"}, ["NownextStoreLostWrites"]),
    ({"nownext_journal_up": "0x30"}, ["NownextJournalDown"]),
    ({"nownext_journal_lost_lists_total": "0x14 1x15"}, ["NownextJournalLostLists"]),
    ({"nownext_journal_catching_up": "1x30"}, ["NownextJournalBehind"]),
    ({"nownext_retrain_failed": "1x30"}, ["NownextRetrainFailed"]),
]


def plain_rules():
    return yaml.safe_load((ROOT / "docker" / "prometheus" / "alerts.yml").read_text())


@pytest.fixture(scope="module")
def chart_rules():
    flags = "--namespace=shop", "--set=prometheus.enabled=true", "--show-only=templates/prometheus.yaml"
    command = [program("helm"), "template", "eu", ROOT / "docker" / "helm", *flags]
    objects = yaml.safe_load_all(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return next(each["spec"] for each in objects if each["kind"] == "PrometheusRule")


def series(fault, labels):
    selector = ",".join(f'{name}="{value}"' for name, value in {"job": "nownext", "instance": "a", **labels}.items())
    return [{"series": f"{name}{{{selector}}}", "values": values} for name, values in (HEALTHY | fault).items()]


def case(inputs, alerts, labels):
    """After twenty minutes, just these alerts fire, and they have these labels."""
    expression = f'count by (alertname, {", ".join(labels)}) (ALERTS{{alertstate="firing"}})'
    written = "".join(f',{name}="{value}"' for name, value in labels.items())
    samples = [{"labels": f'{{alertname="{alert}"{written}}}', "value": 1} for alert in alerts]
    check = {"expr": expression, "eval_time": "20m", "exp_samples": samples}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def run_promtool(folder, rules, cases):
    (folder / "rules.yml").write_text(json.dumps(rules))
    (folder / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": cases}))
    command = [program("promtool"), "test", "rules", "test.yml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_alert_is_there_twice():
    names = [rule["alert"] for rule in plain_rules()["groups"][0]["rules"]]
    assert sorted(names) == sorted(set(names))


def test_each_fault_raises_its_own_alert(tmp_path):
    run_promtool(tmp_path, plain_rules(), [case(series(fault, {}), alerts, {}) for fault, alerts in FAULTS])


def test_a_release_alerts_on_its_own_faults_and_not_on_its_neighbours(tmp_path, chart_rules):
    def among_neighbours(own, theirs):
        return series(own, OWN) + [each for labels in NEIGHBOURS for each in series(theirs, labels)]

    own_faults = [case(among_neighbours(fault, {}), alerts, OWN) for fault, alerts in FAULTS]
    their_faults = [case(among_neighbours({}, fault), [], OWN) for fault, _ in FAULTS]
    run_promtool(tmp_path, chart_rules, own_faults + their_faults)


def test_the_chart_has_every_rule_and_limits_every_series_to_its_release(chart_rules):
    for plain, own in zip(plain_rules()["groups"][0]["rules"], chart_rules["groups"][0]["rules"], strict=True):
        names = re.findall(r"\b(up|nownext_\w+)\b", plain["expr"])
        assert re.findall(r'(\w+)\{namespace="shop",service="eu-nownext"', own["expr"]) == names != []
        assert own | {"expr": plain["expr"]} == plain | {"labels": plain["labels"] | OWN}
