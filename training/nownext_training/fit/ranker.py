"""Fitting the ranker, by a softmax over each request's candidates."""

import math

import numpy as np
import torch
from torch import Tensor

from nownext_core.util.progress import progress_bar
from nownext_training.fit.ranker_examples import Examples
from nownext_training.model.ranker import Ranker
from nownext_training.settings import Settings

_EPOCHS = 4
_CANDIDATES_A_STEP = 6144
_FEWEST_STEPS = 60
_LEARNING_RATE = 0.006
_WARM_UP = 0.1  # Of the steps.
_WEIGHT_OF_DISCOVERY = 0.5


def fit_ranker(examples: Examples, settings: Settings) -> Ranker:
    count, feature_columns, places = examples.features.shape
    random = np.random.default_rng(settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        ranker = Ranker(settings, examples.steps.shape[2], feature_columns, examples.pairs.shape[2])
    ranker.steps.fit(torch.from_numpy(examples.steps))
    ranker.features.fit(torch.from_numpy(examples.features).transpose(1, 2))
    size = int(np.clip(count // 100, 48, _CANDIDATES_A_STEP // places))
    steps = max(_EPOCHS * count // size, _FEWEST_STEPS)
    order = np.concatenate([random.permutation(count) for _ in range(math.ceil(steps * size / count))])
    optimizer = torch.optim.AdamW(ranker.parameters(), lr=_LEARNING_RATE, weight_decay=0.05, fused=True)
    with progress_bar() as bar:
        for step in bar.track(range(steps), description="Ranker: fitting"):
            batch = examples.of(order[step * size : (step + 1) * size])
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
            _loss(ranker, batch).backward()
            torch.nn.utils.clip_grad_norm_(ranker.parameters(), 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
    return ranker.eval().requires_grad_(False)


def _loss(ranker: Ranker, batch: Examples) -> Tensor:
    """Targets that are new to their user also have a softmax of their own, or the many repeats would drown them."""
    hits, offsets, is_own = map(torch.from_numpy, (batch.hits, batch.offsets, batch.is_own))
    scores = ranker(*map(torch.from_numpy, batch.inputs()))
    total = _cross_entropy(scores, offsets, hits)
    if is_own.any():
        total = total + _WEIGHT_OF_DISCOVERY * _cross_entropy(scores, offsets - 1e4 * is_own, hits * ~is_own)
    return total / hits.sum()


def _cross_entropy(scores: Tensor, offsets: Tensor, hits: Tensor) -> Tensor:
    return (hits * ((scores + offsets).logsumexp(1, keepdim=True) - scores)).sum()
