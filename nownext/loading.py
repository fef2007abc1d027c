"""The work of `load` and `sync`, on a store that is open."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nownext.workflows import open_items
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.history import WriteStatus
from nownext_core.data.log import Log
from nownext_core.data.times import CLOCK_LEAD, format_time, now
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import ItemOptions
from nownext_core.recommend.evidence.index import Events
from nownext_core.util.progress import counted, warn
from nownext_core.util.urls import Location
from nownext_service.journal.ownership import Journals
from nownext_service.offline.journaled import loading
from nownext_service.offline.loading import load_events, load_items, read_stored_items, require_kept
from nownext_service.offline.old_returns import correct_old_returns
from nownext_service.offline.syncing import Synced, note_first_file, sync_items
from nownext_service.store.base import Store
from nownext_service.store.following import read_recent


@dataclass(frozen=True)
class LoadedLog:
    """What became of a log's events."""

    tally: Counter[WriteStatus]
    corrected: int  # Returns that an earlier release had stored as purchases.
    in_future: int
    is_journaled: bool


async def load_log(
    store: Store,
    log: Log,
    journals: Journals | None,
    catalogue: Catalogue | None = None,
    *,
    history_cap: int | None = None,
    will_serve: bool = False,
) -> LoadedLog:
    """Copy a log's events into a store and its journal. Loading the same events again changes nothing.

    `catalogue` has the records that were just loaded. A store that drops them to make room raises NownextError.
    """
    events = _without_future(log)
    async with loading(store, journals, will_serve=will_serve) as bulk:
        if history_cap:
            await store.set_cap(history_cap)
        corrected = await correct_old_returns(store, events, bulk)
        tally = await load_events(store, events, bulk)
        await require_kept(store, events, catalogue or {})
    return LoadedLog(tally, corrected, len(log) - len(events), is_journaled=bulk is not None)


async def load_item_file(store: Store, items: Location, options: ItemOptions, log: Log | None = None) -> ItemFile:
    """Add an item file's records to a store, or change them. Items that the file lacks stay, with a warning."""
    file, stored = await read_item_file(store, items, options, log)
    await store_item_file(store, file, stored)
    return file


async def store_item_file(store: Store, file: ItemFile, stored: Catalogue, only: Catalogue | None = None) -> None:
    """Write all of the file's records, or `only` these."""
    is_first = not await store.has_item_file()
    await load_items(store, file.catalogue if only is None else only, stored)
    if is_first:
        await note_first_file(store, file)
    if left := [i for i, item in stored.items() if i not in file.catalogue and item.available is not False]:
        warn(
            f"the store has {counted(len(left), 'item')} that the file lacks, such as {quoted(left[0])}, and `load` "
            "withdraws none. If the file is your whole catalogue, `nownext sync` withdraws what has left it."
        )


async def sync_feed(store: Store, feed: Location, options: ItemOptions, *, force: bool) -> Synced:
    """Make a store's catalogue equal to a feed. Without `force`, one that seems broken raises NownextError."""
    file, stored = await read_item_file(store, feed, options, None)
    return await sync_items(store, file, stored, force=force)


async def read_item_file(
    store: Store, items: Location, options: ItemOptions, log: Log | None
) -> tuple[ItemFile, Catalogue]:
    """Return the file and the store's records. Without a log, the store tells which column has the ids."""
    stored = await read_stored_items(store)
    if known := log or stored:
        return open_items(items, options, known, stored=stored), stored
    events = await read_recent(store)
    file = open_items(items, options, events.item_ids, stored=stored)
    _warn_of_other_ids(file, events)
    return file, stored


def _warn_of_other_ids(file: ItemFile, events: Events) -> None:
    """A store without records has nothing to withdraw, so only its events can show that a file is wrong."""
    has_record = np.array([item_id in file.catalogue for item_id in events.item_ids], dtype=bool)
    counts = np.bincount(events.items, minlength=len(has_record))
    if 2 * counts[has_record].sum() < counts.sum():
        missing = events.item_ids[int(np.where(has_record, 0, counts).argmax())]
        warn(
            f"most of the store's recent events are for items that the file lacks, such as {quoted(missing)}. "
            f"The file has ids such as {quoted(next(iter(file.catalogue)))}. Check --items-id-col."
        )


def _without_future(log: Log) -> Log:
    """Leave out the events that have not happened yet, as POST /events does."""
    real = log.times <= now() + CLOCK_LEAD
    if real.all():
        return log
    problem = f"runs into the future, to {format_time(int(log.times.max()))}. Check --timezone and --time-format."
    if not real.any():
        raise NownextError(f"No event has happened yet: the log {problem}")
    warn(f"the log {problem}")
    return log.where(real)
