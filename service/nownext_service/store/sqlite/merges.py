"""Merges in SQLite."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from sqlite3 import Connection

from nownext_service.store.base import merged_mark
from nownext_service.store.merges import Merges, OpenMerge
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = """
    CREATE TABLE IF NOT EXISTS links (visitor TEXT PRIMARY KEY, user_id TEXT NOT NULL) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS links_by_user ON links (user_id);
    CREATE TABLE IF NOT EXISTS open_merges (visitor TEXT PRIMARY KEY, user_id TEXT, began INTEGER) WITHOUT ROWID;
"""


def user_of(db: Connection, visitor: str) -> str | None:
    found = db.execute("SELECT user_id FROM links WHERE visitor = ?", [visitor]).fetchone()
    return found[0] if found else None


class SqliteMerges(Merges):
    """Merges in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader = reader
        self._writer = writer

    async def open(self, merge: OpenMerge) -> None:
        await self._writer.run(lambda db: db.execute("REPLACE INTO open_merges VALUES (?, ?, ?)", merge).rowcount)

    async def close(self, visitor: str) -> None:
        await self._writer.run(lambda db: db.execute("DELETE FROM open_merges WHERE visitor = ?", [visitor]).rowcount)

    async def unfinished(self) -> list[OpenMerge]:
        return await self._reader.run(lambda db: [OpenMerge(*row) for row in db.execute("SELECT * FROM open_merges")])

    async def link(self, visitor: str, user_id: str) -> None:
        def work(db: Connection) -> None:
            db.execute("REPLACE INTO links VALUES (?, ?)", [visitor, user_id])
            db.execute("REPLACE INTO erasures VALUES (?, 0)", [merged_mark(visitor)])

        await self._writer.run(work)

    async def unlink(self, visitor: str, user_id: str, *, stays_merged: bool = True) -> None:
        def work(db: Connection) -> None:
            removed = db.execute("DELETE FROM links WHERE visitor = ? AND user_id = ?", [visitor, user_id]).rowcount
            if removed and not stays_merged:
                db.execute("DELETE FROM erasures WHERE mark = ?", [merged_mark(visitor)])

        await self._writer.run(work)

    async def is_merged(self, visitor: str) -> bool:
        query = "SELECT 1 FROM erasures WHERE mark = ?"
        return await self._reader.run(lambda db: db.execute(query, [merged_mark(visitor)]).fetchone() is not None)

    async def users_of(self, visitors: Sequence[str]) -> list[str | None]:
        return await self._reader.run(lambda db: [user_of(db, visitor) for visitor in visitors])

    async def visitors_of(self, user_id: str) -> list[str]:
        query = "SELECT visitor FROM links WHERE user_id = ?"
        return await self._reader.run(lambda db: [visitor for (visitor,) in db.execute(query, [user_id])])

    async def links(self) -> AsyncIterator[list[tuple[str, str]]]:
        def page_after(visitor: str, db: Connection) -> list[tuple[str, str]]:
            return db.execute("SELECT * FROM links WHERE visitor > ? ORDER BY visitor LIMIT 2000", [visitor]).fetchall()

        last = ""
        while page := await self._reader.run(partial(page_after, last)):
            last = page[-1][0]
            yield page
