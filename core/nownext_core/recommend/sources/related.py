"""Items that are related to those that /similar or /complements is about.

An item that nothing relates to them is filler. It comes after the others, and has no score.
"""

from typing import NamedTuple

import numpy as np

from nownext_core.model.reranker import EVENTS, PRIORS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import Scored
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.relations import Relations
from nownext_core.retrieval.top_k import top_k
from nownext_core.util.arrays import Bools, Floats, Ints

_FEWEST_OF_THE_MODEL = 100
_MOST_NEW_ITEMS = 1000
_FEWEST_EVENTS = 5  # Of an item whose vector comes from its id alone, for its cosines to mean something.
_FEW_COMPLEMENTS = 20  # A basket with fewer borrows those of the items that are most like its own.
_LENDERS = 5
_LEAST_WEIGHT = 1e-9
_BEHIND_THE_RELATED = 10.0
_WEIGHT_OF_THE_USER = 0.3


class _Choice(NamedTuple):
    """The candidates of one request."""

    items: Ints
    scores: Floats
    is_related: Bools


def similar(batch: Batch) -> list[Scored]:
    """Rank items by their cosine with one item, the likeness of their records, and how often users had both."""
    return [_ranking(batch, plan, _similar(batch, plan)) for plan in batch.plans]


def complements(batch: Batch) -> list[Scored]:
    """Rank items by how often they shared a basket with some items, in training and since."""
    return [_ranking(batch, plan, _complements(batch, plan)) for plan in batch.plans]


def _similar(batch: Batch, plan: Plan) -> _Choice:
    model = batch.model
    relations = Relations(model, plan)
    cosines = np.zeros(len(model.known.ids), dtype=np.float32)
    for subject in relations.known:
        cosines = model.retriever.similarities(subject)
    if len(relations.known) and not relations.is_live:
        items = _candidates(batch, plan, cosines)
        items = items[items < len(cosines)]
        return _Choice(items, cosines[items], np.ones(len(items), dtype=bool))

    links = relations.links(in_baskets=False)
    items = _candidates(batch, plan, cosines, np.flatnonzero(links), relations.like_items())
    likeness = relations.likeness(items)
    has_cosine = batch.items.is_known(items) & bool(len(relations.known))
    if model.reranker and not model.card.inputs.items:
        is_learned = model.reranker.arrays[PRIORS][EVENTS] >= np.log1p(_FEWEST_EVENTS)
        has_cosine &= is_learned.take(items, mode="clip") & is_learned[relations.known].all()
    # A new item has no cosine, and its record stands in for that.
    own_cosines = np.where(has_cosine, cosines.take(items, mode="clip"), likeness)
    scores = ((own_cosines + likeness + np.sqrt(links[items])) / 3).astype(np.float32)
    return _Choice(items, scores, scores > 0)


def _complements(batch: Batch, plan: Plan) -> _Choice:
    model = batch.model
    stored = model.complements
    assert stored
    relations = Relations(model, plan)
    weights = np.zeros(plan.live.size, dtype=np.float32)
    stored.add_weights(relations.known, weights)
    has_few = np.count_nonzero(weights) < _FEW_COMPLEMENTS
    if has_few and (relations.is_live or not len(relations.known)):
        alike = relations.like_items()
        alike = alike[batch.items.is_known(alike)]
        likeness = relations.likeness(alike)
        best = np.argsort(-likeness, kind="stable")[:_LENDERS]
        stored.add_weights(alike[best], weights, likeness[best] / np.float32(2 * _LENDERS))
    types = model.card.event_types
    if has_few or types.apart or not types.known:  # Otherwise the links are mostly between views.
        weights += relations.links(in_baskets=True) ** 2
    priors = np.pad(stored.priors, (0, len(weights) - len(stored.priors)), "minimum")
    scores = np.log(priors + weights)
    items = _candidates(batch, plan, scores[: len(stored.priors)], np.flatnonzero(weights))
    return _Choice(items, scores[items], weights[items] > _LEAST_WEIGHT)


def _candidates(batch: Batch, plan: Plan, of_known: Floats, *others: Ints) -> Ints:
    """Return the model's best eligible items by these scores, and the eligible ones among some more."""
    eligibility = plan.eligibility
    count = max(plan.ranking_length, _FEWEST_OF_THE_MODEL)
    best = [number for number, _ in top_k(of_known.copy(), count, eligibility.constraints(batch.model.known))]
    selection = eligibility.selection
    new = selection.unknown_rows[-_MOST_NEW_ITEMS:] if selection.has_filter or selection.boosts else ()
    items = np.unique(np.concatenate([np.array([*best, *new], dtype=np.int64), *others]))
    items = items[items < plan.live.size]
    items = items[plan.live.is_listed(items, plan.cutoff) | selection.catalogue.recorded()[items]]
    return eligibility.constraints(batch.items.rows).among(items)


def _ranking(batch: Batch, plan: Plan, choice: _Choice) -> Scored:
    items, scores, is_related = choice
    if plan.network_events.items and is_related.sum() > 1:
        best = np.flatnonzero(is_related)[np.argsort(-scores[is_related], kind="stable")[:_FEWEST_OF_THE_MODEL]]
        wishes = batch.model.retriever.scores(Batch(batch.model, [plan], [0]).windows())[0]
        own = np.where(batch.items.is_known(items), wishes.take(items, mode="clip"), np.nan)
        scores = scores + _WEIGHT_OF_THE_USER * scores[best].std() * _standardised(own, best)
    if (bonus := plan.eligibility.selection.of_all.bonus) is not None:
        scores = scores + bonus[items]
    order = np.argsort(_BEHIND_THE_RELATED * ~is_related - scores, kind="stable")[: plan.ranking_length]
    shown = [float(scores[place]) if is_related[place] else None for place in order.tolist()]
    return list(zip(batch.items.ids(items[order].tolist()), shown, strict=True))


def _standardised(values: Floats, sample: Ints) -> Floats:
    """Return the values in standard deviations of a sample of them. A missing one counts as usual."""
    known = values[sample][np.isfinite(values[sample])]
    if len(known) < 2:
        return np.zeros_like(values)
    scaled: Floats = np.nan_to_num((values - known.mean()) / (known.std() + 1e-6)).clip(-3, 3)
    return scaled
