import pytest
import torch
from torch.nn import functional

from nownext_training.fit.losses import FullSoftmax, SampledSoftmax
from nownext_training.model.network import Dropout, IdItems


def problem(targets, items):
    torch.manual_seed(0)
    states, vectors = torch.randn(targets, 8, requires_grad=True), IdItems(items, 8, _weight=torch.randn(items, 8) / 3)
    return states, vectors, torch.randint(items, (targets,))


@pytest.mark.parametrize("loss", [FullSoftmax(), SampledSoftmax(torch.ones(5000), negatives=10_000)])
def test_loss_and_gradients_equal_plain_cross_entropy(loss):
    states, vectors, targets = problem(1500, 5000)  # More than one chunk.
    ours, plain = (
        loss(states, vectors, targets),
        functional.cross_entropy(states @ vectors.weight.T, targets, reduction="sum"),
    )
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(total * 0.5, (states, vectors.weight)) for total in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_frequency_correction_makes_a_skewed_sample_stand_for_the_catalogue():
    states, vectors, targets = problem(20, 5000)
    loss = SampledSoftmax(vectors.weight[:, 0].detach().mul(6).exp() * 20, negatives=500)
    sampled = torch.stack([loss(states, vectors, targets) for _ in range(100)]).mean()
    torch.testing.assert_close(sampled, FullSoftmax()(states, vectors, targets), rtol=0.003, atol=0)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(999, 101))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
