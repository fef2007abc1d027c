"""The order of items for a user of whom nothing is known."""

from collections.abc import Mapping

import numpy as np

from nownext_core.recommend.items import ItemTable
from nownext_core.util.arrays import Floats

_WEIGHT_OF_TRAINING = 100  # The training log's popularity counts as much as this many recent events.


class Popularity:
    """Recent event counts, added to the training log's. They can bring in items that the model does not know."""

    def __init__(self, known: ItemTable, trained: Floats, recent: Mapping[str, float]) -> None:
        of_known: Floats = trained * (_WEIGHT_OF_TRAINING / trained.sum())
        new_ids = []
        for item_id, count in recent.items():
            if (number := known.numbers.get(item_id.encode())) is None:
                new_ids.append(item_id)
            else:
                of_known[number] += count
        self.tables = [(known, of_known)]  # Each with its items' counts.
        if new_ids:
            new = ItemTable(sorted(new_ids))
            self.tables.append((new, np.array([recent[item_id] for item_id in new.ids])))
        self.highest = max(float(counts.max()) for _, counts in self.tables)
