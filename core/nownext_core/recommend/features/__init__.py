"""Stage 3, describe: give each candidate the numbers that the second stage scores it by.

A feature returns one row or more, [columns, candidates]. A candidate's values do not depend on the other candidates,
so a filter changes no score. Stored models rely on what each name means: for another meaning, add a new name.
"""

from collections.abc import Callable, Set
from typing import NamedTuple

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import attributes, context, counts, habits, priors
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Floats

Features = dict[str, Floats]


class Feature(NamedTuple):
    compute: Callable[[Batch, Candidates], Floats]
    needs: Set[Signal] = frozenset()


FEATURES = {
    "base_score": Feature(priors.base_score),
    "item_priors": Feature(priors.item_priors),
    "live_popularity": Feature(counts.live_popularity, {"live counts"}),
    "live_links": Feature(counts.live_links, {"live counts"}),
    "habit_counts": Feature(habits.habit_counts, {"habits"}),
    "habit_times": Feature(habits.habit_times, {"habits", "time"}),
    "habit_types": Feature(habits.habit_types, {"habits", "types"}),
    "likeness": Feature(attributes.likeness, {"attributes"}),
    "group_habits": Feature(attributes.group_habits, {"attributes", "habits"}),
    "history": Feature(context.history),
    "time_since_last_event": Feature(context.time_since_last_event, {"time"}),
    "live_evidence": Feature(context.live_evidence, {"live counts"}),
    "request_type": Feature(context.request_type, {"types"}),
}


def describe(batch: Batch, candidates: Candidates) -> Features:
    """Compute the features that the model lists, in its order. A list without a second stage needs none."""
    if not batch.strategy.has_second_stage:
        return {}
    return {name: FEATURES[name].compute(batch, candidates) for name in batch.reranker.card.features}
