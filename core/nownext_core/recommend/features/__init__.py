"""Stage 3, describe: give each candidate the numbers that the second stage scores it by.

A feature returns one row or more, [columns, candidates]. A candidate's values do not depend on the other candidates,
so a filter changes no score. Stored models rely on what each name means: for another meaning, add a new name.
"""

from collections.abc import Callable, Set
from typing import Literal, NamedTuple

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import attributes, context, counts, habits, priors
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Floats

Features = dict[str, Floats]


# Who reads a feature in a new model: its ranker, the layers after a ranker, or the layers of a model without one.
Reader = Literal["ranker", "blend", "layers"]


class Feature(NamedTuple):
    compute: Callable[[Batch, Candidates], Floats]
    readers: Set[Reader]
    needs: Set[Signal] = frozenset()


FEATURES = {
    "base_score": Feature(priors.base_score, {"blend", "layers"}),
    "item_priors": Feature(priors.item_priors, {"blend", "layers"}),
    "live_popularity": Feature(counts.live_popularity, {"ranker", "layers"}, {"live counts"}),
    "live_links": Feature(counts.live_links, {"layers"}, {"live counts"}),
    "like_users": Feature(counts.like_users, {"ranker"}, {"live counts"}),
    "repeat_share": Feature(counts.repeat_share, {"ranker"}, {"live counts", "habits"}),
    "habit_counts": Feature(habits.habit_counts, {"ranker", "layers"}, {"habits"}),
    "habit_times": Feature(habits.habit_times, {"ranker", "layers"}, {"habits", "time"}),
    "habit_types": Feature(habits.habit_types, {"ranker", "layers"}, {"habits", "types"}),
    "taste": Feature(attributes.taste, {"ranker"}, {"attributes"}),
    "likeness": Feature(attributes.likeness, {"blend", "layers"}, {"stored attributes"}),
    "group_habits": Feature(attributes.group_habits, {"layers"}, {"stored attributes", "habits"}),
    "history": Feature(context.history, {"blend", "layers"}),
    "time_since_last_event": Feature(context.time_since_last_event, {"blend", "layers"}, {"time"}),
    "live_evidence": Feature(context.live_evidence, {"blend", "layers"}, {"live counts"}),
    "staleness": Feature(context.staleness, {"blend"}, {"live counts", "time"}),
    "request_type": Feature(context.request_type, {"blend", "layers"}, {"types"}),
}


def describe(batch: Batch, candidates: Candidates) -> Features:
    """Compute the features that the model lists. A list without a second stage needs none."""
    if not batch.strategy.has_second_stage:
        return {}
    card = batch.reranker.card
    names = (*card.features, *card.ranker.features) if card.ranker else card.features
    return {name: FEATURES[name].compute(batch, candidates) for name in names}
