import json
import math
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from nownext_core.bundle.manifest import read_manifest
from nownext_core.data.times import DAY
from nownext_core.evaluation.glossary import BASELINES
from nownext_training.comparison import report
from nownext_training.comparison.probes import probe
from nownext_training.comparison.statistics import paired_difference
from support.cli import LEAVE_ONE_OUT, NETWORK_ALONE, nownext, refusal
from support.logs import START, write_csv
from support.networks import network_for, random_history
from support.processes import Server
from support.windows import windows_of

TRAINING_DOCS = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
BASELINES_IN_DOCS = TRAINING_DOCS.partition("| Baseline | Lists |")[2].partition("\n\n")[0]


@pytest.mark.slow
@pytest.mark.thorough
def test_compare_finds_a_planted_gain_resumes_and_ends_with_commands_that_work(
    tmp_path, meal_log, smallest, monkeypatch
):
    out = tmp_path / "<b> & out"
    command = (
        "compare",
        meal_log,
        "--encodings",
        "torope-split-dim,index-rope",
        *smallest,
        "--epochs",
        8,
        "--out",
        out,
    )
    first = nownext(*command, "--seeds", 3)
    summary = json.loads((out / "comparison.json").read_text())
    assert "torope-split-dim is better than index-rope" in summary["verdict"]
    assert summary["verdict"] in first.out
    timed = summary["encodings"]["torope-split-dim"]
    gain = timed["ndcg@10"]["mean"] - summary["encodings"]["index-rope"]["ndcg@10"]["mean"]
    assert timed["difference"]["mean"] == pytest.approx(gain)
    assert max(timed["time_bands"], key=lambda band: band[1])[0] == pytest.approx(DAY)
    page = (out / "report.html").read_text()
    assert "&lt;b&gt; &amp; out" in page
    assert not re.search(r"<b>|<script|<link|https?:", page)

    shutil.rmtree(out / "index-rope-2")  # As if it had been killed before the last trial.
    again = nownext(*command, "--seeds", 3)
    assert (again.out, again.err.count("Epoch 1: loss")) == (first.out, 1)
    assert "One seed cannot tell" in nownext(*command, "--seeds", 1).out

    assert page.index("is better than") < page.index("<table>")
    changed = refusal(*command, "--seeds", 1, "--keep-seen", "--stamp", "event")
    assert ("another --out" in changed, "--resume" in changed) == (True, False)

    monkeypatch.chdir(tmp_path)
    *steps, serve = (shlex.split(line) for line in summary["commands"])
    for step in steps:
        nownext(*step[1:])
    with Server(tmp_path, *serve[2:]) as server:
        assert set(server.ask("GET", "/readyz")["models"]) == {"torope-split-dim", "index-rope"}
        assert server.recommend(user_id=meal_log.read_text().splitlines()[1].split(",")[0])["source"] == "model"


@pytest.mark.thorough
def test_encodings_that_know_the_same_show_no_measurable_difference(tmp_path, meal_log, smallest):
    flags = ("--encodings", "index-rope,index-ape", "--seeds", 2, *smallest, "--epochs", 2)
    assert "no measurable difference" in nownext("compare", meal_log, *flags, "--out", tmp_path).out


def test_the_report_explains_its_measures_baselines_and_protocol(groceries, monkeypatch):
    monkeypatch.setattr(report, "_plots", lambda _: b"")
    metrics = read_manifest(groceries.bundle).metrics
    counts = {"seeds": 3, "cases": 10, "later_cases": 5}
    texts = {"verdict": "", "log": "", "control": "index-rope", "commands": []}
    page = report.render({**metrics, **counts, **texts, "encodings": {}})
    for name in ("test NDCG@10", "HR@10", "stamp request", "split time", *metrics["baselines"]):
        assert f"<dt>{name}</dt>" in page
    assert set(re.findall(r"^\| `(\w+)` \|", BASELINES_IN_DOCS, re.MULTILINE)) == BASELINES.keys()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--encodings", "rote"), "two different"),
        (("--encodings", "rote,rope"), "'rope'"),
        (("--control", "x"), "--control"),
    ],
)
def test_mistakes_are_refused_before_any_training(tmp_path, meal_log, flags, cause):
    assert cause in refusal("compare", meal_log, "--out", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("user_noise", "seed_noise"), [(1, 0), (0, 0.1), (1, 0.1)])
def test_the_interval_covers_the_truth_whether_users_or_seeds_make_the_noise(user_noise, seed_noise):
    random, users, covered = np.random.default_rng(0), np.repeat(np.arange(100), 5), []
    for _ in range(3000):
        noise = user_noise * random.normal(size=100)[users] + seed_noise * random.normal(size=(3, 1))
        _, low, high = paired_difference(0.5 + noise, np.zeros((3, 500)), users)
        covered.append(low <= 0.5 <= high)
    assert 0.93 <= np.mean(covered) <= 0.995


def test_even_attention_has_the_distance_and_entropy_of_a_uniform_choice():
    network = network_for("torope-split-kv")
    network.blocks[1].query.weight.zero_()
    items, times, _, request = random_history(batch=2)
    found = probe(network, windows_of(*(part.numpy() for part in (items, times, torch.tensor([4, 8]), request))))
    assert found["distance"][1] == pytest.approx((1.5 + 3.5) / 2)
    assert found["entropy"][0] < found["entropy"][1] == pytest.approx((math.log(4) + math.log(8)) / 2)


def test_train_warns_when_a_baseline_wins(tmp_path):
    rows = [(user, f"own{user}", START + 3600 * t) for user in range(400) for t in range(5)]
    (tmp_path / "idle.toml").write_text("learning_rate = 1e-9\nrepeats = false")
    flags = ("--preset", "tiny", "--epochs", 1, "--config", tmp_path / "idle.toml", *NETWORK_ALONE, *LEAVE_ONE_OUT)
    result = nownext("train", write_csv(tmp_path / "log.csv", rows), "--out", tmp_path / "run", *flags)
    assert "loses to the baseline own_frequent" in result.err
    assert "loses to the baseline popular" not in result.err
