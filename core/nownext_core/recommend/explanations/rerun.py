"""Causes for a model without a ranker: it is asked again without each item of the history."""

from collections.abc import Sequence

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.recommend.page import Page
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.plan import Plan, Strategy
from nownext_core.recommend.request import Request

_MOST_CAUSES = 3
_NEWEST_ITEMS_TO_TRY = 50
_OLDER_LISTED_ITEMS_TO_TRY = 20
_PANEL = 64
_LEAST_DROP = 0.05
_LEAST_SHARE_OF_THE_LARGEST = 0.2


def causes_by_rerun(pipeline: Pipeline, plan: Plan, listed: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each listed item, the items without which its score falls most against a panel of ordinary items."""
    ids = pipeline.model.known.ids
    panel = [ids[number] for number in np.linspace(0, len(ids) - 1, min(_PANEL, len(ids))).astype(int)]
    asked = list(dict.fromkeys([*listed, *panel]))
    own = list(dict.fromkeys(map(bytes.decode, reversed(pipeline.model.reader.item_ids(plan.history)))))
    older = set(own[_NEWEST_ITEMS_TO_TRY:])
    suspects = own[:_NEWEST_ITEMS_TO_TRY] + [i for i in listed if i in older][:_OLDER_LISTED_ITEMS_TO_TRY]
    options = RecommendOptions.model_construct(
        k=len(asked),
        candidates=[member for item_id in asked for member in plan.eligibility.selection.members_of(item_id)],
        exclude_seen=False,
        target_type=plan.options.target_type,
        timezone=plan.options.timezone or plan.history.newest_timezone,
    )
    histories = [plan.history, *(plan.history.without(item_id) for item_id in suspects)]
    pages = pipeline.run(Request(options, history, plan.request.at, live=plan.request.live) for history in histories)
    whole, *reduced = map(_model_scores, pages)

    drops = np.zeros((len(suspects), len(listed)))
    for row, scores in enumerate(reduced):
        shift = np.median([whole[i] - scores[i] for i in panel if i in whole and i in scores] or [0])
        drops[row] = [whole[i] - scores.get(i, -np.inf) - shift if i in whole else 0 for i in listed]
    causes = {}
    for item_id, column in zip(listed, drops.T, strict=True):
        floor = max(_LEAST_DROP, _LEAST_SHARE_OF_THE_LARGEST * column[np.isfinite(column)].max(initial=0))
        largest = np.argsort(-column, kind="stable")[:_MOST_CAUSES]
        causes[item_id] = [suspects[row] for row in largest.tolist() if column[row] >= floor]
    return causes


def _model_scores(page: Page) -> dict[str, float]:
    if page.plan.strategy is Strategy.POPULAR:
        return {}
    head_of = page.plan.eligibility.selection.head_of
    return {head_of(item_id.encode()).decode(): score for item_id, score in page.entries() if score is not None}
