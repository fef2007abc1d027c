"""`load`: from a log and an item file into a store."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from nownext_core.data.catalogue import Catalogue, in_pages
from nownext_core.data.codec import pack_extension, pack_record, pack_type
from nownext_core.data.history import History, WriteStatus
from nownext_core.data.log import Log
from nownext_core.data.recent import newest_records
from nownext_core.util.progress import progress_bar
from nownext_service.store.base import Store
from nownext_service.store.following import read_recent
from nownext_service.store.recent import RECORDS_A_PAGE

_EVENTS_A_CALL, _ITEMS_A_CALL = 50_000, 2000


async def load_events(store: Store, log: Log) -> Counter[WriteStatus]:
    """Each user goes in whole and atomically, so a load that was cut short can simply be run again."""
    statuses = []
    with progress_bar() as bar:
        task = bar.add_task("Loading", total=len(log))
        for histories in _histories(log):
            statuses.append("".join((await store.add(histories)).values()))
            bar.advance(task, len(statuses[-1]))
        of_events = "".join(statuses)
        erased = np.frombuffer(of_events.encode(), dtype=np.uint8) == ord(WriteStatus.ERASED)
        records = list(newest_records(log, ~erased, (await read_recent(store)).times))
        for start in bar.track(range(0, len(records), RECORDS_A_PAGE), description="Live counts"):
            await store.recent.add(records[start : start + RECORDS_A_PAGE])
    return Counter({status: of_events.count(status) for status in WriteStatus})


def _histories(log: Log) -> Iterator[dict[str, History]]:
    item_ids = [item_id.encode() for item_id in log.item_ids]
    types = [pack_type(name) for name in log.type_names]
    offsets = log.offsets.tolist()
    histories, events = {}, 0
    for user_id, start, end in zip(log.user_ids, offsets, offsets[1:], strict=False):
        columns = (column[start:end].tolist() for column in (log.items, log.types, log.times))
        rows = zip(*columns, _extensions(log, slice(start, end)), strict=False)
        records = [pack_record(item_ids[item], types[kind], time, extension) for item, kind, time, extension in rows]
        histories[user_id] = History(b"".join(records))
        events += end - start
        if events >= _EVENTS_A_CALL:
            yield histories
            histories, events = {}, 0
    if histories:
        yield histories


def _extensions(log: Log, events: slice) -> Iterator[bytes]:
    if log.given_values is None and log.given_timezones is None:
        return repeat(b"")
    zones = log.timezone_labels
    pairs = zip(log.values[events].tolist(), zones.numbers[events].tolist(), strict=True)
    return (pack_extension(None if math.isnan(value) else value, zones.names[zone]) for value, zone in pairs)


async def load_items(store: Store, catalogue: Catalogue) -> None:
    with progress_bar() as bar:
        for page in bar.track(list(in_pages(catalogue, _ITEMS_A_CALL)), description="Items") if catalogue else ():
            await store.items.put(page)
