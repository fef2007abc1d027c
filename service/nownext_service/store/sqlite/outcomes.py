"""Experiment outcomes in SQLite."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from sqlite3 import Connection
from struct import Struct

from nownext_core.data.codec import FIELD, RECORD, pack_record
from nownext_core.data.history import History
from nownext_core.data.times import DAY, now
from nownext_service.store.base import merged_mark
from nownext_service.store.erasures import erasure_mark
from nownext_service.store.outcomes import SHOWN_BYTES, Exposure, Measures, Outcomes, Totals, UserOutcome
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = """
    CREATE TABLE IF NOT EXISTS outcomes (
        experiment TEXT, user_id TEXT, cell TEXT, time INTEGER, due INTEGER, shown BLOB, converted INTEGER,
        PRIMARY KEY (experiment, user_id)
    );
    CREATE INDEX IF NOT EXISTS open_outcomes ON outcomes (experiment, due) WHERE converted IS NULL;
    CREATE TABLE IF NOT EXISTS totals (
        experiment TEXT, name TEXT, count INTEGER, PRIMARY KEY (experiment, name)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS writers (name TEXT PRIMARY KEY, sequence INTEGER, time INTEGER) WITHOUT ROWID;
"""
# A closed user has no use for `shown`, so it holds their measures. In a migrated store, more bytes may follow.
_MEASURES = Struct("<ddd")
_USER = "experiment = ? AND user_id = ?"


def _add(db: Connection, experiment: str, counts: Mapping[str, float]) -> None:
    db.executemany(
        "INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
        [(experiment, name, count) for name, count in counts.items()],
    )


def _is_erased(db: Connection, user_id: str, time: int) -> bool:
    query = "SELECT 1 FROM erasures WHERE mark = ? AND time >= ?"
    return db.execute(query, [erasure_mark(user_id), time - 1]).fetchone() is not None


def _forget(db: Connection, experiment: str, user_id: str) -> None:
    remove = f"DELETE FROM outcomes WHERE {_USER} RETURNING cell, converted NOTNULL, coalesce(converted, 0), shown"
    for cell, closed, converted, packed in db.execute(remove, [experiment, user_id]).fetchall():
        counts = {"users": 1, "closed": closed, "conversions": converted}
        counts |= _measures(converted, packed).sums() if closed else {}
        _add(db, experiment, {f"{cell}:{name}": -count for name, count in counts.items()})


def _measures(converted: int | None, packed: bytes | None) -> Measures:
    return Measures(bool(converted), *(_MEASURES.unpack_from(packed) if packed and converted is not None else ()))


def _expose(db: Connection, experiment: str, exposure: Exposure) -> None:
    user_id, cell, time, due, items = exposure
    is_merged = db.execute("SELECT 1 FROM erasures WHERE mark = ?", [merged_mark(user_id)]).fetchone()
    if is_merged or _is_erased(db, user_id, time):
        return
    new = "INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?, ?, x'', NULL)"
    if db.execute(new, [experiment, user_id, cell, time, due]).rowcount:
        _add(db, experiment, {f"{cell}:users": 1})
    query = f"SELECT iif(converted IS NULL, shown, NULL) FROM outcomes WHERE {_USER}"
    (old,) = db.execute(query, [experiment, user_id]).fetchone()
    if (shown := old) is None:
        return
    for item_id in items.split(RECORD)[1:]:
        if len(shown) < SHOWN_BYTES and RECORD + item_id + FIELD not in old:
            shown += pack_record(item_id, b"", time)
    if shown != old:
        db.execute(f"UPDATE outcomes SET shown = ? WHERE {_USER}", [shown, experiment, user_id])


class SqliteOutcomes(Outcomes):
    """Outcomes in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader, self._writer = reader, writer

    async def expose(self, experiment: str, exposures: Sequence[Exposure]) -> None:
        def work(db: Connection) -> None:
            for exposure in exposures:
                _expose(db, experiment, exposure)

        await self._writer.run(work)

    async def count(self, experiment: str, counts: Mapping[str, int], writer: str, sequence: int) -> None:
        def work(db: Connection) -> None:
            name = f"{experiment}:{writer}"
            if not db.execute("SELECT 1 FROM writers WHERE name = ? AND sequence >= ?", [name, sequence]).fetchone():
                db.execute("DELETE FROM writers WHERE time < ?", [now() - DAY])
                db.execute("REPLACE INTO writers VALUES (?, ?, ?)", [name, sequence, now()])
                _add(db, experiment, counts)

        await self._writer.run(work)

    async def due(self, experiment: str, time: int) -> list[tuple[UserOutcome, History]]:
        query = """SELECT user_id, cell, time, shown FROM outcomes
                   WHERE experiment = ? AND converted IS NULL AND due <= ? LIMIT 2000"""
        rows = await self._reader.run(lambda db: db.execute(query, [experiment, time]).fetchall())
        return [(UserOutcome(user_id, cell, first, None), History(shown)) for user_id, cell, first, shown in rows]

    async def settle(self, experiment: str, measures: Mapping[str, Measures]) -> None:
        close = f"UPDATE outcomes SET converted = ?, shown = ? WHERE {_USER} AND converted IS NULL RETURNING cell"

        def work(db: Connection) -> None:
            for user_id, own in measures.items():
                packed = _MEASURES.pack(*own[1:]) if any(own[1:]) else None
                for (cell,) in db.execute(close, [own.converted, packed, experiment, user_id]).fetchall():
                    counts = {"closed": 1, "conversions": own.converted, **own.sums()}
                    _add(db, experiment, {f"{cell}:{name}": count for name, count in counts.items()})

        await self._writer.run(work)

    async def totals(self, experiment: str) -> Totals:
        query = "SELECT name, count FROM totals WHERE experiment = ?"
        return await self._reader.run(lambda db: Totals(db.execute(query, [experiment])))

    async def scan(self, experiment: str) -> AsyncIterator[list[UserOutcome]]:
        def page_after(last: str, db: Connection) -> list[UserOutcome]:
            query = """SELECT user_id, cell, time, converted, iif(converted IS NULL, NULL, shown) FROM outcomes
                       WHERE experiment = ? AND user_id > ? ORDER BY user_id LIMIT 2000"""
            return [
                UserOutcome(user_id, cell, time, None if done is None else bool(done), _measures(done, packed).value)
                for user_id, cell, time, done, packed in db.execute(query, [experiment, last])
            ]

        last = ""
        while page := await self._reader.run(partial(page_after, last)):
            last = page[-1].user_id
            yield page

    async def read(self, experiment: str, user_id: str) -> tuple[UserOutcome, History] | None:
        query = f"SELECT cell, time, converted, shown FROM outcomes WHERE {_USER}"
        if not (found := await self._reader.run(lambda db: db.execute(query, [experiment, user_id]).fetchone())):
            return None
        cell, time, converted, packed = found
        if converted is None:
            return UserOutcome(user_id, cell, time, None), History(packed or b"")
        return UserOutcome(user_id, cell, time, bool(converted), _measures(converted, packed).value), History()

    async def forget(self, experiment: str, user_id: str) -> None:
        await self._writer.run(lambda db: _forget(db, experiment, user_id))

    async def expire(self, experiment: str, before: int) -> None:
        def remove(rows: list[tuple[str, str]], db: Connection) -> None:
            has_history = "EXISTS (SELECT 1 FROM histories WHERE user_id = outcomes.user_id)"
            db.executemany(f"DELETE FROM outcomes WHERE {_USER} AND NOT {has_history}", rows)

        async for page in self.scan(experiment):
            if old := [
                (experiment, user.user_id) for user in page if user.converted is not None and user.time < before
            ]:
                await self._writer.run(partial(remove, old))

    async def move(self, experiment: str, visitor: str, user_id: str) -> None:
        def work(db: Connection) -> None:
            query = f"SELECT time, shown, converted IS NULL FROM outcomes WHERE {_USER}"
            moving, own = (db.execute(query, [experiment, user]).fetchone() for user in (visitor, user_id))
            if not moving or (own and own[0] <= moving[0]) or _is_erased(db, user_id, moving[0]):
                _forget(db, experiment, visitor)
                return
            shown = (own[1] if own and own[2] and moving[2] else b"") + moving[1] if moving[1] is not None else None
            _forget(db, experiment, user_id)
            db.execute(
                f"UPDATE outcomes SET user_id = ?, shown = ? WHERE {_USER}", [user_id, shown, experiment, visitor]
            )

        await self._writer.run(work)

    async def drop(self, experiment: str) -> None:
        def some(db: Connection) -> int:
            db.execute("DELETE FROM totals WHERE experiment = ?", [experiment])
            rows = "SELECT rowid FROM outcomes WHERE experiment = ? LIMIT 5000"
            return db.execute(f"DELETE FROM outcomes WHERE rowid IN ({rows})", [experiment]).rowcount

        while await self._writer.run(some):  # In parts, so that events need not wait for all of it.
            pass
