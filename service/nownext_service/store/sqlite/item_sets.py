"""Item sets in SQLite: a row for each change."""

from collections.abc import Mapping
from sqlite3 import Connection

from nownext_core.api.changes import MAX_SETS, too_many_sets
from nownext_service.store.documents import new_revision
from nownext_service.store.item_sets import ABSENT, ItemSets, Version
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = """
    CREATE TABLE IF NOT EXISTS item_sets (
        name TEXT PRIMARY KEY, generation TEXT, length INTEGER, room INTEGER
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS set_steps (name TEXT, start INTEGER, packed BLOB, PRIMARY KEY (name, start));
"""


class SqliteItemSets(ItemSets):
    """ItemSets in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader, self._writer = reader, writer

    async def versions(self, unless: int | None = None) -> tuple[int, dict[str, Version] | None]:
        def work(db: Connection) -> tuple[int, dict[str, Version] | None]:
            (revision,) = db.execute("SELECT value FROM meta WHERE name = 'item_sets'").fetchone() or (0,)
            if revision == unless:
                return revision, None
            rows = db.execute("SELECT name, generation, length FROM item_sets")
            return revision, {name: Version(*version) for name, *version in rows}

        return await self._reader.run(work)

    async def read(self, known: Mapping[str, Version]) -> list[tuple[Version, bytes]]:
        def one(db: Connection, name: str) -> tuple[Version, bytes]:
            if (version := _version(db, name)) == ABSENT:
                return version, b""
            start = known[name].length if version.continues(known[name]) else 0
            rows = db.execute(
                "SELECT packed FROM set_steps WHERE name = ? AND start >= ? ORDER BY start", [name, start]
            )
            return version, b"".join(packed for (packed,) in rows)

        return await self._reader.run(lambda db: [one(db, name) for name in known])

    async def delete(self, name: str) -> bool:
        def work(db: Connection) -> bool:
            if found := _version(db, name) != ABSENT:
                _remove(db, name)
            return found

        return await self._writer.run(work)

    async def _append(self, name: str, packed: bytes, count: int) -> bool:
        def work(db: Connection) -> bool:
            change = "UPDATE item_sets SET length = length + ?, room = room - ? WHERE name = ? AND room >= ?"
            version = _version(db, name)
            if version == ABSENT or not db.execute(change, [len(packed), count, name, count]).rowcount:
                return False
            db.execute("REPLACE INTO set_steps VALUES (?, ?, ?)", [name, version.length, packed])
            _note_change(db)
            return True

        return await self._writer.run(work)

    async def _write(self, name: str, packed: bytes, generation: str, room: int, expected: Version | None) -> bool:
        def work(db: Connection) -> bool:
            if expected not in (None, _version(db, name)):
                return False
            _remove(db, name)
            if db.execute("SELECT count(*) FROM item_sets").fetchone()[0] >= MAX_SETS:
                raise too_many_sets()
            db.execute("INSERT INTO item_sets VALUES (?, ?, ?, ?)", [name, generation, len(packed), room])
            db.execute("INSERT INTO set_steps VALUES (?, 0, ?)", [name, packed])
            return True

        return await self._writer.run(work)


def _version(db: Connection, name: str) -> Version:
    query = "SELECT generation, length FROM item_sets WHERE name = ?"
    return Version(*db.execute(query, [name]).fetchone() or ABSENT)


def _remove(db: Connection, name: str) -> None:
    db.execute("DELETE FROM item_sets WHERE name = ?", [name])
    db.execute("DELETE FROM set_steps WHERE name = ?", [name])
    _note_change(db)


def _note_change(db: Connection) -> None:
    db.execute("REPLACE INTO meta VALUES ('item_sets', ?)", [new_revision()])
