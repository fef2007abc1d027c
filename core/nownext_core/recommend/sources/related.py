"""Items that are related to those that /similar or /complements is about."""

from collections.abc import Callable

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import Scored
from nownext_core.retrieval.top_k import top_k
from nownext_core.util.arrays import Floats


def similar(batch: Batch) -> list[Scored]:
    """Rank the eligible items by their cosine with one item."""
    return _rank(batch, lambda subjects: batch.model.retriever.similarities(*subjects))


def complements(batch: Batch) -> list[Scored]:
    """Rank the eligible items by how often they shared a basket with some items."""
    assert batch.model.complements
    return _rank(batch, batch.model.complements.scores)


def _rank(batch: Batch, scores_for: Callable[[list[int]], Floats]) -> list[Scored]:
    known = batch.model.known
    rankings = []
    for plan, constraints in zip(batch.plans, batch.constraints, strict=True):
        subjects = known.find(map(str.encode, dict.fromkeys(plan.subjects)))
        rankings.append(known.with_ids(top_k(scores_for(subjects), plan.ranking_length, constraints)))
    return rankings
