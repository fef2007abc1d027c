"""Keeping a journal's files few, and free of old lists and erased users.

Two processes may do this at once without harm: a file is removed only after its records are in another.
"""

from collections import defaultdict
from collections.abc import Sequence
from time import monotonic

from nownext_core.data.times import HOUR, SECOND, now
from nownext_service.journal.duplicates import duplicates_in, join_halves
from nownext_service.journal.errors import journal_errors
from nownext_service.journal.files import File, Journal, Swept, day_of, remove
from nownext_service.journal.publishing import lock_of, publish, replace
from nownext_service.journal.segments import Writer
from nownext_service.journal.snapshot import Snapshot, read
from nownext_service.journal.tables import ERASURES, EVENTS, LISTS, MERGES, TABLES, Table, erasure_rows

_SMALL_BYTES = 16 * 2**20
_FILES_TO_JOIN = 16
_PAUSE_FOR_A_SWEEP = 20  # So many times as long as the last one took,
_LONGEST_PAUSE = HOUR  # but no longer than this.


def tidy(journal: Journal, keep_lists: int) -> None:
    with journal_errors():
        for file in journal.files(LISTS):
            if file.last < now() - keep_lists:
                remove(file)
        for draft in journal.spool.glob("*.draft"):
            if draft.stat().st_mtime * SECOND < now() - HOUR:  # Its writer was killed.
                draft.unlink()
        apply_erasures(journal)
        for table in TABLES:
            _join_small_files(journal, table)


def _join_small_files(journal: Journal, table: Table) -> None:
    def due() -> list[list[File]]:
        by_day = defaultdict(list)
        for file in journal.files(table):
            if file.size < _SMALL_BYTES:
                by_day[file.day].append(file)
        today = day_of(now())
        return [files for day, files in by_day.items() if len(files) >= (_FILES_TO_JOIN if day == today else 2)]

    def join(snapshot: Snapshot) -> None:
        for files in due():
            replace(snapshot, table, files, _each_once(snapshot, table, files))

    if due():
        with lock_of(journal, table):
            read(journal, join, users=False)


def _each_once(snapshot: Snapshot, table: Table, files: Sequence[File]) -> str:
    records = snapshot.in_files(table, files)
    if table is EVENTS:
        events = snapshot.table(f"FROM {records}")
        snapshot.run(join_halves(events, "user_id", "recorded_at"))
        return f"FROM {events} WHERE rowid NOT IN ({duplicates_in(events, 'user_id', 'recorded_at')})"
    if table is LISTS:
        return f"SELECT {'DISTINCT ON (request_id)' if snapshot.overlap(files) else ''} * FROM {records}"
    return f"SELECT DISTINCT {table.selection} FROM {records}"


def apply_erasures(journal: Journal, *, at_once: bool = False) -> None:
    """Remove erased users from the files. After a new erasure all files are searched, and otherwise the new ones."""
    if not journal.files(ERASURES):
        return
    if 0 < journal.swept().next_at - now() <= _LONGEST_PAUSE and not at_once:
        return
    started = monotonic()
    swept = read(journal, _sweep)
    swept.next_at = now() + min(int(_PAUSE_FOR_A_SWEEP * (monotonic() - started) * SECOND), _LONGEST_PAUSE)
    journal.note_swept(swept)


def _sweep(snapshot: Snapshot) -> Swept:
    if implied := snapshot.implied_erasures():  # The merges that imply them are about to go.
        writer = Writer(snapshot.journal.spool)
        writer.append(ERASURES, erasure_rows(implied))
        writer.close()
        publish(snapshot.journal, [ERASURES])
    clean = set()
    for table in (EVENTS, LISTS, MERGES):  # Until the end, the merges tell whose the other records are.
        files = snapshot.journal.files(table)
        unknown = [file for file in files if file.name not in snapshot.clean_files]
        if table is not MERGES:
            snapshot.find_erased(snapshot.in_files(table, unknown))
        query = f"SELECT DISTINCT file FROM {_marked(snapshot, table, unknown)} WHERE is_erased OR id_is_erased"
        touched = {name for (name,) in snapshot.run(query)}
        clean |= {file.name for file in files} - touched
        for file in unknown:
            if file.name in touched and (new := _rewrite(snapshot, table, file)):
                clean.add(new.name)
    return Swept(erasures=snapshot.erasures_digest, clean_files=clean)


def _marked(snapshot: Snapshot, table: Table, files: Sequence[File]) -> str:
    records = snapshot.in_files(table, files)
    if table is not MERGES:
        return snapshot.owned(table, records)
    return f"""(
        SELECT r.*, coalesce(is_erased, false) AS is_erased, false AS id_is_erased FROM {records} r
        LEFT JOIN links ON visitor = from_user_id AND "user" = into_user_id AND merged_at = timestamp
    )"""


def _rewrite(snapshot: Snapshot, table: Table, file: File) -> File | None:
    """What an erased visitor gave to a user stays that user's, as it does in the store."""
    columns = "*" if table is MERGES else "* REPLACE (if(id_is_erased, owner, user_id) AS user_id)"
    with lock_of(snapshot.journal, table):
        return replace(
            snapshot, table, [file], f"SELECT {columns} FROM {_marked(snapshot, table, [file])} WHERE NOT is_erased"
        )
