"""Turning closed segments into Parquet files, and replacing such files."""

import json
import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from nownext_core.data.times import MINUTE, now
from nownext_core.logs.source import literal, path_literal
from nownext_service.journal.duplicates import duplicates_in, join_halves
from nownext_service.journal.errors import journal_errors
from nownext_service.journal.files import File, Journal, day_of, remove
from nownext_service.journal.segments import closed_segments, segments_in
from nownext_service.journal.snapshot import SOURCES, Snapshot, read
from nownext_service.journal.tables import EVENTS, LISTS, TABLES, Table, at

_BYTES_AT_ONCE = 256 * 2**20
_PATIENCE_SECONDS = 300
_RETRIES_WITHIN = 10 * MINUTE  # A store that has lost an event takes its retry, which has another time.
# With DuckDB's own limits, a large catalogue's ids get no dictionary, and are five times slower to read.
_PARQUET = """FORMAT parquet, COMPRESSION zstd, WRITE_BLOOM_FILTER false,
    DICTIONARY_SIZE_LIMIT 100000, STRING_DICTIONARY_PAGE_SIZE_LIMIT 8000000"""
_STEM = "user_id, item_id, type, timestamp"


def publish(journal: Journal, tables: Sequence[Table] = TABLES) -> None:
    """Publish the segments that are closed, or whose writer has died. What the files have already is left out."""
    with journal_errors():
        for table in tables:
            if segments_in(journal.spool, table):
                with lock_of(journal, table):
                    while _publish_some(journal, table):
                        pass


def lock_of(journal: Journal, table: Table) -> FileLock:
    """Return the lock with which one machine's writers of a table's files take turns, to see each other's records."""
    journal.spool.mkdir(parents=True, exist_ok=True)
    return FileLock(journal.spool / f"{table.name}.turn", timeout=_PATIENCE_SECONDS)


def _publish_some(journal: Journal, table: Table) -> bool:
    """Return whether more may be waiting."""
    with closed_segments(journal.spool, table, _BYTES_AT_ONCE) as segments:
        if segments:
            read(journal, partial(_publish, table, segments), users=False)
        for segment in segments:
            segment.unlink(missing_ok=True)
    return bool(segments)


def _publish(table: Table, segments: list[Path], snapshot: Snapshot) -> None:
    files = snapshot.journal.files(table)
    new = snapshot.in_segments(table, segments)
    ((first, last),) = snapshot.run(f"SELECT epoch_ms(min(timestamp)), epoch_ms(max(timestamp)) FROM {new}")
    if first is None:
        return
    reach = _RETRIES_WITHIN if table is EVENTS else 0
    near = [file for file in files if file.last >= first - reach and file.first <= last + reach]
    old = f"(FROM {snapshot.in_files(table, near)} WHERE timestamp >= {at(first - reach)})"
    names = [segment.name for segment in segments]
    if table is EVENTS:
        _publish_events(snapshot, new, old, near, names)
    elif table is LISTS:
        write(snapshot, table, f"FROM {new} ANTI JOIN {old} USING (request_id)", day_of(now()), names)
    else:
        write(snapshot, table, f"FROM {new} EXCEPT SELECT {table.selection} FROM {old}", day_of(now()), names)


def _publish_events(snapshot: Snapshot, new: str, old: str, files: list[File], names: list[str]) -> None:
    """An event that comes again with more fields takes the place of the one that the files have."""
    # `load` writes users in order, so this skips nearly all of its other files, though they cover the same times.
    (users,) = snapshot.run(f"SELECT min(user_id), max(user_id) FROM {new}")
    old = f"(FROM {old} WHERE user_id BETWEEN $1::VARCHAR AND $2::VARCHAR)"
    alike = f"FROM {old} SEMI JOIN {new} USING ({_STEM}) UNION FROM {old} SEMI JOIN {new} USING (user_id, event_id)"
    both = snapshot.table(f"FROM ({alike}) UNION ALL BY NAME FROM {new}", *users)
    order = "file IS NULL, recorded_at"
    snapshot.run(join_halves(both, "user_id", order, changeable="file IS NULL"))
    duplicates = duplicates_in(both, "user_id", order)
    repeats = snapshot.table(f"SELECT rowid AS id, * FROM {both} WHERE rowid IN ({duplicates})")
    kept = f"""
        SELECT new.* REPLACE (coalesce(new.request_id, earlier.request_id) AS request_id)
        FROM (FROM {both} WHERE file IS NULL AND rowid NOT IN (SELECT id FROM {repeats})) new
        LEFT JOIN (SELECT {_STEM}, min(request_id) AS request_id FROM {repeats} GROUP BY ALL) earlier USING ({_STEM})
    """
    write(snapshot, EVENTS, kept, day_of(now()), names)
    drop_events(snapshot, files, repeats)


def drop_events(snapshot: Snapshot, files: list[File], unwanted: str) -> None:
    """Write files anew without the events that a table names by their `file` and `row`."""
    names = {name for (name,) in snapshot.run(f"SELECT DISTINCT file FROM {unwanted}")}
    for file in files:
        if file.name in names:
            rest = f"FROM {snapshot.in_files(EVENTS, [file])} ANTI JOIN {unwanted} USING (file, row)"
            replace(snapshot, EVENTS, [file], rest)


def replace(snapshot: Snapshot, table: Table, files: Sequence[File], query: str) -> File | None:
    """Put a query's records in the place of some files of one day. If it is cut short, they are there twice."""
    new = write(snapshot, table, query, files[0].day, [file.name for file in files])
    for file in files:
        remove(file)
    return new


def write(snapshot: Snapshot, table: Table, query: str, day: str, sources: list[str]) -> File | None:
    """Add a file with a query's records, unless it has none."""
    journal = snapshot.journal
    journal.spool.mkdir(parents=True, exist_ok=True)
    draft = journal.spool / f"{secrets.token_hex(6)}.{table.name}.draft"
    order = "timestamp, recorded_at" if table is EVENTS else "timestamp"
    options = f"{_PARQUET}, KV_METADATA {{'{SOURCES}': {literal(json.dumps(sources))}}}"
    try:
        target = literal(str(draft.absolute()))
        snapshot.run(f"COPY (SELECT {table.selection} FROM ({query}) ORDER BY {order}) TO {target} ({options})")
        times = "epoch_ms(min(timestamp)), epoch_ms(max(timestamp)) + 1"
        ((first, last),) = snapshot.run(f"SELECT {times} FROM read_parquet({path_literal(draft)})")
        return None if first is None else journal.add(table, draft, day, first, last)
    finally:
        draft.unlink(missing_ok=True)
