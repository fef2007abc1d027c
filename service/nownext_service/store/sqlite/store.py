"""The store in a SQLite file."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.errors import NownextError
from nownext_core.util.formats import require_known_format
from nownext_service.store.base import (
    DEFAULT_CAP,
    EXPIRY_PAUSE_SECONDS,
    FIRST_FORMAT,
    FORMAT_VERSION,
    DailyCounts,
    Store,
    erasure_mark,
    merged_mark,
)
from nownext_service.store.sqlite import documents, histories, item_sets, items, outcomes, recent, shards
from nownext_service.store.sqlite.connection import SqliteConnection

_APPLICATION_ID = int.from_bytes(b"nnxt")
_OLDEST_SQLITE = (3, 35)  # For RETURNING.
_SCHEMA = f"""
    CREATE TABLE meta (name TEXT PRIMARY KEY, value);
    {histories.SCHEMA}
    CREATE TABLE erasures (mark TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;
    {items.SCHEMA}
    CREATE TABLE popular (day INTEGER, item_id TEXT, count INTEGER, PRIMARY KEY (day, item_id)) WITHOUT ROWID;
    {documents.SCHEMA}
    {outcomes.SCHEMA}
    INSERT INTO meta VALUES ('cap', {DEFAULT_CAP});
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FIRST_FORMAT}
"""


class SqliteStore(Store):
    """The Store in a SQLite file, which several processes on one machine can share."""

    def __init__(self, path: Path, timeout: float) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise NownextError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and nownext needs 3.35 or newer. "
                "Use a newer Python, or --store redis://HOST."
            )
        self._path = path
        # Requests have a connection of their own, so that no slow query is ahead of them.
        self._history_reader = SqliteConnection(path, timeout, writes=False)
        self.reader = SqliteConnection(path, timeout, writes=False)
        self.writer = SqliteConnection(path, timeout, writes=True)
        self.documents = documents.SqliteDocuments(self.reader, self.writer)
        self.items = items.SqliteItems(self.reader, self.writer)
        self.item_sets = item_sets.SqliteItemSets(self.reader, self.writer)
        self.outcomes = outcomes.SqliteOutcomes(self.reader, self.writer)
        self.recent = recent.SqliteRecent(self.reader, self.writer)
        self.shards = shards.SqliteShards(self.writer)

    async def check(self) -> None:
        if await self._history_reader.run(_is_empty):
            await self.writer.use_write_ahead_log()
            await self.writer.run(_create)
        self.format_version, self.cap = await self._history_reader.run(self._read_version_and_cap)

    def _read_version_and_cap(self, db: Connection) -> tuple[int, int]:
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise NownextError(f"{self._path} is another program's database. Give --store a file of its own.")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        require_known_format(f"The store {self._path}", version, FORMAT_VERSION)
        return version, int(db.execute("SELECT value FROM meta WHERE name = 'cap'").fetchone()[0])

    async def _write_format_version(self, version: int) -> None:
        await self.writer.run(lambda db: db.execute(f"PRAGMA user_version = {version}").rowcount)

    async def set_cap(self, cap: int) -> None:
        await self.writer.run(lambda db: db.execute("UPDATE meta SET value = ? WHERE name = 'cap'", [cap]).rowcount)
        self.cap = cap

    async def histories(self, user_ids: Sequence[str]) -> list[History]:
        return await self._history_reader.run(lambda db: [histories.read(db, user_id) for user_id in user_ids])

    async def _add(self, new: Mapping[str, History], cap: int) -> dict[str, str]:
        def work(db: Connection) -> dict[str, str]:
            histories.prepare_for_writing(db)
            return {user: histories.add(db, user, events, cap, _erased_at(db, user)) for user, events in new.items()}

        return await self.writer.run(work)

    async def _erase_history(self, user_id: str, time: int) -> None:
        await self.writer.run(lambda db: _erase(db, user_id, time, time + CLOCK_LEAD))

    async def clear(self, user_id: str, history: History) -> bool:
        def work(db: Connection) -> bool:
            if (unchanged := histories.read(db, user_id) == history) and history.packed:
                _erase(db, user_id, 0, now() + CLOCK_LEAD)
            return unchanged

        return await self.writer.run(work)

    async def mark_merged(self, user_id: str) -> None:
        await self.writer.run(
            lambda db: db.execute("REPLACE INTO erasures VALUES (?, 0)", [merged_mark(user_id)]).rowcount
        )

    async def is_merged(self, user_id: str) -> bool:
        query = "SELECT 1 FROM erasures WHERE mark = ?"
        return await self.reader.run(lambda db: db.execute(query, [merged_mark(user_id)]).fetchone() is not None)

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
            idle = [[user_id] for user_id in user_ids if histories.read(db, user_id).newest_time < before]
            db.executemany("DELETE FROM histories WHERE user_id = ?", idle)
            return len(idle)

        count = 0
        async for page in self.scan():
            if idle := [user_id for user_id, history in page.items() if history.newest_time < before]:
                count += await self.writer.run(partial(remove, idle))
            await asyncio.sleep(EXPIRY_PAUSE_SECONDS)
        return count

    async def popular(self, days: Sequence[int], limit: int) -> DailyCounts:
        query = "SELECT item_id, count FROM popular WHERE day = ? ORDER BY count DESC LIMIT ?"
        return await self.reader.run(lambda db: {day: dict(db.execute(query, [day, limit])) for day in days})

    async def close(self) -> None:
        await self._history_reader.close()
        await self.reader.close()
        await self.writer.close()


def _is_empty(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_schema LIMIT 1").fetchone() is None


def _create(db: Connection) -> None:
    if _is_empty(db):  # Another process may have been quicker.
        for statement in _SCHEMA.split(";"):
            db.execute(statement)


def _erase(db: Connection, user_id: str, time: int, latest: int) -> None:
    """A time after `latest` is a mistake. It must not keep the user's real events out."""
    earlier = _erased_at(db, user_id)
    until = max(time, histories.read(db, user_id).until(latest).newest_time, earlier if earlier <= latest else 0)
    db.execute("DELETE FROM histories WHERE user_id = ?", [user_id])
    db.execute("REPLACE INTO erasures VALUES (?, ?)", [erasure_mark(user_id), until])


def _erased_at(db: Connection, user_id: str) -> int:
    found = db.execute("SELECT time FROM erasures WHERE mark = ?", [erasure_mark(user_id)]).fetchone()
    return int(found[0]) if found else -1
