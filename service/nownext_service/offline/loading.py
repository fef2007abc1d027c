"""`load`: from a log and an item file into a store."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.history import History, Outcome, pack_record, pack_type
from nownext_core.data.log import Log
from nownext_core.data.times import DAY
from nownext_core.util.progress import progress_bar
from nownext_service.store.base import ITEMS_A_PAGE, Store
from nownext_service.store.popularity import recent_days

_EVENTS_A_CALL = 50_000


async def load_events(store: Store, log: Log) -> Counter[Outcome]:
    """Each user goes in whole and atomically, so a load that was cut short can simply be run again."""
    tally: Counter[Outcome] = Counter()
    with progress_bar() as bar:
        task = bar.add_task("Loading", total=len(log))
        for histories in _histories(log):
            outcomes = "".join((await store.add(histories)).values())
            tally.update({outcome: outcomes.count(outcome) for outcome in Outcome})
            bar.advance(task, len(outcomes))
    days = log.times // DAY
    for day in recent_days():
        items, counts = np.unique(log.items[days == day], return_counts=True)
        if len(items):
            by_id = {log.item_ids[item]: count for item, count in zip(items.tolist(), counts.tolist(), strict=True)}
            await store.count_popular({day: by_id}, add=False)
    return tally


def _histories(log: Log) -> Iterator[dict[str, History]]:
    item_ids = [item_id.encode() for item_id in log.item_ids]
    types = [pack_type(name) for name in log.type_names]
    offsets = log.offsets.tolist()
    histories, events = {}, 0
    for user_id, start, end in zip(log.user_ids, offsets, offsets[1:], strict=False):
        rows = zip(*(column[start:end].tolist() for column in (log.items, log.types, log.times)), strict=True)
        histories[user_id] = History(b"".join([pack_record(item_ids[i], types[kind], time) for i, kind, time in rows]))
        events += end - start
        if events >= _EVENTS_A_CALL:
            yield histories
            histories, events = {}, 0
    if histories:
        yield histories


async def load_items(store: Store, catalogue: Catalogue) -> None:
    remaining = iter(catalogue.items())
    while page := dict(islice(remaining, ITEMS_A_PAGE)):
        await store.put_items(page)
