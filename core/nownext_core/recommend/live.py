"""Everyone's recent events, as one model sees them."""

from collections.abc import Iterable

import numpy as np

from nownext_core.data.log import Log
from nownext_core.model.card import ModelCard
from nownext_core.recommend.item_table import ItemTable
from nownext_core.rerank.trends import Trends


class Live:
    """Live counts, and numbers for the items in them that the model does not know. It never changes."""

    def __init__(self, card: ModelCard, known: ItemTable, log: Log) -> None:
        numbers = np.array([known.numbers.get(item_id.encode(), -1) for item_id in log.item_ids], dtype=np.int64)
        unknown = np.flatnonzero(numbers < 0)
        numbers[unknown] = len(known.ids) + np.arange(len(unknown))
        self.new_ids = [log.item_ids[item] for item in unknown.tolist()]
        self.new_numbers = {item_id.encode(): number for number, item_id in enumerate(self.new_ids, len(known.ids))}
        self.trends = Trends(log, numbers, len(known.ids), card)

    def listed(self, item_ids: Iterable[bytes], time: int) -> list[int]:
        """The numbers of those new items that enough users had met by then."""
        numbers = np.array([self.new_numbers[i] for i in item_ids if i in self.new_numbers], dtype=np.int64)
        listed: list[int] = numbers[self.trends.is_listed(numbers, self.trends.moments(np.array([time])).now)].tolist()
        return listed
