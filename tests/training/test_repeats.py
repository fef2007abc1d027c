import random

import numpy as np
import pytest
import torch
from torch.nn import functional

from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_training.fit.learner import Objective
from nownext_training.setup.job import JobSpec, plan_job
from nownext_training.setup.weights import initial_network
from support.cli import NETWORK_ALONE, nownext
from support.logs import START, write_csv
from support.windows import inputs


@pytest.mark.parametrize(
    "choices", [{}, {"loss": "sampled"}, {"encoding": "relative-bias"}, {"encoding": "torope-split-kv"}], ids=str
)
def test_the_loss_is_the_cross_entropy_of_the_scores_that_are_served(tmp_path, choices):
    chance = random.Random(0)
    rows = [(user, chance.randrange(6), START + 3600 * hour) for user in range(30) for hour in range(4 + user % 5)]
    log = read_log(write_csv(tmp_path / "log.csv", rows), LogOptions())
    job = plan_job(JobSpec(log, LogOptions(), {"split": "leave-one-out", "dropout": 0.0, "max_lead": "0s", **choices}))
    sequences, network, generator = job.data.sequences, initial_network(job), np.random.default_rng(0)
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    starts, ends = sequences.epoch(generator)[0]
    ours = Objective(network, sequences)(sequences.batch(starts, ends, generator, torch.device("cpu")))

    items, times, plain = torch.from_numpy(sequences.items()), torch.from_numpy(sequences.times), 0
    cases = [(first, end + 1) for first, last in zip(starts, ends, strict=True) for end in range(first, last)]
    for start, target in cases:
        window = items[None, start:target]
        vector, repeat_scores = network.answer(
            inputs(window, times[None, start:target], torch.tensor([target - start]), times[[target]])
        )
        added = dict(zip(window[0].tolist(), repeat_scores[0], strict=True))
        scores = network.items.weight @ vector[0] + torch.stack([added.get(item, torch.zeros(())) for item in range(6)])
        plain += functional.cross_entropy(scores, items[target])
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(loss, list(network.parameters())) for loss in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_a_customers_usual_items_come_back_though_no_one_shares_them(tmp_path):
    chance = random.Random(0)
    usual = [chance.sample(range(3000), 8) for _ in range(300)]
    rows = [
        (user, own[t % 8], START + 3600 * t) for user, own in enumerate(usual) for t in chance.sample(range(99), 20)
    ]
    (tmp_path / "off.toml").write_text("repeats = false")
    log, found = write_csv(tmp_path / "log.csv", rows), []
    for name, flags in (("on", ()), ("off", ("--config", tmp_path / "off.toml"))):
        nownext("train", log, "--out", tmp_path / name, "--preset", "tiny", "--epochs", 2, *NETWORK_ALONE, *flags)
        found.append(nownext("evaluate", tmp_path / name, log, "--json").json()["hr@10"])
    assert found[0] > 0.85 > found[1]
