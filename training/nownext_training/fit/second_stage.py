"""Fitting a model's second stage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import summarise
from nownext_core.evaluation.replay import Replay
from nownext_core.model.card import ModelCard, RankerCard, RerankerCard
from nownext_core.model.layers import Layers
from nownext_core.model.reranker import EVENTS, IS_TRAINED, POPULARITY, PRIORS, WEIGHTS, Arrays, no_layers
from nownext_core.recommend.features import FEATURES, Reader
from nownext_core.recommend.features.pairs import PAIR_FEATURES
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.recommend.names import Signal
from nownext_core.recommend.sources import SOURCES
from nownext_core.util.arrays import Bools, Floats
from nownext_core.util.progress import counted, say, warn
from nownext_training.fit.examples import Example, collect_examples, untrained_cases
from nownext_training.fit.layers import Choice, fit_layers
from nownext_training.fit.ranker import fit_ranker
from nownext_training.fit.ranker_examples import replay_training
from nownext_training.item_content import Content
from nownext_training.model.encodings import encoding_class
from nownext_training.model.ranker import Ranker
from nownext_training.run import Run
from nownext_training.settings import Settings
from nownext_training.setup.job import Job
from nownext_training.torch_model import TorchModel

_FEWEST_USERS = 30
_TOO_FEW_USERS = "too few users have validation events for a second stage, so live counts and habits are not used."
_FEWEST_FOR_PRIORS = 500
_ENOUGH_NEW_CASES = 1000
_COST_OF_A_LIFT = 0.01
_CASES_TO_CHECK_A_LIFT = 3000
_FEWEST_TO_CHECK_A_LIFT = 100
_SHARE_LIFTED_UNCHECKED = 0.1  # Of the trained items.
_LEAST_PENALTY = 0.0001
_GREATEST_PENALTY = 0.3


def reranker_card(settings: Settings) -> RerankerCard | None:
    """Return the sources and features of a new model's second stage, or None if it needs no second stage."""
    if not (settings.trends or settings.habits or settings.attributes):
        return None
    # Where the network reads no time, neither does the second stage.
    reads_time = settings.stamp == "request" and (settings.context or not encoding_class(settings.encoding).order_only)
    is_on: dict[Signal, bool] = {
        "live counts": settings.trends,
        "habits": settings.habits,
        "attributes": settings.attributes,
        # A ranker reads the catalogue's present records, which lack only the sentence embeddings.
        "stored attributes": settings.attributes and (settings.embed_texts or not settings.trends),
        "time": reads_time,
        "types": bool(settings.event_types.known),
    }

    def usable(table: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(name for name, entry in table.items() if all(map(is_on.get, entry.needs)))

    def features(reader: Reader) -> tuple[str, ...]:
        return tuple(name for name in usable(FEATURES) if reader in FEATURES[name].readers)

    if not settings.trends:
        return RerankerCard(sources=usable(SOURCES), features=features("layers"))
    ranker = RankerCard(steps=usable(STEP_FEATURES), features=features("ranker"), pairs=usable(PAIR_FEATURES))
    return RerankerCard(sources=usable(SOURCES), features=features("blend"), ranker=ranker)


def item_priors(job: Job, size: int, *, refitted: bool = False) -> Floats:
    """Return what the network's training saw of each item: that it did, how popular it was lately, and how often.

    There is a column for each of `size` items, and a last one for all unknown items.
    """
    data = job.data
    log = data.log
    learned = data.split.training | refitted
    numbers = {item_id: number for number, item_id in enumerate(data.item_ids)}
    places = [numbers.get(item_id, -1) for item_id in log.item_ids]
    priors = np.zeros((3, size + 1), dtype=np.float32)
    priors[IS_TRAINED, : len(numbers)] = ~data.late | refitted
    priors[POPULARITY, places] = np.log1p(10 * log.recent_popularity(learned))
    priors[EVENTS, places] = np.log1p(log.item_counts(learned))
    priors[:, -1] = 0
    return priors


def without_layers(job: Job, network: TorchModel, content: Content) -> TorchModel:
    """Return the model with a second stage that can find and describe candidates."""
    stage = reranker_card(job.settings)
    assert stage
    model = replace(network, card=network.card.model_copy(update={"reranker": stage}))
    return model.with_second_stage({PRIORS: item_priors(job, len(model.item_ids)), **content.for_second_stage(stage)})


def train_ranker(job: Job, model: TorchModel, processes: int) -> Ranker | None:
    """Return a ranker that has learned from the training events, or None if too few users have any."""
    examples = replay_training(job, model, processes)
    if examples is None or len(np.unique(examples.users)) < _FEWEST_USERS:
        return None
    say(f"Ranker: fitting on {counted(len(examples.users), 'request')}")
    return fit_ranker(examples, job.settings)


def fit_second_stage(job: Job, network: TorchModel, content: Content) -> TorchModel:
    """Return the model with its second stage, or as it is if it needs none or there is too little to fit one on."""
    card = network.card.model_copy(update={"reranker": reranker_card(job.settings)})
    if card.reranker is None:
        return network
    is_known = np.ones(len(network.item_ids), dtype=bool) if network.hidden is None else ~network.hidden
    card.reranker.untrained = bool(content.untrained_ids or (job.data.late & is_known[: len(job.data.late)]).any())
    model = replace(network, card=card)
    arrays: Arrays = {PRIORS: item_priors(job, len(model.item_ids)), **content.for_second_stage(card.reranker)}
    cases = untrained_cases(job)
    if earlier := _earlier_run(job, card, cases):
        record = earlier.record()
        card.reranker = record.card.reranker
        weights: Arrays = {name: array for name, array in earlier.reranker_arrays().items() if name in WEIGHTS}
        if job.settings.trends:  # The layers know the scores of only that ranker.
            model = replace(model, ranker=earlier.ranker(record.settings))
        say("Second stage: kept from the earlier run, as too few validation events are new to its network.")
    elif card.reranker.ranker and not model.ranker:
        warn(_TOO_FEW_USERS)
        return network
    else:
        if model.ranker and len(cases) < _FEWEST_FOR_PRIORS:
            # From so few cases, the layers would learn which items happen to be new, and the refit changes that.
            card.reranker.features = tuple(name for name in card.reranker.features if name != "item_priors")
        examples = collect_examples(job, model.with_second_stage(arrays), cases)
        users = np.intersect1d([example.user for example in examples], job.data.log.users[cases.targets])
        if len(users) >= _FEWEST_USERS:
            say(f"Second stage: fitting on {counted(len(examples), 'request')}")
            weights = fit_weights(examples, job.settings.seed, after_a_ranker=bool(model.ranker))
        elif model.ranker:
            say("Second stage: too few validation users to weigh the network. The ranker alone sets the order.")
            card.reranker.features = ()
            weights = no_layers()
        else:
            warn(_TOO_FEW_USERS)
            return network
    model = model.with_second_stage({**weights, **arrays})
    # A ranker has learned how items without events do, so they need no lift.
    return _with_lift(job, model, cases) if content.untrained_ids and not model.ranker else model


def _earlier_run(job: Job, card: ModelCard, cases: Cases) -> Run | None:
    """Return the earlier run, if its layers fit and there are too few cases to do better."""
    is_whole = job.settings.split != "time" and len(cases) == len(job.data.split.validation)
    if not (job.spec.earlier_run and card.learned_until) or len(cases) >= _ENOUGH_NEW_CASES or is_whole:
        return None
    run = Run(job.spec.earlier_run)
    earlier = run.record().card
    if not (earlier.reranker and card.reranker):
        return None
    old, new = earlier.reranker, card.reranker
    has_the_features = set(old.features) <= set(new.features) if new.ranker else old.features == new.features
    reads_the_same = has_the_features and old.ranker == new.ranker
    return run if reads_the_same and earlier.event_types == card.event_types else None


def _with_lift(job: Job, model: TorchModel, cases: Cases) -> TorchModel:
    """Lift the items without events, as `add-items` does, if that costs next to nothing on validation.

    A few new products need the chance. The long tail of a large catalogue would fill the lists.
    """
    assert model.reranker
    arrays = {**model.reranker.arrays, PRIORS: item_priors(job, len(job.data.item_ids))}
    lifted = model.with_second_stage(arrays, also_lifted=np.flatnonzero(job.data.late))
    if len(cases) < _FEWEST_TO_CHECK_A_LIFT:
        return lifted if len(model.item_ids) <= (1 + _SHARE_LIFTED_UNCHECKED) * len(job.data.item_ids) else model
    cases = cases.sample(_CASES_TO_CHECK_A_LIFT)
    before, after = (summarise(Replay(one, job.data.served).ranks(cases).ranks)["ndcg@10"] for one in (model, lifted))
    if after >= (1 - _COST_OF_A_LIFT) * before:
        return lifted
    say(f"Items without events get no lift, because it would cost {1 - after / before:.0%} on validation.")
    return model


def fit_weights(examples: Sequence[Example], seed: int, *, after_a_ranker: bool = False) -> Arrays:
    """Fit the layers. The user's own items get layers of their own, or their many targets would drown the others'."""
    penalty_of_trained = _LEAST_PENALTY if after_a_ranker else _penalty_of_trained_items(examples)

    def part(example: Example, chosen: Bools) -> Choice:
        penalties = np.where(example.is_trained[chosen], penalty_of_trained, _LEAST_PENALTY).astype(np.float32)
        return Choice(example.user, example.scores[chosen], example.features[chosen], example.hits[chosen], penalties)

    others = fit_layers([part(one, ~one.is_own) for one in examples if one.hits[~one.is_own].any()], seed)
    others = others or Layers.zeros(examples[0].features.shape[1])
    choices = []
    for example in examples:
        if example.is_own.any():
            rest = part(example, ~example.is_own)
            together = np.logaddexp.reduce(rest.base_scores + others.corrections(rest.features.T), initial=-1e4)
            choices.append(part(example, example.is_own)._replace(rest_score=together, rest_hits=rest.hits.sum()))
    own = fit_layers(choices, seed) or others
    return dict(zip(WEIGHTS, (*others, *own), strict=True))


def _penalty_of_trained_items(examples: Sequence[Example]) -> float:
    """Return the penalty on changing the network's scores. The less the network errs, the greater it is."""
    loss = 0.0
    count = 0.0
    for example in examples:
        scores = example.scores[example.is_trained]
        hits = example.hits[example.is_trained]
        if hits.any():
            loss += float(hits @ (np.logaddexp.reduce(scores) - scores))
            count += float(hits.sum())
    return float(np.clip(0.005 * (count / (loss + 1e-6)) ** 3, _LEAST_PENALTY, _GREATEST_PENALTY))
