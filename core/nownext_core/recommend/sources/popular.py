"""What is trending. It is also the list for a user of whom the model knows nothing."""

from operator import itemgetter

import numpy as np

from nownext_core.api.options import TRENDING
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.evidence.popularity import COUNT_OF_A_RECORD
from nownext_core.recommend.items import ItemTable, Scored
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.served_model import ServedModel
from nownext_core.retrieval.top_k import top_k
from nownext_core.util.arrays import Floats

_MOST_BOOSTED = 1000


def ranking(batch: Batch) -> list[Scored]:
    """Rank the user's own items first, and then the bestsellers. The scores are counts, so a boost multiplies them."""
    return [_best(batch.model, plan) for plan in batch.plans]


def _best(model: ServedModel, plan: Plan) -> Scored:
    popularity = model.popularity
    tables = popularity.tables
    if plan.eligibility.candidates is not None and plan.options.sort != TRENDING:
        tables = tables[:1]  # Those that the model does not know come last, in the caller's order.
    if plan.eligibility.selection.boosts and plan.eligibility.candidates is None:
        tables = [_boosted_without_events(model, plan), *tables]
    if plan.options.sort != TRENDING and not plan.excludes_seen and (own := model.reader.item_ids(plan.history)):
        newest_first = ItemTable([item_id.decode() for item_id in dict.fromkeys(reversed(own))])
        counts = np.arange(len(newest_first.ids), 0, -1, dtype=np.float32) + np.float32(popularity.highest)
        tables = [*tables, (newest_first, counts)]
    scored: dict[str, float] = {}
    for table, counts in tables:
        constraints = plan.eligibility.constraints(table)
        scores = counts.copy() if constraints.bonus is None else counts * np.exp(constraints.bonus, dtype=float)
        for item_id, score in table.with_ids(top_k(scores, plan.ranking_length, constraints._replace(bonus=None))):
            scored[item_id] = max(score, scored.get(item_id, 0))
    return sorted(scored.items(), key=itemgetter(1), reverse=True)[: plan.ranking_length]


def _boosted_without_events(model: ServedModel, plan: Plan) -> tuple[ItemTable, Floats]:
    """Return those items with the count of an average item, because a boost would multiply their own, which is 0."""
    selection = plan.eligibility.selection
    bonus = selection.of_all.bonus
    assert bonus is not None
    (_, of_known), *others = model.popularity.tables
    rows = np.append(np.flatnonzero(of_known == 0), selection.unknown_rows)
    ids = [selection.catalogue.ids[row] for row in rows[bonus[rows] > 0][-_MOST_BOOSTED:].tolist()]
    for table, counts in others:
        ids = [i for i in ids if (at := table.numbers.get(i.encode())) is None or counts[at] <= COUNT_OF_A_RECORD]
    return ItemTable(ids), np.full(len(ids), model.popularity.average, dtype=np.float32)
