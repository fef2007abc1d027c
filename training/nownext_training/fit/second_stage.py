"""Fitting a model's second stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nownext_core.model.card import RerankerCard
from nownext_core.rerank.layers import Layers
from nownext_core.rerank.reranker import PRIORS, WEIGHTS, Arrays, Reranker
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import counted, say, warn
from nownext_training.fit.examples import Example, collect_examples, untrained_cases
from nownext_training.fit.layers import Choice, fit_layers
from nownext_training.model.encodings import encoding_class
from nownext_training.run import Content, Run, TorchModel
from nownext_training.settings import Settings
from nownext_training.setup.job import Job

_FEWEST_USERS, _ENOUGH_NEW_CASES = 30, 1000
_WEAKEST_PULL, _STRONGEST_PULL = 0.0001, 0.3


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
    arrays = {**arrays, **content.attributes.for_second_stage()} if content.attributes else arrays
    model, cases = replace(model, card=card), untrained_cases(job)
    earlier = Run(job.spec.earlier_run).model() if job.spec.earlier_run and card.learned_until else None
    alike = earlier and (earlier.card.reranker, earlier.card.event_types) == (card.reranker, card.event_types)
    is_whole = job.settings.split != "time" and len(cases) == len(job.data.split.validation)
    if earlier and earlier.reranker and alike and len(cases) < _ENOUGH_NEW_CASES and not is_whole:
        say("Second stage: kept from the earlier run, as too few validation events are new to its network.")
        return replace(model, reranker=Reranker(card, {**earlier.reranker.arrays, **arrays}))
    examples = collect_examples(job, model, Reranker(card, arrays), cases)
    if len(np.intersect1d([example.user for example in examples], job.data.log.users[cases.targets])) < _FEWEST_USERS:
        warn("too few users have validation events to fit the second stage on, so trends and habits are not used.")
        return replace(model, card=card.model_copy(update={"reranker": None}))
    say(f"Second stage: fitting on {counted(len(examples), 'request')}")
    return replace(model, reranker=Reranker(card, {**arrays, **fit_weights(examples, job.settings.seed)}))


def fit_weights(examples: Sequence[Example], seed: int) -> Arrays:
    """The user's own items get layers of their own. Their targets are so many that they would drown the others'."""

    pulls = np.array([_WEAKEST_PULL, _pull_to_the_network(examples)], dtype=np.float32)

    def part(e: Example, chosen: Bools) -> Choice:
        return Choice(e.user, e.start[chosen], e.features[chosen], e.hits[chosen], pulls[e.known[chosen].astype(int)])

    others = fit_layers([part(e, ~e.own) for e in examples if e.hits[~e.own].any()], seed)
    others = others or Layers.zeros(examples[0].features.shape[1])
    choices = []
    for example in (example for example in examples if example.own.any()):
        rest = part(example, ~example.own)
        together = np.logaddexp.reduce(rest.start + others.corrections(rest.features.T), initial=-1e4)
        choices.append(part(example, example.own)._replace(rest_score=together, rest_hits=rest.hits.sum()))
    own = fit_layers(choices, seed) or others
    return dict(zip(WEIGHTS, (*others, *own), strict=True))


def _pull_to_the_network(examples: Sequence[Example]) -> float:
    """The less a network errs on its own items, the less the second stage may change their scores."""
    loss = count = 0.0
    for example in examples:
        start, hits = example.start[example.known], example.hits[example.known]
        if hits.any():
            loss, count = loss + float(hits @ (np.logaddexp.reduce(start) - start)), count + float(hits.sum())
    return float(np.clip(0.005 * (count / (loss + 1e-6)) ** 3, _WEAKEST_PULL, _STRONGEST_PULL))
