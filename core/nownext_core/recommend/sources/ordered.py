"""Lists that `sort` puts in a fixed order. They have no scores, and boosted items lead."""

import numpy as np

from nownext_core.api.options import RECENT
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import Scored
from nownext_core.recommend.plan import Plan


def ranking(batch: Batch) -> list[Scored]:
    lists = (_recent(plan) if plan.options.sort == RECENT else _by_attribute(batch, plan) for plan in batch.plans)
    return [[(item_id, None) for item_id in item_ids] for item_ids in lists]


def _recent(plan: Plan) -> list[str]:
    own = [item_id.decode() for item_id in plan.eligibility.candidates or ()]
    return plan.eligibility.among(own)[: plan.ranking_length]


def _by_attribute(batch: Batch, plan: Plan) -> list[str]:
    """Return the eligible items that have the attribute. A family has the place of its first allowed member."""
    assert plan.options.sort
    selection = plan.eligibility.selection
    rows = batch.model.selector.order(selection.catalogue, plan.options.sort)
    rows = rows[rows < min(selection.size, plan.live.size)]
    blocked, bonus = selection.of_members
    if blocked is not None:
        rows = rows[~blocked[rows]]
    if plan.options.candidates is not None:
        rows = rows[np.isin(rows, batch.items.rows.find(map(str.encode, plan.options.candidates)))]
    if bonus is not None:
        rows = rows[np.argsort(-bonus[rows], kind="stable")]
    heads = selection.families.heads(rows)
    is_eligible = plan.eligibility.complete().constraints(batch.items.rows).allows(heads)
    firsts: dict[int, int] = {}
    for place in np.flatnonzero(is_eligible):
        firsts.setdefault(heads.item(place), rows.item(place))
        if len(firsts) == plan.ranking_length:
            break
    return batch.items.ids(list(firsts.values()))
