"""A SQLite file as one shard."""

from collections.abc import Collection
from sqlite3 import Connection

from nownext_core.data.times import SECOND, now
from nownext_service.store.shards import Shards
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = "CREATE TABLE IF NOT EXISTS beats (name TEXT PRIMARY KEY, count INT, time INT) WITHOUT ROWID;"


class SqliteShards(Shards):
    """Shards in SQLite."""

    def __init__(self, writer: SqliteConnection) -> None:
        super().__init__()
        self._writer = writer

    async def reach(self, place: str) -> None:
        """`Store.check` has read the file already."""

    async def search(self, failed: Collection[str]) -> None:
        """Nothing can take a file's place."""

    async def _count(self, place: str) -> int:
        def work(db: Connection) -> int:
            change = """INSERT INTO beats VALUES (?, 1, ?)
                        ON CONFLICT DO UPDATE SET count = count + 1, time = excluded.time RETURNING count"""
            ((count,),) = db.execute(change, [self.name, now()]).fetchall()
            db.execute("DELETE FROM beats WHERE time < ?", [now() - self.KEPT_SECONDS * SECOND])
            return int(count)

        return await self._writer.run(work)

    async def _delete(self, places: Collection[str]) -> None:
        await self._writer.run(lambda db: db.execute("DELETE FROM beats WHERE name = ?", [self.name]).rowcount)
