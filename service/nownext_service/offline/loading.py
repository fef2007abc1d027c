"""`load`: from a log and an item file into a store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, pairwise, repeat

import numpy as np

from nownext_core.data.catalogue import Catalogue, Item, attribute_types, in_pages, require_fitting
from nownext_core.data.history import History, WriteStatus
from nownext_core.data.log import Log
from nownext_core.data.log_records import LogRecords, events_of
from nownext_core.data.recent import newest_records
from nownext_core.errors import NownextError
from nownext_core.logs.stored_types import retyping
from nownext_core.util.memory import collector_paused
from nownext_core.util.progress import progress_bar
from nownext_service.journal.copying import Bulk
from nownext_service.journal.tables import EVENTS, SentEvent, event_rows
from nownext_service.merging import Written, add_events
from nownext_service.store.base import Store
from nownext_service.store.following import read_recent
from nownext_service.store.recent import RECORDS_A_PAGE

_EVENTS_A_CALL = 50_000
_ITEMS_A_CALL = 2000
_USERS_A_READ = 500


async def load_events(store: Store, log: Log, journal: Bulk | None = None) -> Counter[WriteStatus]:
    """Each user goes in whole and atomically, so a load that was cut short can simply be run again."""
    tally: Counter[WriteStatus] = Counter()
    owners: dict[str, str] = {}
    to_count = []
    with progress_bar() as bar:
        task = bar.add_task("Loading", total=len(log))
        for part, histories in histories_of(log):
            written = await add_events(store, histories)
            statuses = "".join(map(written.statuses.__getitem__, part.user_ids))
            if journal:
                with collector_paused():
                    rows = event_rows(_to_record(part, statuses))
                await journal.add(EVENTS, rows)
            tally.update({status: statuses.count(status) for status in WriteStatus})
            owners |= written.owners
            to_count.append(np.fromiter(_is_counted(written), dtype=bool))
            bar.advance(task, len(part))
        as_stored = replace(log, user_ids=[owners.get(user_id, user_id) for user_id in log.user_ids])
        records = list(newest_records(as_stored, np.concatenate(to_count), (await read_recent(store)).times))
        for start in bar.track(range(0, len(records), RECORDS_A_PAGE), description="Live counts"):
            await store.recent.add(records[start : start + RECORDS_A_PAGE])
    return tally


def _to_record(log: Log, statuses: str) -> list[SentEvent]:
    """Return the events for the journal. They include duplicates, as an earlier load may have been cut short."""
    left_out = WriteStatus.ERASED + WriteStatus.REPEATED
    events = zip(map(log.user_ids.__getitem__, log.users.tolist()), events_of(log), repeat(None))
    return list(compress(events, [status not in left_out for status in statuses]))


def _is_counted(written: Written) -> Iterator[bool]:
    for user_id, statuses in written.statuses.items():
        # Events beyond a user's cap still tell what everyone does.
        counted = written.to_count(user_id) + ("" if user_id in written.owners else WriteStatus.TOO_OLD)
        yield from map(counted.__contains__, statuses)


def histories_of(log: Log) -> Iterator[tuple[Log, dict[str, History]]]:
    """Yield parts of the log that suit one call to a store, each with its histories by user id."""
    records = LogRecords(log)
    for events, part in log.parts(_EVENTS_A_CALL) if len(log) else ():
        packed = records.of(events)
        histories = (History(b"".join(packed[start:end])) for start, end in pairwise(part.offsets.tolist()))
        yield part, dict(zip(part.user_ids, histories, strict=True))


async def read_stored_items(store: Store) -> Catalogue:
    records: Catalogue = {}
    revision, page = await store.items.changed(0)
    while page:
        records |= page
        revision, page = await store.items.changed(revision)
    return records


async def load_items(store: Store, catalogue: Catalogue, stored: Catalogue | None = None) -> None:
    """Store an item file's records. From then on, lists hold only items that have a record."""
    if catalogue:
        await put_items(store, catalogue, stored or {})
        await store.note_item_file()


async def put_items(store: Store, changes: Catalogue, stored: Catalogue) -> None:
    """Write the changes, or none if their types do not fit. A stored attribute that they correct is retyped."""
    steps = retyping(stored, changes)
    retyped = {name for step in steps for item in step.values() for name in item.attributes or ()}
    present = await store.items.attributes()
    require_fitting(attribute_types(changes), {name: present[name] for name in present.keys() - retyped})
    pages = [page for step in (*steps, changes) for page in in_pages(step, _ITEMS_A_CALL)]
    with progress_bar() as bar:
        for page in bar.track(pages, description="Items"):
            await store.items.put(page)
    if changes:
        await _require_items(store, changes)  # With records missing, the mark of an item file would hide their items.


async def require_kept(store: Store, log: Log, catalogue: Catalogue) -> None:
    """Raise an error unless the store still has what was loaded. A Redis that evicts takes writes, and drops them."""
    cap = await store.current_cap()
    await store.check()
    if store.cap != cap:
        raise _not_kept("its history cap")
    counts = []
    with progress_bar() as bar:
        for start in bar.track(range(0, len(log.user_ids), _USERS_A_READ), description="Checking"):
            histories = await store.histories(log.user_ids[start : start + _USERS_A_READ])
            counts += [history.count() for history in histories]
    # An erasure or a merge also leaves a history short. Only after a loss does the store accept its events again.
    is_short = np.array(counts) < np.minimum(np.diff(log.offsets), cap)
    for _, short in histories_of(log.where(is_short[log.users])):
        if WriteStatus.ACCEPTED in "".join((await add_events(store, short)).statuses.values()):
            raise _not_kept("all of the events")
    if any(counts) and not (await store.recent.read(0)).records:
        raise _not_kept("the live counts")
    if catalogue:
        await _require_items(store, catalogue)
        if not await store.has_item_file():
            raise _not_kept("all of the items")


async def _require_items(store: Store, catalogue: Catalogue) -> None:
    missing = set(catalogue)
    revision, page = await store.items.changed(0)
    while page:
        missing -= {item_id for item_id in page.keys() & missing if _has_fields_of(page[item_id], catalogue[item_id])}
        revision, page = await store.items.changed(revision)
    if missing:
        raise _not_kept("all of the items")


def _has_fields_of(stored: Item, loaded: Item) -> bool:
    """Return whether no field is missing. Their values may differ, because PUT /items can run meanwhile."""
    return all(getattr(stored, name) is not None for name, value in loaded if value not in (None, {}))


def _not_kept(what: str) -> NownextError:
    return NownextError(
        f"The store did not keep {what}. If it is Redis, set its maxmemory-policy to noeviction, "
        "and give it enough memory. Then load again."
    )
