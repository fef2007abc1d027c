"""Histories in SQLite, laid out so that a write costs what it adds.

SQLite cannot append to a value. So a long history is a large head with spare room at its end, and a small tail
with its newest events. A write changes the tail. A full tail moves into the head's spare room, in place, and events
beyond the cap are skipped at the head's start. Only when the room is used up is the whole history written again.

All reading goes through `histories`. In a new file that is a table of whole histories, as in the first release. The
first write makes it a view that joins heads and tails, through which the first release can still read and write.
"""

import zlib
from sqlite3 import Connection

from nownext_core.data.codec import RECORD
from nownext_core.data.history import History, WriteStatus
from nownext_service.store.sqlite.connection import has_table

SCHEMA = "CREATE TABLE histories (user_id TEXT PRIMARY KEY, packed BLOB NOT NULL);"
_SPLIT = (
    "ALTER TABLE histories RENAME TO heads",
    "CREATE TABLE tails (user_id TEXT PRIMARY KEY, head_start INT, head_end INT, total_count INT, packed BLOB)",
    """CREATE VIEW histories AS
       SELECT user_id, coalesce(
           CAST(substr(heads.packed, head_start + 1, head_end - head_start) || tails.packed AS BLOB), heads.packed
       ) AS packed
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
_SHORT_HISTORY_BYTES, _FULL_TAIL_BYTES = 4000, 768
_EVENTS_LEFT_IN_A_TAIL = 8  # So that an event that comes a little late still belongs there.


def prepare_for_writing(db: Connection) -> None:
    if not has_table(db, "tails"):
        for statement in _SPLIT:
            db.execute(statement)


def read(db: Connection, user_id: str) -> History:
    return History(*db.execute("SELECT packed FROM histories WHERE user_id = ?", [user_id]).fetchone() or ())


def add(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str:
    """The WriteStatus of each new event."""
    return _add_to_tail(db, user_id, new, cap, erased_at) or _rewrite(db, user_id, new, cap, erased_at)


def _add_to_tail(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str | None:
    """None if the whole history has to be written. The head's events are all older than the tail's."""
    query = """SELECT heads.rowid, head_start, head_end, total_count, tails.packed
               FROM tails JOIN heads USING (user_id) WHERE user_id = ?"""
    row = db.execute(query, [user_id]).fetchone()
    if row is None or new.oldest_time < History(row[-1]).oldest_time:
        return None
    head_row, start, end, count, packed = row
    merged, statuses = History(packed).merged(new, erased_at=erased_at)
    if not (added := statuses.count(WriteStatus.ACCEPTED)):
        return statuses
    moving, tail = _divided(merged) if len(merged.packed) > _FULL_TAIL_BYTES else (b"", merged.packed)
    with db.blobopen("heads", "packed", head_row) as head:
        if (excess := count + added - cap) > 0:
            head.seek(start)
            oldest = head.read(min(end - start, excess * _FULL_TAIL_BYTES))
            parts = oldest.split(RECORD, excess + 1)
            if len(parts) <= excess + 1:
                return None
            start += len(oldest) - len(RECORD + parts[-1])
        if end + len(moving) > len(head):
            return None
        if moving:
            head.seek(end)
            head.write(moving)
    change = "UPDATE tails SET head_start = ?, head_end = ?, total_count = ?, packed = ? WHERE user_id = ?"
    db.execute(change, [start, end + len(moving), min(count + added, cap), tail, user_id])
    return statuses


def _rewrite(db: Connection, user_id: str, new: History, cap: int, erased_at: int) -> str:
    old = read(db, user_id)
    merged, statuses = old.merged(new, cap, erased_at)
    if merged == old:
        return statuses
    head, tail = _divided(merged) if len(merged.packed) > _SHORT_HISTORY_BYTES else (b"", b"")
    if head:
        # The room differs by user, so that users who were loaded together are not rewritten together.
        room = len(head) * (48 + zlib.crc32(user_id.encode()) % 32) // 256
        db.execute("REPLACE INTO histories VALUES (?, ?)", [user_id, head + bytes(room)])
        db.execute("INSERT INTO tails VALUES (?, 0, ?, ?, ?)", [user_id, len(head), merged.count(), tail])
    else:
        db.execute("REPLACE INTO histories VALUES (?, ?)", [user_id, merged.packed])
    return statuses


def _divided(history: History) -> tuple[bytes, bytes]:
    """The older events, and the newest few. No time is in both."""
    newest = history.since(history.newest(_EVENTS_LEFT_IN_A_TAIL).oldest_time).packed
    return history.packed[: -len(newest)], newest
