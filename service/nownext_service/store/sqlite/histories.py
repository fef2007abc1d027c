"""Histories in SQLite, laid out so that a write costs what it adds.

SQLite cannot append to a value. So a long history is a large head, which is seldom written, and a small tail with
its newest events. Events beyond the cap are skipped at the start of the head, until the head is next written.

All reading goes through `histories`. In a new file that is a table of whole histories, as in the first release. The
first write makes it a view that joins heads and tails, through which the first release can still read and write.
"""

from sqlite3 import Connection

from nownext_core.data.codec import RECORD
from nownext_core.data.history import History, WriteStatus

SCHEMA = "CREATE TABLE histories (user_id TEXT PRIMARY KEY, packed BLOB NOT NULL);"
_SPLIT = (
    "ALTER TABLE histories RENAME TO heads",
    "CREATE TABLE tails (user_id TEXT PRIMARY KEY, skipped_bytes INTEGER, total_count INTEGER, packed BLOB NOT NULL)",
    """CREATE VIEW histories AS
       SELECT user_id,
              coalesce(CAST(substr(heads.packed, skipped_bytes + 1) || tails.packed AS BLOB), heads.packed) AS packed
       FROM heads LEFT JOIN tails USING (user_id)""",
    """CREATE TRIGGER replace_history INSTEAD OF INSERT ON histories BEGIN
           REPLACE INTO heads VALUES (new.user_id, new.packed);
           DELETE FROM tails WHERE user_id = new.user_id;
       END""",
    """CREATE TRIGGER delete_history INSTEAD OF DELETE ON histories BEGIN
           DELETE FROM heads WHERE user_id = old.user_id;
           DELETE FROM tails WHERE user_id = old.user_id;
       END""",
)
_TAIL_BYTES = 3000  # A row of this size stays in one page.
_EVENTS_IN_A_NEW_TAIL = 16  # So that an event that comes a little late still belongs in the tail.


def prepare_for_writing(db: Connection) -> None:
    if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'tails'").fetchone():
        for statement in _SPLIT:
            db.execute(statement)


def read(db: Connection, user_id: str) -> History:
    return History(*db.execute("SELECT packed FROM histories WHERE user_id = ?", [user_id]).fetchone() or ())


def add(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str:
    """The WriteStatus of each new event."""
    return _add_to_tail(db, user_id, new, cap, erased_at) or _rewrite(db, user_id, new, cap, erased_at)


def _add_to_tail(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str | None:
    """None if the events cannot be added without writing the head, whose events are all older than the tail's."""
    query = """SELECT heads.rowid, skipped_bytes, total_count, tails.packed
               FROM tails JOIN heads USING (user_id) WHERE user_id = ?"""
    if (row := db.execute(query, [user_id]).fetchone()) is None:
        return None
    head, skipped, count, packed = row
    if len(packed) + len(new.packed) > _TAIL_BYTES or new.oldest_time < History(packed).oldest_time:
        return None
    tail, statuses = History(packed).merged(new, erased_at=erased_at)
    if added := statuses.count(WriteStatus.ACCEPTED):
        if (excess := count + added - cap) > 0:
            with db.blobopen("heads", "packed", head, readonly=True) as blob:
                blob.seek(skipped)
                oldest = blob.read(_TAIL_BYTES)
            parts = oldest.split(RECORD, excess + 1)
            if len(parts) <= excess + 1:
                return None
            skipped += len(oldest) - len(RECORD + parts[-1])
        change = "UPDATE tails SET skipped_bytes = ?, total_count = ?, packed = ? WHERE user_id = ?"
        db.execute(change, [skipped, min(count + added, cap), tail.packed, user_id])
    return statuses


def _rewrite(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str:
    old = read(db, user_id)
    merged, statuses = old.merged(new, cap, erased_at)
    if merged != old:
        head, tail = _divided(merged)
        db.execute("REPLACE INTO histories VALUES (?, ?)", [user_id, head])
        if tail:
            db.execute("INSERT INTO tails VALUES (?, 0, ?, ?)", [user_id, merged.count(), tail])
    return statuses


def _divided(history: History) -> tuple[bytes, bytes]:
    """A head and a tail, with no time in both. The tail is empty for a short history."""
    packed = history.packed
    if len(packed) > _TAIL_BYTES:
        for events in (_EVENTS_IN_A_NEW_TAIL, 1):  # Long ids or large baskets leave room for fewer.
            tail = history.since(history.newest(events).oldest_time).packed
            if len(tail) <= _TAIL_BYTES // 2:
                return packed[: -len(tail)], tail
    return packed, b""
