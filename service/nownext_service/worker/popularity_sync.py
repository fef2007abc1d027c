"""Sharing event counts between workers, for the popular list."""

from collections import Counter, defaultdict

from nownext_core.data.times import DAY
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.link import StoreLink
from nownext_service.store.popularity import read_popularity, recent_days


class PopularitySync:
    """Adds this worker's counts to the store's, and gives the sums to the loaded models.

    Counts that a failure loses are not sent again: a few seconds of them hardly change the list.
    """

    def __init__(self, link: StoreLink, registry: ModelRegistry) -> None:
        self._link, self._registry = link, registry
        self._unsent: dict[int, Counter[str]] = defaultdict(Counter)

    def count(self, item_id: str, time: int) -> None:
        self._unsent[time // DAY][item_id] += 1

    async def refresh(self) -> None:
        store, first_day = self._link.store, recent_days()[0]
        counts = {day: items for day, items in self._unsent.items() if day >= first_day}
        self._unsent = defaultdict(Counter)
        try:
            if counts:
                await self._link.call(lambda: store.count_popular(counts, add=True))
        finally:
            self._registry.set_popularity(await self._link.call(lambda: read_popularity(store)))
