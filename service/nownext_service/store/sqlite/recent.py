"""The recent records in SQLite."""

from collections.abc import Sequence
from sqlite3 import Connection

from nownext_core.data.recent import MARK_BYTES, RECENT_EVENTS, pack_merge
from nownext_service.store.recent import RECORDS_A_PAGE, Page, Recent, first_sequence
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = "CREATE TABLE IF NOT EXISTS recent (sequence INTEGER PRIMARY KEY, record BLOB UNIQUE NOT NULL);"


class SqliteRecent(Recent):
    """Recent in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader, self._writer = reader, writer

    async def add(self, records: Sequence[bytes]) -> None:
        def work(db: Connection) -> None:
            first = first_sequence()
            # A merge is kept after an erasure too, so that the next erasure finds the visitor.
            db.executemany(
                f"""INSERT OR IGNORE INTO recent
                    SELECT coalesce((SELECT max(sequence) FROM recent), :first) + 1, :record
                    WHERE substr(:record, {MARK_BYTES} + 1, 1) = CAST('<' AS BLOB)
                       OR NOT EXISTS (SELECT 1 FROM recent WHERE record = substr(:record, 1, {MARK_BYTES}))""",
                [{"first": first, "record": record} for record in records],
            )
            _trim(db)

        await self._writer.run(work)

    async def erase(self, mark: bytes) -> None:
        def work(db: Connection) -> None:
            marks = [mark]
            for own in marks:
                query = "REPLACE INTO recent SELECT coalesce(max(sequence), ?) + 1, ? FROM recent"
                db.execute(query, [first_sequence(), own])
                query = "DELETE FROM recent WHERE record > ? AND record < ? RETURNING record"
                records = [record for (record,) in db.execute(query, [own, own + b"\xff\xff"])]
                visitors = [record[-MARK_BYTES:] for record in records if record.startswith(pack_merge(own, b""))]
                marks += [visitor for visitor in visitors if visitor not in marks]
            _trim(db)

        await self._writer.run(work)

    async def read(self, after: int) -> Page:
        def work(db: Connection) -> Page:
            query = "SELECT record, sequence FROM recent WHERE sequence > ? ORDER BY sequence LIMIT ?"
            rows = db.execute(query, [after, RECORDS_A_PAGE]).fetchall()
            ends = (db.execute(f"SELECT {end}(sequence) FROM recent").fetchone()[0] or 0 for end in ("min", "max"))
            return Page([record for record, _ in rows], [number for _, number in rows], *ends)

        return await self._reader.run(work)


def _trim(db: Connection) -> None:
    db.execute("DELETE FROM recent WHERE sequence <= (SELECT max(sequence) FROM recent) - ?", [RECENT_EVENTS])
