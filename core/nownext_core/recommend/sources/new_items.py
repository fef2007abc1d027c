"""Items that the network does not know, where a request's rules call for them."""

import numpy as np

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import CatalogueItems
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.served_model import ServedModel
from nownext_core.util.arrays import Ints, pair_keys

_MOST_FOR_A_FILTER = 100
_MOST = 1000
_NOTHING = np.empty(0, dtype=np.int64)


def wanted(batch: Batch) -> Ints:
    """Find those that a request names, boosts or filters for, or needs to fill its page. Later rows go first."""
    keys = [
        pair_keys(np.array(row), items) for row, plan in enumerate(batch.plans) if len(items := _wanted(batch, plan))
    ]
    return np.concatenate(keys) if keys else _NOTHING


def eligible_new_items(model: ServedModel, plan: Plan) -> Ints:
    """Return the rows of those that a plan's list may hold."""
    live = plan.live
    rows = np.append(np.flatnonzero(~model.known.is_known), np.arange(len(model.known.ids), live.size))
    rows = rows[live.is_listed(rows, plan.cutoff)]
    return plan.eligibility.complete().constraints(CatalogueItems(live.catalogue, live.size)).among(rows)


def _wanted(batch: Batch, plan: Plan) -> Ints:
    items = batch.items
    selection = plan.eligibility.selection
    if plan.eligibility.candidates is not None:
        return np.array(items.rows.find(plan.eligibility.candidates), dtype=np.int64)
    if plan.all_new_items:
        return eligible_new_items(batch.model, plan)[-max(_MOST, plan.ranking_length) :]
    found = _NOTHING
    if selection.has_filter and batch.reranker.card.ranks_records:
        found = selection.unknown_rows[-_MOST_FOR_A_FILTER:]
    if (bonus := selection.of_all.bonus) is not None:
        boosted = items.first_new + np.flatnonzero(bonus[items.first_new : items.first_other] > 0)
        found = np.append(found, boosted[plan.live.is_listed(boosted, plan.cutoff)][-_MOST:])
    return found[found < items.first_other] if len(found) else found
