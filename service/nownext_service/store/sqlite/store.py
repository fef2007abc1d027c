"""The store in a SQLite file."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from nownext_core.data.history import History, WriteRules, WriteStatus
from nownext_core.data.times import CLOCK_LEAD
from nownext_core.errors import NownextError
from nownext_core.util.formats import require_known_format
from nownext_service.batching import Batcher
from nownext_service.store.base import EXPIRY_PAUSE_SECONDS, FORMAT_VERSION, Store, StoreError
from nownext_service.store.erasures import erasure_mark
from nownext_service.store.sqlite import (
    documents,
    erasures,
    histories,
    item_sets,
    items,
    merges,
    outcomes,
    recent,
    schema,
    shards,
)
from nownext_service.store.sqlite.connection import SqliteConnection

_OLDEST_SQLITE = (3, 35)  # For RETURNING.
_MIGRATION_SECONDS = 3600.0
_MOST_BYTES_TO_REWRITE = 64 * 2**20  # Other writers wait meanwhile.


class SqliteStore(Store):
    """The Store in a SQLite file, which several processes on one machine can share."""

    def __init__(self, path: Path, timeout: float) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise NownextError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and nownext needs 3.35 or newer. "
                "Use a newer Python, or --store redis://HOST."
            )
        self._path = path
        self.address = f"sqlite:///{path.resolve()}"
        # Requests have a connection of their own, so that no slow query is ahead of them.
        self._history_reader = SqliteConnection(path, timeout, writes=False)
        self.reader = SqliteConnection(path, timeout, writes=False)
        self.writer = SqliteConnection(path, timeout, writes=True)
        self.documents = documents.SqliteDocuments(self.reader, self.writer)
        self.erasures = erasures.SqliteErasures(self.reader, self.writer)
        self.items = items.SqliteItems(self.reader, self.writer)
        self.item_sets = item_sets.SqliteItemSets(self.reader, self.writer)
        self.outcomes = outcomes.SqliteOutcomes(self.reader, self.writer)
        self.recent = recent.SqliteRecent(self.reader, self.writer)
        self.shards = shards.SqliteShards(self.writer)
        self.merges = merges.SqliteMerges(self.reader, self.writer)
        self._purges: Batcher[None, None] = Batcher(self._purge_for, 2**20)
        self._migration = schema.SqliteMigration(self._open_for_migration)

    async def check(self) -> None:
        if await self._history_reader.run(schema.is_new):
            await self.writer.use_write_ahead_log()
            await self.writer.run(schema.create)
        needs_migration, cap = await self._history_reader.run(self._read_state)
        if needs_migration:
            await self._migration.finish()
        self.cap = cap

    def _read_state(self, db: Connection) -> tuple[bool, int]:
        """Return whether the store needs migration, and its cap."""
        if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise NownextError(f"{self._path} is another program's database. Give --store a file of its own.")
        require_known_format(f"The store {self._path}", schema.version_of(db), FORMAT_VERSION)
        return schema.needs_migration(db), int(db.execute("SELECT value FROM meta WHERE name = 'cap'").fetchone()[0])

    def _open_for_migration(self) -> tuple[Store, SqliteConnection]:
        store = SqliteStore(self._path, _MIGRATION_SECONDS)
        return store, store.writer

    async def set_cap(self, cap: int) -> None:
        await self.writer.run(lambda db: db.execute("UPDATE meta SET value = ? WHERE name = 'cap'", [cap]).rowcount)
        self.cap = cap

    async def histories(self, user_ids: Sequence[str]) -> list[History]:
        return await self._history_reader.run(lambda db: [histories.read(db, user_id) for user_id in user_ids])

    async def add_each(self, new: Sequence[tuple[str, History]], arrival: int | None, *, evicts: bool) -> list[str]:
        cap = await self.current_cap()

        def add(db: Connection, user_id: str, events: History) -> str:
            erased_at = _erased_at(db, user_id)
            if merges.user_of(db, user_id) is not None:
                erased = events.until(erased_at).count()
                return WriteStatus.ERASED * erased + WriteStatus.MERGED * (events.count() - erased)
            return histories.add(db, user_id, events, WriteRules(cap, erased_at, arrival, evicts))

        return await self.writer.run(lambda db: [add(db, *pair) for pair in new])

    async def replace(self, user_id: str, old: History, new: History) -> bool:
        def work(db: Connection) -> bool:
            if unchanged := histories.read(db, user_id) == old:
                histories.write(db, user_id, new)
            return unchanged

        return await self.writer.run(work)

    async def erase_history(self, user_id: str, time: int) -> None:
        await self.writer.run(lambda db: _erase(db, user_id, time, time + CLOCK_LEAD))

    async def purge(self) -> None:
        await self._purges.submit(None)

    async def _purge_for(self, callers: list[None]) -> list[None]:
        await self.writer.run_outside_transaction(_purge)
        return callers

    async def scan(self) -> AsyncIterator[dict[str, History]]:
        def page_after(user_id: str, db: Connection) -> dict[str, History]:
            query = "SELECT user_id, packed FROM histories WHERE user_id > ? ORDER BY user_id LIMIT 500"
            return {found: History(packed) for found, packed in db.execute(query, [user_id])}

        last = ""
        while page := await self.reader.run(partial(page_after, last)):
            last = next(reversed(page))
            yield page

    async def expire(self, before: int) -> int:
        def remove(user_ids: list[str], db: Connection) -> int:
            idle = [user_id for user_id in user_ids if histories.read(db, user_id).newest_time < before]
            for user_id in idle:
                histories.write(db, user_id, History())
            return len(idle)

        count = 0
        async for page in self.scan():
            if idle := [user_id for user_id, history in page.items() if history.newest_time < before]:
                count += await self.writer.run(partial(remove, idle))
            await asyncio.sleep(EXPIRY_PAUSE_SECONDS)
        return count

    async def close(self) -> None:
        await self._migration.stop()
        await self._history_reader.close()
        await self.reader.close()
        await self.writer.close()


def _purge(db: Connection) -> None:
    """Remove the copies that `secure_delete` leaves.

    The write-ahead log has earlier versions of pages. And when rows move to another page, SQLite now and then leaves
    some of their bytes in the first page's unused middle, which only VACUUM clears.
    """
    (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    if size <= _MOST_BYTES_TO_REWRITE:
        with suppress(sqlite3.OperationalError):  # It needs room on the disk, and an erasure must work without.
            db.execute("VACUUM")
    is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise StoreError("Another process is using the SQLite store, so its log still has erased data. Try again.")


def _erase(db: Connection, user_id: str, time: int, latest: int) -> None:
    """A time after `latest` is a mistake. It must not keep the user's real events out."""
    earlier = _erased_at(db, user_id)
    until = max(time, histories.read(db, user_id).until(latest).newest_time, earlier if earlier <= latest else 0)
    histories.write(db, user_id, History())
    db.execute("REPLACE INTO erasures VALUES (?, ?)", [erasure_mark(user_id), until])


def _erased_at(db: Connection, user_id: str) -> int:
    return erasures.erased_until(db, erasure_mark(user_id))
