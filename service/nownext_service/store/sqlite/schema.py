"""The tables of a SQLite store, and the steps of the migration that only SQLite has."""

from collections.abc import Callable
from sqlite3 import Connection

from nownext_core.data.recent import POPULAR_DAYS
from nownext_core.data.times import DAY, now
from nownext_service.logs import log
from nownext_service.store.base import DEFAULT_CAP, FORMAT_VERSION, Store, StoreError
from nownext_service.store.migration import Migration, convert_contents
from nownext_service.store.sqlite import (
    documents,
    erasures,
    histories,
    item_sets,
    items,
    merges,
    outcomes,
    recent,
    shards,
)
from nownext_service.store.sqlite.connection import SqliteConnection

APPLICATION_ID = int.from_bytes(b"nnxt")
_PARTS = documents, erasures, histories, item_sets, items, merges, outcomes, recent, shards
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value);
    {"".join(part.SCHEMA for part in _PARTS)}
    INSERT OR IGNORE INTO meta VALUES ('cap', {DEFAULT_CAP});
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION}
"""


def is_new(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_schema LIMIT 1").fetchone() is None


def version_of(db: Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def needs_migration(db: Connection) -> bool:
    is_marked = db.execute("SELECT 1 FROM meta WHERE name = 'migrating'").fetchone() is not None
    return version_of(db) < FORMAT_VERSION or is_marked


def create(db: Connection) -> None:
    if is_new(db):  # Another process may have been quicker.
        _add_missing_tables(db)


class SqliteMigration(Migration):
    """Migration in SQLite."""

    def __init__(self, open_again: Callable[[], tuple[Store, SqliteConnection]]) -> None:
        """`open_again` gives the same store and its writer, with the patience to wait for another's migration."""
        super().__init__()
        self._open_again = open_again

    async def _run(self) -> None:
        store, writer = self._open_again()
        try:
            if await writer.run(_begin):
                await _drop_free_pages(writer)
            await convert_contents(store, has_daily_counts=await writer.run(_has_daily_counts))
            await writer.run(_end)
        finally:
            await store.close()


def _add_missing_tables(db: Connection) -> None:
    for statement in _SCHEMA.split(";"):
        db.execute(statement)


def _has_table(db: Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?", [name]).fetchone() is not None


def _begin(db: Connection) -> bool:
    """Change the layout. Returns False if another process has done that."""
    if version_of(db) >= FORMAT_VERSION:
        return False
    if _has_table(db, "histories"):
        db.execute("ALTER TABLE histories RENAME TO heads")
    db.execute("DROP VIEW IF EXISTS histories")  # Its triggers go with it.
    _add_missing_tables(db)
    db.execute("REPLACE INTO meta VALUES ('migrating', 1)")
    return True


async def _drop_free_pages(writer: SqliteConnection) -> None:
    """Write the file anew, because the old formats may have left erased users in it."""
    try:
        await writer.run_outside_transaction(lambda db: db.execute("VACUUM").fetchall())
        await writer.run_outside_transaction(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
    except StoreError as error:
        log.warning("Users who were erased earlier may stay in the file, until you run VACUUM on it. %s", error)


def _has_daily_counts(db: Connection) -> bool:
    query = "SELECT 1 FROM popular WHERE day >= ? LIMIT 1"
    return _has_table(db, "popular") and db.execute(query, [now() // DAY - POPULAR_DAYS]).fetchone() is not None


def _end(db: Connection) -> None:
    db.execute("DROP TABLE IF EXISTS popular")
    db.execute("DELETE FROM meta WHERE name = 'migrating'")
