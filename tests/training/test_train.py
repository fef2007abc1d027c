import json
import signal
import subprocess
import sys

import pytest
import torch

from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.fit.learner import Learner
from nownext_training.run import WEIGHTS, Run
from support.cli import LEAVE_ONE_OUT, NETWORK_ALONE, nownext, refusal
from support.logs import DAY, SHOP_ITEMS, START, shop_rows, write_csv
from support.processes import NOWNEXT, Process, eventually, free_port


def train(log, run, *flags):
    return nownext("train", log, "--out", run, "--preset", "tiny", *NETWORK_ALONE, *LEAVE_ONE_OUT, *flags)


def weights(run):
    return (run / WEIGHTS).read_bytes()


def config(folder, text):
    (folder / "config.toml").write_text(text)
    return "--config", folder / "config.toml"


def test_a_run_keeps_its_settings_figures_and_plot(shop):
    record = json.loads((shop.run / "run.json").read_text())
    assert record["settings"]["encoding"] == "rote"
    assert record["epochs"][-1]["loss"] < record["epochs"][0]["loss"]
    assert record["card"]["metrics"]["hr@5"] > 0.9
    assert (shop.run / "epochs.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_seen_items_follow_the_share_of_repeats_and_it_is_said(tmp_path, shop_log, meal_log):
    assert "Repeats: 0% of events. Seen items are left out" in train(shop_log, tmp_path / "a", "--epochs", 1).err
    assert "Seen items are kept" in train(meal_log, tmp_path / "b", "--epochs", 1).err
    assert "Seen items are kept" in train(shop_log, tmp_path / "c", "--epochs", 1, "--keep-seen").err
    assert [Run(tmp_path / name).record().card.exclude_seen for name in "abc"] == [True, False, False]


def test_the_same_seed_gives_the_same_model(tmp_path, shop_log):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(shop_log, tmp_path / name, "--epochs", 2, "--seed", seed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@pytest.mark.slow
def test_early_stopping_keeps_the_best_epoch(tmp_path, meal_log):
    flags = ("--encoding", "index-rope", *config(tmp_path, "patience = 2"))
    train(meal_log, tmp_path / "long", "--epochs", 50, *flags)
    record = Run(tmp_path / "long").record()
    assert len(record.epochs) == record.best_epoch().epoch + 2 < 50
    train(meal_log, tmp_path / "short", "--epochs", record.best_epoch().epoch, *flags)
    assert weights(tmp_path / "long") == weights(tmp_path / "short")


def test_held_out_items_do_not_reach_the_weights(tmp_path):
    rows = list(shop_rows())
    last_rows = {user: position for position, (user, _, _) in enumerate(rows)}.values()
    changed = [
        (u, "i0" if position in last_rows else i, t + DAY * (position in last_rows))
        for position, (u, i, t) in enumerate(rows)
    ]
    fixed = config(tmp_path, 'span = "99w"\nmax_wavelength = "400w"\nexclude_seen = false')
    for name, log in (("a", rows), ("b", changed)):
        train(write_csv(tmp_path / f"{name}.csv", log), tmp_path / name, "--epochs", 2, *fixed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


@pytest.mark.slow
@pytest.mark.parametrize("killed_at", ["Epoch 3:", "Refit 1 of"])
def test_resume_after_a_kill_ends_where_an_unbroken_run_does(tmp_path, shop_log, killed_at):
    flags = ("--preset", "tiny", "--epochs", 12, *config(tmp_path, 'loss = "sampled"\nnegatives = 20'))
    nownext("train", shop_log, "--out", tmp_path / "unbroken", *flags)
    command = [*NOWNEXT, "train", shop_log, "--out", tmp_path / "killed", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(killed_at in line for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    assert not Run(tmp_path / "killed").record().finished
    resumed = nownext("train", shop_log, "--out", tmp_path / "killed", *flags, "--resume")
    assert "Epoch 1:" not in resumed.err
    assert weights(tmp_path / "killed") == weights(tmp_path / "unbroken")
    assert Run(tmp_path / "killed").record().card == Run(tmp_path / "unbroken").record().card


def test_resume_refuses_another_log_or_other_settings(shop, meal_log):
    flags = ("--out", shop.run, "--preset", "tiny", "--encoding", "rote", "--resume")
    assert "another log" in refusal("train", meal_log, *flags)
    assert "seed was 0" in refusal("train", shop.log, *flags, "--seed", 5)


@pytest.mark.slow
def test_from_carries_on_with_new_items(tmp_path, shop):
    newcomers = [
        (f"n{u}", item, START + t * DAY) for u in range(60) for t, item in enumerate(["i1", "new", "i5", "i6", "i7"])
    ]
    log = write_csv(tmp_path / "newer.csv", [*shop_rows(), *newcomers])
    nownext("train", log, "--out", tmp_path / "continued", "--from", shop.run, "--epochs", 1, *LEAVE_ONE_OUT)
    train(log, tmp_path / "afresh", "--encoding", "rote", "--epochs", 1)
    continued, afresh = Run(tmp_path / "continued"), Run(tmp_path / "afresh")
    assert continued.vocabulary().ids == [*sorted(SHOP_ITEMS), "new"]
    assert continued.catalogue()["007"].title == "Title of 007"
    assert continued.record().epochs[0].loss < 0.7 * afresh.record().epochs[0].loss
    assert "keeps the earlier model's encoding" in refusal(
        "train", log, "--out", tmp_path / "other", "--from", shop.run, "--encoding", "index-ape"
    )


@pytest.mark.slow
def test_refit_learns_the_newest_items_and_keeps_the_honest_figures(tmp_path):
    walks = [[*(f"i{user % 50 + step}" for step in range(4)), "new"] for user in range(200)]
    rows = [(user, item, START + t * DAY) for user, walk in enumerate(walks) for t, item in enumerate(walk)]
    log = write_csv(tmp_path / "log.csv", [*rows, *shop_rows()])
    train(log, tmp_path / "plain")
    train(log, tmp_path / "refit", "--refit")
    assert (
        nownext("evaluate", tmp_path / "refit", log, "--json").out
        == nownext("evaluate", tmp_path / "plain", log, "--json").out
    )
    card, log = Run(tmp_path / "plain").record().card, read_log(log, LogOptions())
    cases = card.split_log(log).test
    cases = cases[log.items[cases.targets] == log.item_ids.index("new")]
    models = (Run(tmp_path / name).model() for name in ("plain", "refit"))
    plain, refit = (summarise(Replay(model, log).ranks(cases).ranks) for model in models)
    assert plain["ndcg@5"] < 0.5 < refit["ndcg@5"]


@pytest.mark.slow
@pytest.mark.thorough
def test_two_processes_take_the_same_steps_as_one(tmp_path, shop_log):
    # With a split by time, each process would draw its own targets.
    no_chance = (*LEAVE_ONE_OUT, *config(tmp_path, 'dropout = 0\nprecision = "float32"'))
    flags = ("--preset", "tiny", "--epochs", 2, "--refit", *no_chance)
    nownext("train", shop_log, "--out", tmp_path / "one", *flags)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={free_port()}", "-m", "nownext", "train", shop_log, "--out", "two", *flags]
    with Process(command, tmp_path, {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}) as both:
        eventually(lambda: both.process.poll() is not None, patience=240)
    assert both.process.returncode == 0, both.log()
    assert both.log().count("Epoch 1: loss") == 1
    one, two = (Run(tmp_path / name).tensors(WEIGHTS) for name in ("one", "two"))
    torch.testing.assert_close(one["items.weight"], two["items.weight"], atol=1e-3, rtol=0)


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_epoch(tmp_path, shop_log, monkeypatch):
    train_epoch = Learner.train_epoch

    def diverge_in_the_third(learner, epoch, report):
        if epoch == 3:
            learner.network.items.weight.data[0] = torch.inf
        return train_epoch(learner, epoch, report)

    monkeypatch.setattr(Learner, "train_epoch", diverge_in_the_third)
    assert "NaN in epoch 3" in refusal("train", shop_log, "--out", tmp_path / "run", "--preset", "tiny", "--no-refit")
    record, state = Run(tmp_path / "run").checkpoint()
    assert len(record.epochs) == 2
    assert all(tensor.isfinite().all() for tensor in state.values())
    assert nownext("evaluate", tmp_path / "run", shop_log, "--json").json()["hr@10"] > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("items", "loss"), [(200, "full"), (30_004, "sampled")])
def test_the_loss_is_chosen_by_the_catalogues_size(tmp_path, items, loss):
    rows = [(item // 400, item, START + item) for item in range(items)]
    assert f"{loss} softmax" in train(write_csv(tmp_path / "log.csv", rows), tmp_path / "run", "--epochs", 1).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--encoding", "rope"), "no encoding 'rope'. Choose from index-ape"),
        (("--preset", "huge"), "no preset 'huge'"),
        (("--epochs", 0), "epochs"),
        (("--resolution", "daily"), "not a duration"),
        (("--types", "click"), "no events of type click"),
        (("--device", "tpu"), "Use cpu, cuda"),
        (("--items", "absent.csv"), "no file absent.csv"),
        (("--config", "absent.toml"), "absent.toml"),
        (("--from", "absent"), "absent is not a run"),
        (("--time-col", "when"), "no column 'when'"),
    ],
)
def test_a_mistaken_flag_is_named_and_leaves_nothing_behind(tmp_path, shop_log, flags, cause):
    assert cause in refusal("train", shop_log, "--out", tmp_path / "run", *flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("widht = 64", "unknown keys: widht"),
        ('width = "64"', "width: Input should be a valid integer"),
        ("width = 65", "multiple"),
        ("periods = [86400]", "not a duration"),
        ("width = ", "not TOML"),
    ],
)
def test_a_mistaken_config_is_named(tmp_path, shop_log, text, cause):
    assert cause in refusal("train", shop_log, "--out", tmp_path / "run", *config(tmp_path, text))


def test_an_existing_run_is_never_overwritten(shop):
    assert "already exists" in refusal("train", shop.log, "--out", shop.run)


def test_a_log_too_small_to_split_is_refused(tmp_path):
    log = write_csv(tmp_path / "log.csv", [(1, "a", START), (1, "b", START + 1)])
    assert "too small" in refusal("train", log, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_without_cuda_training_stops_with_the_cause(tmp_path, shop_log):
    assert "CUDA" in refusal("train", shop_log, "--out", tmp_path / "run", "--device", "cuda")
