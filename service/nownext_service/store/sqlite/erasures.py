"""The marks of erased users in SQLite."""

from collections.abc import AsyncIterator, Sequence
from sqlite3 import Connection

from nownext_service.store.erasures import Erasure, Erasures
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = "CREATE TABLE IF NOT EXISTS erasures (mark TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;"


def erased_until(db: Connection, mark: str) -> int:
    found = db.execute("SELECT time FROM erasures WHERE mark = ?", [mark]).fetchone()
    return int(found[0]) if found else -1


class SqliteErasures(Erasures):
    """Erasures in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        return await self._reader.run(lambda db: [one._replace(until=erased_until(db, one.mark)) for one in erasures])

    async def add(self, erasures: Sequence[Erasure]) -> None:
        change = "INSERT INTO erasures VALUES (?, ?) ON CONFLICT DO UPDATE SET time = max(time, excluded.time)"
        await self._writer.run(lambda db: db.executemany(change, [(one.mark, one.until) for one in erasures]).rowcount)

    async def scan(self) -> AsyncIterator[list[Erasure]]:
        query = "SELECT mark, NULL, time FROM erasures WHERE NOT instr(mark, ':')"
        yield await self._reader.run(lambda db: [Erasure(*row) for row in db.execute(query)])
