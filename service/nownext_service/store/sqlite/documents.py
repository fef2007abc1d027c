"""Shared documents in SQLite."""

from sqlite3 import Connection

from nownext_core.data.times import SECOND, now
from nownext_service.store.documents import STATUS_SECONDS, Documents, new_revision
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = """
    CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, text TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS statuses (worker TEXT PRIMARY KEY, expires INTEGER NOT NULL, text TEXT NOT NULL);
"""


class SqliteDocuments(Documents):
    """Documents in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader, self._writer = reader, writer

    async def read(self, name: str, unless: int | None = None) -> tuple[int, str | None]:
        query = "SELECT revision, iif(revision = ?, NULL, text) FROM documents WHERE name = ?"
        return await self._reader.run(lambda db: db.execute(query, [unless, name]).fetchone() or (0, None))

    async def write(self, name: str, text: str, revision: int) -> bool:
        def work(db: Connection) -> bool:
            if (db.execute("SELECT revision FROM documents WHERE name = ?", [name]).fetchone() or (0,)) != (revision,):
                return False
            db.execute("REPLACE INTO documents VALUES (?, ?, ?)", [name, new_revision(), text])
            return True

        return await self._writer.run(work)

    async def delete(self, name: str) -> None:
        await self._writer.run(lambda db: db.execute("DELETE FROM documents WHERE name = ?", [name]).rowcount)

    async def post_status(self, worker: str, text: str) -> None:
        def work(db: Connection) -> None:
            db.execute("DELETE FROM statuses WHERE expires < ?", [now()])
            db.execute("REPLACE INTO statuses VALUES (?, ?, ?)", [worker, now() + STATUS_SECONDS * SECOND, text])

        await self._writer.run(work)

    async def withdraw_status(self, worker: str) -> None:
        await self._writer.run(lambda db: db.execute("DELETE FROM statuses WHERE worker = ?", [worker]).rowcount)

    async def statuses(self) -> list[str]:
        query = "SELECT text FROM statuses WHERE expires BETWEEN ?1 AND ?1 + ?2"  # The clock may have gone back.
        longest = 2 * STATUS_SECONDS * SECOND
        return await self._reader.run(lambda db: [text for (text,) in db.execute(query, [now(), longest])])
