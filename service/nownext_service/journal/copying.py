"""From a store, or from `load`, into a journal. What the journal has already is left out."""

from collections.abc import Sequence

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now_in_microseconds
from nownext_service.journal.files import Journal
from nownext_service.journal.histories import EVENT_FIELDS
from nownext_service.journal.publishing import drop_events, lock_of, publish
from nownext_service.journal.segments import Writer
from nownext_service.journal.snapshot import Snapshot, opened, read
from nownext_service.journal.tables import (
    ERASURES,
    EVENTS,
    MERGES,
    Row,
    Table,
    erasure_rows,
    event_rows,
    merge_row,
)
from nownext_service.journal.threads import in_thread
from nownext_service.store.base import Store
from nownext_service.store.erasures import erasure_mark

_ROWS_A_FILE = 1_000_000


class Bulk:
    """Writes many records, and publishes them as it goes."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._writer = Writer(journal.spool)
        self._waiting = 0

    async def __aenter__(self) -> "Bulk":
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        await in_thread(self._writer.close)
        if kind is None:
            await in_thread(publish, self.journal)

    async def add(self, table: Table, rows: Sequence[Row]) -> None:
        await in_thread(self._writer.append, table, rows)
        self._waiting += len(rows)
        if self._waiting >= _ROWS_A_FILE:
            self._waiting = 0
            await in_thread(self._writer.close)
            await in_thread(publish, self.journal)


async def copy_events(store: Store, journal: Journal) -> None:
    """Copy the store's events. Those that the journal has under a visitor's id do not come again under the user's."""

    def merged_events(snapshot: Snapshot) -> str:
        records = f"(FROM {snapshot.records(EVENTS)} WHERE user_id IN (SELECT visitor FROM links))"
        return snapshot.events(records)

    def new_rows(histories: dict[str, History]) -> list[Row]:
        query = f"SELECT owner, {EVENT_FIELDS} FROM {merged} WHERE owner IN (SELECT unnest(?::VARCHAR[]))"
        known = {(owner, Event(*fields)) for owner, *fields in snapshot.run(query, list(histories))}
        pairs = ((user_id, event) for user_id, history in histories.items() for event in history.events())
        return event_rows([(*pair, None) for pair in pairs if pair not in known])

    async with opened(journal, merged_events) as (snapshot, merged), Bulk(journal) as bulk:
        async for page in store.scan():
            await bulk.add(EVENTS, await in_thread(new_rows, page))


async def copy_users(store: Store, journal: Journal) -> None:
    """Copy the store's merges and erasures."""

    def known(snapshot: Snapshot) -> tuple[dict[str, int], set[tuple[str, str]]]:
        erasures = snapshot.run("SELECT user_hash, epoch_ms(max(until)) FROM erasures GROUP BY user_hash")
        return dict(erasures), set(snapshot.run('SELECT visitor, "user" FROM links'))

    began = now_in_microseconds()
    erased, merged = await in_thread(read, journal, known)
    linked: set[str] = set()
    async with Bulk(journal) as bulk:
        async for links in store.merges.links():
            linked.update(erasure_mark(visitor) for visitor, _ in links)
            # A store that has gone back in time can have the links of erased users again.
            new = [
                link for link in links if link not in merged and not any(erasure_mark(id_) in erased for id_ in link)
            ]
            await bulk.add(MERGES, [merge_row(visitor, user_id, began) for visitor, user_id in new])
        async for erasures in store.erasures.scan():
            # A visitor who has passed from one user to another has a mark too, though no one was erased.
            missing = [one for one in erasures if one.until > erased.get(one.mark, -1) and one.mark not in linked]
            await bulk.add(ERASURES, erasure_rows(missing))


async def retract(journal: Journal, events: Sequence[tuple[str, Event]]) -> None:
    """Remove events that were recorded in a wrong form. Each is given with its owner."""

    def work(snapshot: Snapshot) -> None:
        files = journal.files(EVENTS)
        columns = [[user_id for user_id, _ in events], *zip(*(event[:4] for _, event in events), strict=True)]
        unwanted = snapshot.table(
            f"""SELECT file, row FROM {snapshot.owned(EVENTS, snapshot.in_files(EVENTS, files))} e
                SEMI JOIN (
                    SELECT unnest(?::VARCHAR[]) AS owner, unnest(?::VARCHAR[]) AS item_id, unnest(?::BIGINT[]) AS time,
                        unnest(?::VARCHAR[]) AS type, unnest(?::DOUBLE[]) AS value
                ) w ON (e.owner, e.item_id, epoch_ms(e.timestamp), e.type) = (w.owner, w.item_id, w.time, w.type)
                    AND e.value IS NOT DISTINCT FROM w.value AND e.event_id IS NULL""",
            *map(list, columns),
        )
        with lock_of(journal, EVENTS):
            drop_events(snapshot, files, unwanted)

    if events:
        await in_thread(publish, journal)
        await in_thread(read, journal, work)
