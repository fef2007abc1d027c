"""Causes from the ranker's own weights: how far a score falls without the pairs of one item of the history."""

from collections.abc import Sequence

import numpy as np

from nownext_core.api.lists import Reason
from nownext_core.model.ranker import RankerInputs
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.likeness import PRICE
from nownext_core.recommend.features import describe
from nownext_core.recommend.features.pairs import PAIR_FEATURES
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.ranker_inputs import ranker_inputs
from nownext_core.recommend.sources.live import trending
from nownext_core.util.arrays import Bytes, Floats

_REASONS: dict[str, Reason] = {"links": "followed", "alike": "like"}
_LEAST_DROP = 0.05
_LEAST_SHARE_OF_THE_LARGEST = 0.2


def causes_by_weights(
    pipeline: Pipeline, plan: Plan, listed: Sequence[str]
) -> tuple[dict[str, list[tuple[str, Reason]]], set[str]]:
    """Return each listed item's causes, strongest first, and the items that are popular now."""
    batch = Batch(pipeline.model, [plan], [0])
    own = batch.histories.own_items.keys  # In row 0, a key is the item's number.
    items = batch.items.find_all(map(str.encode, listed))
    # Habits describe every item of the history, but only the listed ones need a cause.
    candidates = Candidates.united(batch, [items, own] if batch.has_habits else [items])
    features = describe(batch, candidates)
    chosen = np.flatnonzero(np.isin(candidates.items, items))
    candidates = candidates.of_one_request(chosen)
    inputs, places = ranker_inputs(batch, candidates, {name: rows[:, chosen] for name, rows in features.items()})
    suspects, variants = _variants(batch, inputs)
    scores = _scores(batch, inputs, variants)[:, places]
    drops = scores[0] - scores[1:]

    causes = {}
    for item_id, column in zip(batch.items.ids(candidates.items.tolist()), drops.T, strict=True):
        floor = max(_LEAST_DROP, _LEAST_SHARE_OF_THE_LARGEST * column.max(initial=0))
        causes[item_id] = [suspects[row] for row in np.argsort(-column, kind="stable") if column[row] >= floor]
    return causes, set(batch.items.ids(trending(batch).tolist()))


def _variants(batch: Batch, inputs: RankerInputs) -> tuple[list[tuple[str, Reason]], list[Bytes]]:
    """Return the pairs as they are, and then without each kind of evidence from each item of the newest steps."""
    card = batch.reranker.card.ranker
    assert card
    newest = batch.histories.steps.newest_first[0]
    distinct = list(dict.fromkeys(newest[newest >= 0].tolist()))
    suspects = []
    variants = [inputs.pairs]
    first = 0
    for name in card.pairs:
        count = PRICE if name == "alike" else PAIR_FEATURES[name].columns  # A like price alone is no reason.
        columns = slice(first, first + count)
        first += PAIR_FEATURES[name].columns
        for item, item_id in zip(distinct, batch.items.ids(distinct), strict=True) if name in _REASONS else ():
            suspects.append((item_id, _REASONS[name]))
            variants.append(inputs.pairs.copy())
            variants[-1][:, newest == item, columns] = 0
    return suspects, variants


def _scores(batch: Batch, inputs: RankerInputs, variants: list[Bytes]) -> Floats:
    """Return [variants, places], from one run of the ranker."""
    assert batch.reranker.rank
    count = len(variants)
    together = inputs._replace(
        requests=np.tile(inputs.requests, count),
        features=np.tile(inputs.features, (1, count, 1)),
        pairs=np.concatenate(variants),
    )
    return batch.reranker.rank(together).reshape(count, -1)
