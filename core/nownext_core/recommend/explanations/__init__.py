"""Why an item is on a list."""

from collections.abc import Sequence
from typing import NamedTuple

from nownext_core.api.lists import Reason
from nownext_core.recommend.explanations.rerun import causes_by_rerun
from nownext_core.recommend.explanations.weights import causes_by_weights
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.plan import Plan, Strategy

_MOST_CAUSES = 3


class Explanation(NamedTuple):
    """The items of the history that raise a score most, and what the first of them has to do with the item."""

    because: list[str]
    reason: Reason | None


def explain(pipeline: Pipeline, plan: Plan, members: Sequence[str]) -> dict[str, Explanation]:
    head_of = plan.eligibility.selection.head_of
    listed = [head_of(item_id.encode()).decode() for item_id in members]
    had = plan.request.history.fields().item_ids if plan.eligibility.selection.families else []
    as_had = {head_of(item_id).decode(): item_id.decode() for item_id in had}
    causes: dict[str, Sequence[tuple[str, Reason | None]]] = {}
    popular = set(listed) if plan.strategy is Strategy.POPULAR else set()
    reranker = pipeline.model.reranker
    if listed and plan.strategy.has_second_stage and reranker and reranker.rank:
        by_weights, popular = causes_by_weights(pipeline, plan, listed)
        causes.update(by_weights)
    elif listed and not popular:
        for item_id, own in causes_by_rerun(pipeline, plan, listed).items():
            causes[item_id] = [(cause, None) for cause in own]
    own_items = set(pipeline.model.reader.item_ids(plan.history))

    def of(item_id: str) -> Explanation:
        found = causes.get(item_id, [])
        if item_id.encode() in own_items:
            found = [(item_id, "had_before"), *found]
        because = list(dict.fromkeys(as_had.get(cause, cause) for cause, _ in found))[:_MOST_CAUSES]
        return Explanation(because, found[0][1] if found else "popular" if item_id in popular else None)

    return dict(zip(members, map(of, listed), strict=True))
