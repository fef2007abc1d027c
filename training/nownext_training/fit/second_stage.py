"""Fitting a model's second stage."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nownext_core.model.card import RerankerCard
from nownext_core.rerank.reranker import CONTENT, PRIORS, WEIGHTS, Arrays, Reranker
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import counted, progress_bar, say, warn
from nownext_training.fit.examples import Example, collect_examples, untrained_cases
from nownext_training.model.encodings import encoding_class
from nownext_training.run import Content, Run, TorchModel
from nownext_training.settings import Settings
from nownext_training.setup.job import Job

_WIDTHS = 32, 16
_FEWEST_EXAMPLES, _ENOUGH_NEW_CASES = 30, 1000
_CANDIDATES_A_STEP, _STEPS_A_CHECK, _MOST_CHECKS, _PATIENCE = 8192, 50, 60, 6


def signals(settings: Settings) -> RerankerCard | None:
    """None for a model without a second stage. Where the network reads no time, neither does this."""
    timed = settings.stamp == "request" and (settings.context or not encoding_class(settings.encoding).order_only)
    card = RerankerCard(trends=settings.trends, habits=settings.habits, attributes=settings.attributes, timed=timed)
    return card if card.trends or card.habits or card.attributes else None


def item_priors(job: Job, learned: Bools) -> Floats:
    """What the network's training saw of each item: that it did, how popular it was lately, and how often."""
    log, numbers = job.data.log, {item_id: number for number, item_id in enumerate(job.data.item_ids)}
    recent, counts = log.recent_popularity(learned), np.bincount(log.items[learned], minlength=len(log.item_ids))
    priors = np.zeros((3, len(numbers) + 1), dtype=np.float32)
    places = [numbers.get(item_id, -1) for item_id in log.item_ids]
    priors[0, :-1], priors[1, places], priors[2, places] = 1, np.log1p(10 * recent), np.log1p(counts)
    priors[:, -1] = 0
    return priors


def fit_second_stage(job: Job, model: TorchModel, content: Content) -> TorchModel:
    """The model with its second stage, or as it is if it needs none or there is too little to fit one on."""
    card = model.card.model_copy(update={"reranker": signals(job.settings)})
    if card.reranker is None:
        return model
    arrays: Arrays = {PRIORS: item_priors(job, job.data.split.training)}
    arrays = {**arrays, CONTENT: content.attributes.content()} if content.attributes else arrays
    model, cases = replace(model, card=card), untrained_cases(job)
    earlier = Run(job.spec.earlier_run).model() if job.spec.earlier_run and card.learned_until else None
    alike = earlier and (earlier.card.reranker, earlier.card.event_types) == (card.reranker, card.event_types)
    if earlier and earlier.reranker and alike and len(cases) < min(_ENOUGH_NEW_CASES, len(job.data.split.validation)):
        say("Second stage: kept from the earlier run, whose network has learned most of the validation events.")
        return replace(model, reranker=Reranker(card, {**earlier.reranker.arrays, **arrays}))
    examples = collect_examples(job, model, Reranker(card, arrays), cases)
    if len({example.user for example in examples}) < _FEWEST_EXAMPLES:
        warn("too few users have validation events to fit the second stage on, so trends and habits are not used.")
        return replace(model, card=card.model_copy(update={"reranker": None}))
    weights = fit_weights(examples, job.settings.seed)
    say(f"Second stage: fitted on {counted(len(examples), 'request')} from the validation events")
    return replace(model, reranker=Reranker(card, {**arrays, **weights}))


class _Layers(nn.Module):
    """Reranker.corrections, on standardised features. It starts at zero, and so as the network alone."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, _WIDTHS[0]), nn.Linear(*_WIDTHS)
        self.last, self.direct = nn.Parameter(torch.zeros(_WIDTHS[1])), nn.Parameter(torch.zeros(features))

    def forward(self, features: Tensor) -> Tensor:
        corrections: Tensor = self.second(self.first(features).relu()).relu() @ self.last + features @ self.direct
        return corrections


def fit_weights(examples: Sequence[Example], seed: int) -> Arrays:
    """A softmax over each request's candidates. Some users are held out, to tell when to stop."""
    random, generator = np.random.default_rng(seed), torch.random.fork_rng()
    sample = np.concatenate([examples[place].features for place in random.permutation(len(examples))[:2000]])
    bounds = np.stack(
        [extreme([extreme(e.features, axis=0) for e in examples], axis=0) for extreme in (np.min, np.max)]
    )
    mean, varies = sample.mean(axis=0), bounds[1] > bounds[0]
    scale = np.where(varies, 1 / np.maximum(sample.std(axis=0), (bounds[1] - bounds[0]) / 10 + 1e-6), 0).astype("f4")
    for example in examples:
        example.features[:] = (example.features - mean) * scale
    users = np.unique([example.user for example in examples], return_inverse=True)[1]
    is_held_out = random.permutation(users.max() + 1)[users] % 8 == 0
    training, held_out = (
        [e for e, out in zip(examples, is_held_out, strict=True) if out == wanted] for wanted in (0, 1)
    )
    with generator:
        torch.manual_seed(seed)
        layers = _train(_Layers(len(mean)), training, held_out[:1500], random)
    found = {name: weight.numpy() for name, weight in layers.state_dict().items()}
    first, direct = found["first.weight"] * scale, found["direct"] * scale
    first_bias, second_bias = (found["first.bias"] - first @ mean)[:, None], found["second.bias"][:, None]
    weights = (bounds[:, :, None], first, first_bias, found["second.weight"], second_bias, found["last"], direct)
    return dict(zip(WEIGHTS, weights, strict=True))


def _train(layers: _Layers, training: list[Example], held_out: list[Example], random: np.random.Generator) -> _Layers:
    average, best = copy.deepcopy(layers).requires_grad_(False), copy.deepcopy(layers)
    optimizer = torch.optim.AdamW(layers.parameters(), lr=0.01, weight_decay=0.05, fused=True)
    update = get_ema_multi_avg_fn(decay=0.98)
    size = int(np.clip(_CANDIDATES_A_STEP / np.mean([len(example.hits) for example in training]), 8, 64))
    check = _joined(held_out)
    losses = [float(_loss(average, *check))]
    with progress_bar() as bar:
        for _ in bar.track(range(_MOST_CHECKS), description="Second stage: fitting"):
            for chosen in random.integers(len(training), size=(_STEPS_A_CHECK, size)):
                _loss(layers, *_joined([training[place] for place in chosen])).backward()
                optimizer.step()
                optimizer.zero_grad()
                update(list(average.parameters()), list(layers.parameters()), None)
            losses.append(float(_loss(average, *check)))
            if losses[-1] < min(losses[:-1]):
                best = copy.deepcopy(average)
            if len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE]) - 0.002:
                break
    return best


def _joined(examples: Sequence[Example]) -> tuple[Tensor, ...]:
    rows = np.repeat(np.arange(len(examples)), [len(example.hits) for example in examples])
    columns = (np.concatenate(column) for column in list(zip(*examples, strict=True))[1:])
    return tuple(map(torch.from_numpy, (rows, *columns)))


def _loss(layers: _Layers, rows: Tensor, start: Tensor, features: Tensor, hits: Tensor) -> Tensor:
    scores, zeros = start + layers(features), torch.zeros(int(rows[-1]) + 1)
    scores = scores - zeros.scatter_reduce(0, rows, scores.detach(), "amax", include_self=False)[rows]
    totals = zeros.index_add(0, rows, scores.exp()).log()
    loss: Tensor = (zeros.index_add(0, rows, hits) @ totals - hits @ scores) / hits.sum()
    return loss
