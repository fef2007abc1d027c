"""Fitting the second stage's layers, by a softmax over each request's candidates."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nownext_core.model.layers import Layers
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import progress_bar

_WIDTHS = 32, 16
_CANDIDATES_A_STEP, _MOST_CHECKS, _PATIENCE = 8192, 60, 8
_HELD_OUT = 8  # One user in so many.
_LEAST_SPREAD = 0.02  # A nearly constant feature would get weights so large that rounding changes scores.


class Choice(NamedTuple):
    """One request. Its `rest` are the candidates that these layers do not score, taken together."""

    user: int
    base_scores: Floats
    features: Floats  # [candidates, features]
    hits: Floats
    penalties: Floats  # The weight of each candidate's squared correction.
    rest_score: float = -1e4
    rest_hits: float = 0


class _Trained(nn.Module):
    """Layers.corrections, on standardised features. It starts at zero, and so as the network alone."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, _WIDTHS[0]), nn.Linear(*_WIDTHS)
        self.last, self.direct = nn.Parameter(torch.zeros(_WIDTHS[1])), nn.Parameter(torch.zeros(features))

    def forward(self, features: Tensor) -> Tensor:
        corrections: Tensor = self.second(self.first(features).relu()).relu() @ self.last + features @ self.direct
        return corrections


def fit_layers(choices: Sequence[Choice], seed: int) -> Layers | None:
    """Overwrites the features. Some users are held out, to tell when to stop. None if there are too few."""
    distinct, users = np.unique([choice.user for choice in choices], return_inverse=True)
    if len(distinct) < 2 * _HELD_OUT:
        return None
    random = np.random.default_rng(seed)
    order, is_held_out = random.permutation(len(choices)), random.permutation(len(distinct))[users] % _HELD_OUT == 0
    sample = np.concatenate([choices[place].features for place in order[:1000]])
    bounds = np.stack([end([end(choice.features, axis=0) for choice in choices], axis=0) for end in (np.min, np.max)])
    mean, varies = sample.mean(axis=0), bounds[1] > bounds[0]
    spread = np.maximum(sample.std(axis=0), (bounds[1] - bounds[0]) / 10 + 1e-6).clip(min=_LEAST_SPREAD)
    scale = np.where(varies, 1 / spread, 0).astype("f4")
    for choice in choices:
        choice.features[:] = (choice.features - mean) * scale
    training, held_out = ([choices[place] for place in order[is_held_out[order] == out]] for out in (False, True))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = _train(_Trained(len(mean)), training, held_out, random)
    found = {name: weight.numpy() for name, weight in layers.state_dict().items()}
    first, second = found["first.weight"] * scale, found["second.weight"]
    first_bias, last, direct = found["first.bias"] - first @ mean, found["last"], found["direct"] * scale
    second_bias = found["second.bias"] + second @ first_bias
    constant = np.array([last @ second_bias - direct @ mean])
    return Layers.of(
        [bounds[:, :, None], first, -first_bias[:, None], second, -second_bias[:, None], last, direct, constant]
    )


def _train(layers: _Trained, training: list[Choice], held_out: list[Choice], random: np.random.Generator) -> _Trained:
    average, best = copy.deepcopy(layers).requires_grad_(False), copy.deepcopy(layers)
    optimizer = torch.optim.AdamW(layers.parameters(), lr=0.01, weight_decay=0.05, fused=True)
    size = int(np.clip(_CANDIDATES_A_STEP / np.mean([len(choice.hits) for choice in training]), 8, 64))
    steps = int(np.clip(len(training) / size / 4, 20, 50))  # Between checks.
    update = get_ema_multi_avg_fn(decay=1 - 1 / (4 * steps))
    checks = [_joined(held_out[start : start + 2 * size]) for start in range(0, len(held_out), 2 * size)[:24]]

    def check() -> float:
        sums = np.array([[float(part) for part in _loss(average, *batch)] for batch in checks]).sum(axis=0)
        return float(sums[0] / sums[1])

    losses = [check()]
    with progress_bar() as bar:
        for _ in bar.track(range(_MOST_CHECKS), description="Second stage: fitting"):
            for chosen in random.integers(len(training), size=(steps, size)):
                torch.div(*_loss(layers, *_joined([training[place] for place in chosen]))).backward()
                optimizer.step()
                optimizer.zero_grad()
                update(list(average.parameters()), list(layers.parameters()), None)
            losses.append(check())
            if losses[-1] < min(losses[:-1]):
                best = copy.deepcopy(average)
            if len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE]) - 0.002:
                break
    return best


def _joined(choices: Sequence[Choice]) -> tuple[Tensor, ...]:
    _, *by_candidate, rest_scores, rest_hits = zip(*choices, strict=True)
    rows = np.repeat(np.arange(len(choices)), [len(choice.hits) for choice in choices])
    rest = np.array([rest_scores, rest_hits], dtype=np.float32)
    return tuple(map(torch.from_numpy, (rows, *map(np.concatenate, by_candidate), rest)))


def _loss(
    layers: _Trained, rows: Tensor, base_scores: Tensor, features: Tensor, hits: Tensor, penalties: Tensor, rest: Tensor
) -> tuple[Tensor, Tensor]:
    """Its sum, and the number of targets."""
    corrections, (rest_scores, rest_hits) = layers(features), rest
    scores = base_scores + corrections
    highest = rest_scores.scatter_reduce(0, rows, scores.detach(), "amax")
    scores, rest_scores = scores - highest[rows], rest_scores - highest
    totals, targets = rest_scores.exp().index_add(0, rows, scores.exp()).log(), rest_hits.index_add(0, rows, hits)
    penalty = (penalties * corrections.square()).mean() * targets.sum()
    return targets @ totals - hits @ scores - rest_hits @ rest_scores + penalty, targets.sum()
