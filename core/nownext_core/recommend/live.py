"""Everyone's recent events, as one model sees them."""

from collections.abc import Iterable

import numpy as np

from nownext_core.data.log import Log
from nownext_core.model.card import ModelCard
from nownext_core.recommend.item_table import ItemTable
from nownext_core.rerank.trends import Trends
from nownext_core.util.arrays import Ints


class Live:
    """Live counts, and the items in them that the model does not know. The counts number those after the model's."""

    def __init__(self, card: ModelCard, known: ItemTable, log: Log) -> None:
        numbers = np.array([known.numbers.get(item_id.encode(), -1) for item_id in log.item_ids], dtype=np.int64)
        unknown, self._known = np.flatnonzero(numbers < 0), len(known.ids)
        numbers[unknown] = self._known + np.arange(len(unknown))
        self.new = ItemTable([log.item_ids[item] for item in unknown.tolist()])
        self.trends = Trends(log, numbers, self._known, card)

    def listed(self, item_ids: Iterable[bytes], time: int) -> list[int]:
        """The counts' numbers for those new items that enough users had met by then."""
        return self.listed_among(np.array(self.new.find(item_ids), dtype=np.int64), time)

    def listed_among(self, new_numbers: Ints, time: int) -> list[int]:
        """The same, from their numbers in `new`."""
        numbers = new_numbers + self._known
        listed: list[int] = numbers[self.trends.is_listed(numbers, self.trends.moments(np.array([time])).now)].tolist()
        return listed
