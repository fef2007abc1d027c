"""Which items have had the most events lately."""

from collections import defaultdict

from nownext_core.data.times import DAY, now
from nownext_service.store.base import POPULAR_DAYS, Store

_ITEMS_A_DAY = 2000


def recent_days() -> range:
    today = now() // DAY
    return range(today - POPULAR_DAYS + 1, today + 1)


async def read_popularity(store: Store) -> dict[str, float]:
    """Events for each item, with each day counting half as much as the next."""
    days = recent_days()
    scores: dict[str, float] = defaultdict(float)
    for day, counts in (await store.popular(days, _ITEMS_A_DAY)).items():
        for item_id, count in counts.items():
            scores[item_id] += count * 0.5 ** (days[-1] - day)
    return scores
