"""From a journal into a store: erasures, events, merges and the feed. All of it is harmless to repeat."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from nownext_core.data.events import Event
from nownext_core.data.history import WriteStatus
from nownext_core.data.recent import EVENTS_A_DAY, RECENT_EVENTS, pack_loaded, pack_recent, user_mark
from nownext_core.data.times import now
from nownext_core.util.progress import counted
from nownext_service.deployment.document import read_deployment
from nownext_service.errors import ApiError
from nownext_service.journal.files import Journal
from nownext_service.journal.histories import parts_of
from nownext_service.journal.segments import segments_in
from nownext_service.journal.snapshot import Snapshot, opened
from nownext_service.journal.tables import ERASURES, EVENTS, MERGES, at
from nownext_service.journal.threads import in_thread
from nownext_service.merging import add_events, add_from_visitors, carry_out
from nownext_service.store.base import Store
from nownext_service.store.erasures import Erasure, erasure_mark
from nownext_service.store.recent import RECORDS_A_PAGE

Item = TypeVar("Item")

_EVENTS_A_CALL = 2000  # Requests go on meanwhile, so no step may be long.
_USERS_A_CALL = 500
_MERGES_AT_ONCE = 16


class Refilled(NamedTuple):
    """What the store lacked."""

    events: int = 0
    merges: int = 0
    erasures: int = 0

    def __str__(self) -> str:
        return ", ".join(map(counted, self, ("event", "merge", "erasure")))


class _Link(NamedTuple):
    visitor: str
    users: list[str]  # Each that it has been merged into. The last one has it now.
    merged_at: int


async def refill(store: Store, journal: Journal, since: int, idle: int | None = None) -> Refilled:
    """Give the store what was recorded from this time on. A whole refill leaves out users who are `idle`."""

    def prepare(snapshot: Snapshot) -> str:
        events = snapshot.events(snapshot.records(EVENTS, recorded_since=since))
        if idle and not since:
            recent = f"SELECT owner FROM {events} WHERE timestamp >= {at(max(now() - idle, 0))}"
            snapshot.run(f"DELETE FROM {events} WHERE owner NOT IN ({recent})")
        return events

    if await in_thread(_is_empty, journal):
        return Refilled()
    async with opened(journal, prepare) as (snapshot, events):
        erasures = await _redo_erasures(store, snapshot, since)
        added = await _add_events(store, snapshot, events)
        await _count(store, snapshot, events)
        merges = await _redo_merges(store, snapshot, since)
    return Refilled(added, merges, erasures)


def _is_empty(journal: Journal) -> bool:
    return not any(segments_in(journal.spool, table) or journal.files(table) for table in (EVENTS, MERGES, ERASURES))


async def _redo_erasures(store: Store, snapshot: Snapshot, since: int) -> int:
    query = f"""SELECT user_hash, max(bucket), epoch_ms(max(until)) FROM erasures
                WHERE greatest(timestamp, until) >= {at(since)} GROUP BY user_hash"""
    missing: list[Erasure] = []
    recorded = [Erasure(*row) for row in await in_thread(snapshot.run, query)]
    for page in _pages(recorded + await in_thread(snapshot.implied_erasures)):
        stored = await store.erasures.read(page)
        missing += [erasure for erasure, own in zip(page, stored, strict=True) if own.until < erasure.until]
    if missing:
        until = {erasure.mark: erasure.until for erasure in sorted(missing, key=lambda erasure: erasure.until)}
        query = """SELECT visitor, "user" FROM links
                   WHERE NOT is_erased AND until = 'infinity' AND since > '-infinity'"""
        later_links = set(await in_thread(snapshot.run, query))  # They may be from before `since`, and so not redone.
        await _remove_erased(store, until, later_links)  # Before the marks, so that a second try sees what is missing.
        for page in _pages(missing):
            await store.erasures.add(page)
        await _remove_erased(store, until, later_links)  # What came in meanwhile.
    return len(missing)


async def _remove_erased(store: Store, until: dict[str, int], later_links: set[tuple[str, str]]) -> None:
    """Search the store for erased users, because the journal has only their hashes. Their newer events stay."""
    async for page in store.scan():
        for user_id, history in page.items():
            if history.oldest_time <= (time := until.get(erasure_mark(user_id), -1)):
                await _cut_history(store, user_id, time)
    for experiment in (await read_deployment(store))[1].experiments:
        async for outcomes in store.outcomes.scan(experiment.id):
            for outcome in outcomes:
                if outcome.time - 1 <= until.get(erasure_mark(outcome.user_id), -1):
                    await store.outcomes.forget(experiment.id, outcome.user_id)
    async for links in store.merges.links():
        for visitor, user_id in links:
            if (visitor, user_id) not in later_links and (
                erasure_mark(visitor) in until or erasure_mark(user_id) in until
            ):
                await store.merges.unlink(visitor, user_id)  # One that was made afterwards is made again.
    await store.purge()


async def _cut_history(store: Store, user_id: str, until: int) -> None:
    while True:
        (history,) = await store.histories([user_id])
        if await store.replace(user_id, history, history.since(until + 1)):
            break
    await store.recent.erase(user_mark(user_id))  # Last, or a worker that is reading histories could keep the events.


async def _add_events(store: Store, snapshot: Snapshot, events: str) -> int:
    pages = parts_of(snapshot, events, _EVENTS_A_CALL)
    count = 0
    while parts := await in_thread(next, pages, None):
        own = {part.user_id: part.history for part in parts if not part.is_from_visitor}
        given = {part.user_id: part.history for part in parts if part.is_from_visitor}
        for written in (await add_events(store, own, are_live=True), await add_from_visitors(store, given)):
            count += "".join(written.statuses.values()).count(WriteStatus.ACCEPTED)
    return count


async def _redo_merges(store: Store, snapshot: Snapshot, since: int) -> int:
    query = f"""SELECT visitor, list("user" ORDER BY merged_at), epoch_ms(max(merged_at)) FROM links WHERE NOT is_erased
                GROUP BY visitor HAVING max(merged_at) >= {at(since)} AND max(until) = 'infinity'"""
    count = 0
    for page in _pages([_Link(*row) for row in await in_thread(snapshot.run, query)], _MERGES_AT_ONCE):
        count += sum(await asyncio.gather(*map(partial(_redo_merge, store), page)))
    return count


async def _redo_merge(store: Store, link: _Link) -> bool:
    """Make the merges that follow the store's own link. One that the journal does not know yet is newer than all."""
    (present,) = await store.merges.users_of([link.visitor])
    if present == link.users[-1]:
        (history,) = await store.histories([link.visitor])
        if history.packed:  # In a cluster, the link can survive and the end of the merge be lost.
            with suppress(ApiError):
                await carry_out(store, link.visitor, present)
        return False
    if present is not None and present not in link.users:
        return False
    erasures = await store.erasures.read([Erasure.of(link.visitor), Erasure.of(link.users[-1])])
    if present is None and (until := max(erasure.until for erasure in erasures)) >= link.merged_at:
        await store.erasures.add([Erasure.of(link.visitor, until)])  # Erased a moment ago, while the link was lost.
        await _cut_history(store, link.visitor, until)
        return False
    for user_id in link.users if present is None else link.users[link.users.index(present) + 1 :]:
        with suppress(ApiError):
            await carry_out(store, link.visitor, user_id)
    return True


async def _count(store: Store, snapshot: Snapshot, events: str) -> None:
    """Put the newest events into the feed, each under the id that it was first counted with."""
    query = f"""
        SELECT * FROM (
            SELECT if(recorded_at < merged_at, user_id, owner) AS id, item_id, epoch_ms(timestamp) AS time, type
            FROM {events}
            QUALIFY row_number() OVER (PARTITION BY id, time // 86400000 ORDER BY time) <= {EVENTS_A_DAY}
            ORDER BY time DESC LIMIT {RECENT_EVENTS}
        ) ORDER BY time
    """
    found = await in_thread(snapshot.db.execute, query)
    count = 0
    while rows := await in_thread(found.fetchmany, RECORDS_A_PAGE):
        await store.recent.add([pack_recent(user_mark(user_id), Event(*event)) for user_id, *event in rows])
        count += len(rows)
    if count == RECENT_EVENTS:  # The workers must read the others from the histories.
        await store.recent.add([pack_loaded()])


def _pages(items: list[Item], size: int = _USERS_A_CALL) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
