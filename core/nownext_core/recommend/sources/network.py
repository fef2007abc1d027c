"""The network's best items."""

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.items import Scored
from nownext_core.util.arrays import Ints, pair_keys

_FEWEST_CANDIDATES = 50
_SMALL_CATALOGUE = 200  # Up to here, every item is a candidate.


def best_items(batch: Batch) -> Ints:
    """Find the eligible items with the best base scores. With habits, the user's own items take none of the places."""
    known = batch.items.first_new
    fewest = known if known <= _SMALL_CATALOGUE else _FEWEST_CANDIDATES
    skipped = None
    if batch.has_habits:
        histories = batch.histories
        is_known = batch.items.is_known(histories.items)
        skipped = histories.rows[is_known], histories.items[is_known]
    return pair_keys(*batch.base_scores.best([max(length, fewest) for length in batch.ranking_lengths], skipped))


def ranking(batch: Batch) -> list[Scored]:
    """Rank the eligible items by the network's score."""
    rankings = batch.model.retriever.top(batch.windows(), batch.constraints, batch.ranking_lengths)
    return list(map(batch.model.known.with_ids, rankings))
