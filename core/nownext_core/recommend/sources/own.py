"""The user's own items."""

from nownext_core.recommend.batch import Batch
from nownext_core.util.arrays import Ints


def own_items(batch: Batch) -> Ints:
    """Find every item of each history, whether or not the model knows it."""
    return batch.histories.own_items.keys
