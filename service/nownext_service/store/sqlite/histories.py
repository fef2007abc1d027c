"""Histories in SQLite, laid out so that a write costs what it adds.

SQLite cannot append to a value. So a long history is a large head with spare room at its end, and a small tail
with its newest events. A write changes the tail. A full tail moves into the head's spare room, in place, and events
beyond the cap are skipped at the head's start. Only when the room is used up is the whole history written again.
The view `histories` joins the two.
"""

import zlib
from sqlite3 import Connection

from nownext_core.data.codec import RECORD, event_ids_in
from nownext_core.data.history import History, WriteRules, WriteStatus

SCHEMA = """
    CREATE TABLE IF NOT EXISTS heads (user_id TEXT PRIMARY KEY, packed BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS tails (
        user_id TEXT PRIMARY KEY, head_start INT, head_end INT, total_count INT, packed BLOB
    );
    CREATE VIEW IF NOT EXISTS histories AS
        SELECT user_id, coalesce(
            CAST(substr(heads.packed, head_start + 1, head_end - head_start) || tails.packed AS BLOB), heads.packed
        ) AS packed
        FROM heads LEFT JOIN tails USING (user_id);
"""
_SHORT_HISTORY_BYTES, _FULL_TAIL_BYTES = 4000, 768
_EVENTS_LEFT_IN_A_TAIL = 8  # So that an event that comes a little late still belongs there.


def read(db: Connection, user_id: str) -> History:
    return History(*db.execute("SELECT packed FROM histories WHERE user_id = ?", [user_id]).fetchone() or ())


def add(db: Connection, user_id: str, new: History, rules: WriteRules) -> str:
    """The WriteStatus of each new event."""
    if statuses := _add_to_tail(db, user_id, new, rules):
        return statuses
    old = read(db, user_id)
    merged, statuses = old.merged(new, rules)
    if merged != old:
        write(db, user_id, merged)
    return statuses


def write(db: Connection, user_id: str, history: History) -> None:
    """Replace the user's whole history. An empty one leaves no row."""
    db.execute("DELETE FROM tails WHERE user_id = ?", [user_id])
    head, tail = _divided(history) if len(history.packed) > _SHORT_HISTORY_BYTES else (b"", b"")
    if head:
        # The room differs by user, so that users who were loaded together are not rewritten together.
        room = len(head) * (48 + zlib.crc32(user_id.encode()) % 32) // 256
        db.execute("REPLACE INTO heads VALUES (?, ?)", [user_id, head + bytes(room)])
        db.execute("INSERT INTO tails VALUES (?, 0, ?, ?, ?)", [user_id, len(head), history.count(), tail])
    elif history.packed:
        db.execute("REPLACE INTO heads VALUES (?, ?)", [user_id, history.packed])
    else:
        db.execute("DELETE FROM heads WHERE user_id = ?", [user_id])


def _add_to_tail(db: Connection, user_id: str, new: History, rules: WriteRules) -> str | None:
    """None if the whole history has to be written. The head's events are all older than the tail's."""
    query = """SELECT heads.rowid, head_start, head_end, total_count, tails.packed
               FROM tails JOIN heads USING (user_id) WHERE user_id = ?"""
    row = db.execute(query, [user_id]).fetchone()
    if row is None or new.oldest_time < History(row[-1]).oldest_time:
        return None
    head_row, start, end, count, packed = row
    # The head cannot change here, but it may have an event's id, or the earlier try of an event.
    needs_head = event_ids_in(new.packed) or (rules.arrival is not None and new.has_extensions)
    searched = read(db, user_id) if needs_head else History(packed)
    merged, statuses = searched.merged(new, rules._replace(cap=None))
    if merged == searched:
        return statuses
    merged = History(merged.packed[len(searched.packed) - len(packed) :])
    added = statuses.count(WriteStatus.ACCEPTED)
    excess = max(count + added - rules.cap, 0) if added and rules.cap else 0
    if excess and not rules.evicts:
        return None
    moving, tail = _divided(merged) if len(merged.packed) > _FULL_TAIL_BYTES else (b"", merged.packed)
    with db.blobopen("heads", "packed", head_row) as head:
        if excess:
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
    db.execute(change, [start, end + len(moving), count + added - excess, tail, user_id])
    return statuses


def _divided(history: History) -> tuple[bytes, bytes]:
    """The older events, and the newest few. No time is in both."""
    newest = history.since(history.newest(_EVENTS_LEFT_IN_A_TAIL).oldest_time).packed
    return history.packed[: -len(newest)], newest
