"""Fitting a model's second stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.ranks import events_for, rank_model
from nownext_core.model.card import ModelCard, RerankerCard
from nownext_core.rerank.layers import Layers
from nownext_core.rerank.reranker import PRIORS, WEIGHTS, Arrays
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import counted, say, warn
from nownext_training.fit.examples import Example, collect_examples, untrained_cases
from nownext_training.fit.layers import Choice, fit_layers
from nownext_training.item_content import Content
from nownext_training.model.encodings import encoding_class
from nownext_training.run import Run
from nownext_training.settings import Settings
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_FEWEST_USERS, _ENOUGH_NEW_CASES = 30, 1000
_COST_OF_A_LIFT = 0.01
_CASES_TO_CHECK_A_LIFT = 3000
_FEWEST_TO_CHECK_A_LIFT = 100
_SHARE_LIFTED_UNCHECKED = 0.1  # Of the trained items.
_WEAKEST_PULL, _STRONGEST_PULL = 0.0001, 0.3


def signals(settings: Settings) -> RerankerCard | None:
    """None for a model without a second stage. Where the network reads no time, neither does this."""
    timed = settings.stamp == "request" and (settings.context or not encoding_class(settings.encoding).order_only)
    card = RerankerCard(trends=settings.trends, habits=settings.habits, attributes=settings.attributes, timed=timed)
    return card if card.trends or card.habits or card.attributes else None


def item_priors(job: Job, size: int, *, refitted: bool = False) -> Floats:
    """Return what the network's training saw of each item: that it did, how popular it was lately, and how often.

    There is a column for each of `size` items, and a last one for all unknown items.
    """
    log, data = job.data.log, job.data
    learned = data.split.training | refitted
    numbers = {item_id: number for number, item_id in enumerate(data.item_ids)}
    places = [numbers.get(item_id, -1) for item_id in log.item_ids]
    priors = np.zeros((3, size + 1), dtype=np.float32)
    priors[0, : len(numbers)] = ~data.late | refitted
    priors[1, places] = np.log1p(10 * log.recent_popularity(learned))
    priors[2, places] = np.log1p(np.bincount(log.items[learned], minlength=len(log.item_ids)))
    priors[:, -1] = 0
    return priors


def fit_second_stage(job: Job, network: TorchModel, content: Content) -> TorchModel:
    """Return the model with its second stage, or as it is if it needs none or there is too little to fit one on."""
    card = network.card.model_copy(update={"reranker": signals(job.settings)})
    if card.reranker is None:
        return network
    is_known = np.ones(len(network.item_ids), dtype=bool) if network.hidden is None else ~network.hidden
    card.reranker.untrained = bool(content.untrained_ids or (job.data.late & is_known[: len(job.data.late)]).any())
    model = replace(network, card=card)
    arrays: Arrays = {PRIORS: item_priors(job, len(model.item_ids)), **content.for_second_stage()}
    cases = untrained_cases(job)
    if earlier := _earlier_layers(job, card, cases):
        card.reranker, weights = earlier
        say("Second stage: kept from the earlier run, as too few validation events are new to its network.")
    else:
        examples = collect_examples(job, model.with_second_stage(arrays), cases)
        users = np.intersect1d([example.user for example in examples], job.data.log.users[cases.targets])
        if len(users) < _FEWEST_USERS:
            warn("too few users have validation events to fit the second stage on, so trends and habits are not used.")
            return network
        say(f"Second stage: fitting on {counted(len(examples), 'request')}")
        weights = fit_weights(examples, job.settings.seed)
    model = model.with_second_stage({**weights, **arrays})
    return _with_lift(job, model, cases) if content.untrained_ids else model


def _earlier_layers(job: Job, card: ModelCard, cases: Cases) -> tuple[RerankerCard, Arrays] | None:
    """Return the earlier run's layers, if they fit and there are too few cases to do better."""
    is_whole = job.settings.split != "time" and len(cases) == len(job.data.split.validation)
    if not (job.spec.earlier_run and card.learned_until) or len(cases) >= _ENOUGH_NEW_CASES or is_whole:
        return None
    run = Run(job.spec.earlier_run)
    record = run.record()
    earlier = record.card
    if earlier.reranker and (signals(record.settings), earlier.event_types) == (
        signals(job.settings),
        card.event_types,
    ):
        return earlier.reranker, run.reranker_arrays()
    return None


def _with_lift(job: Job, model: TorchModel, cases: Cases) -> TorchModel:
    """Lift the items without events, as `add-items` does, if that costs next to nothing on validation.

    A few new products need the chance. The long tail of a large catalogue would fill the lists.
    """
    assert model.reranker
    arrays = {**model.reranker.arrays, PRIORS: item_priors(job, len(job.data.item_ids))}
    lifted = model.with_second_stage(arrays, also_lifted=np.flatnonzero(job.data.late))
    if len(cases) < _FEWEST_TO_CHECK_A_LIFT:
        return lifted if len(model.item_ids) <= (1 + _SHARE_LIFTED_UNCHECKED) * len(job.data.item_ids) else model
    events = events_for(model, job.data.log)
    cases = cases.sample(_CASES_TO_CHECK_A_LIFT)
    before, after = (summarise(rank_model(one, events, cases).ranks)["ndcg@10"] for one in (model, lifted))
    if after >= (1 - _COST_OF_A_LIFT) * before:
        return lifted
    say(f"Items without events get no lift, because it would cost {1 - after / before:.0%} on validation.")
    return model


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
