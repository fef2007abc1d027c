"""The order of items for a user of whom nothing is known."""

from collections.abc import Mapping

import numpy as np

from nownext_core.recommend.item_table import ItemTable
from nownext_core.util.arrays import Floats

_WEIGHT_OF_TRAINING = 100  # The training log's popularity counts as much as this many recent events.


class Popularity:
    """Recent event counts, added to the training log's. They can bring in cold items, which the model does not know."""

    def __init__(self, known: ItemTable, trained: Floats, recent: Mapping[str, float]) -> None:
        self.known_scores: Floats = trained * (_WEIGHT_OF_TRAINING / trained.sum())
        cold_ids = []
        for item_id, count in recent.items():
            if (number := known.numbers.get(item_id.encode())) is None:
                cold_ids.append(item_id)
            else:
                self.known_scores[number] += count
        self.cold = ItemTable(sorted(cold_ids))
        self.cold_scores: Floats = np.array([recent[item_id] for item_id in self.cold.ids])
        self.highest = float(max(self.known_scores.max(), self.cold_scores.max(initial=0)))
