"""What is trending. It is also the list for a user of whom the model knows nothing."""

from operator import itemgetter

import numpy as np

from nownext_core.api.options import TRENDING
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import ItemTable, Scored
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.served_model import ServedModel
from nownext_core.retrieval.top_k import top_k


def ranking(batch: Batch) -> list[Scored]:
    """Rank the user's own items first, and then the bestsellers. The scores are counts, so a boost multiplies them."""
    return [_best(batch.model, plan) for plan in batch.plans]


def _best(model: ServedModel, plan: Plan) -> Scored:
    popularity = model.popularity
    tables = popularity.tables
    if plan.eligibility.candidates is not None and plan.options.sort != TRENDING:
        tables = tables[:1]  # Those that the model does not know come last, in the caller's order.
    if plan.options.sort != TRENDING and not plan.excludes_seen and (own := model.reader.item_ids(plan.history)):
        newest_first = ItemTable([item_id.decode() for item_id in dict.fromkeys(reversed(own))])
        counts = np.arange(len(newest_first.ids), 0, -1, dtype=np.float32) + np.float32(popularity.highest)
        tables = [*tables, (newest_first, counts)]
    scored: dict[str, float] = {}  # An own item's score replaces its lower one.
    for table, counts in tables:
        constraints = plan.eligibility.constraints(table)
        scores = counts.copy() if constraints.bonus is None else counts * np.exp(constraints.bonus, dtype=float)
        scored.update(table.with_ids(top_k(scores, plan.ranking_length, constraints._replace(bonus=None))))
    return sorted(scored.items(), key=itemgetter(1), reverse=True)[: plan.ranking_length]
