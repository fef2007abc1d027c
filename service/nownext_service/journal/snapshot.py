"""Reading a journal with DuckDB. Every reader gets each record once, with merges followed and erasures applied.

A record keeps the id that it came with. Its *owner* is the user whom merges have given it to. It is erased if
its owner was erased after it.
"""

import json
import os
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import duckdb
from pydantic_core import to_json

from nownext_core.logs.source import literal, path_literal
from nownext_core.util.disk import temporary_folder
from nownext_core.util.urls import Url
from nownext_service.journal.duplicates import duplicates_in, join_halves
from nownext_service.journal.errors import journal_errors
from nownext_service.journal.files import File, Journal, day_of
from nownext_service.journal.segments import segments_in
from nownext_service.journal.tables import ERASURES, EVENTS, LISTS, MERGES, TIME, Table, at
from nownext_service.journal.threads import in_thread
from nownext_service.store.erasures import Erasure

Result = TypeVar("Result")

SOURCES = "nownext.sources"  # In a file's metadata: the names of the segments or files that it replaces.
REPORT_THREADS = min(os.cpu_count() or 1, 4)
_ATTEMPTS = 4
_LONGEST_CHAIN = 100

_LINKS = """
    CREATE TABLE links AS
    WITH merged AS (
        SELECT DISTINCT from_user_id AS visitor, into_user_id AS "user", timestamp AS merged_at FROM {merges}
    ), ended AS (
        SELECT visitor, "user", merged_at,
            least(min(own.timestamp) FILTER (own.timestamp >= merged_at), min(other.timestamp)) AS erased_at,
            max(own.timestamp) FILTER (own.timestamp < merged_at) AS erased_before
        FROM merged
        LEFT JOIN erasures own ON own.user_hash = user_hash(visitor)
        LEFT JOIN erasures other ON other.user_hash = user_hash("user") AND other.timestamp >= merged_at
        GROUP BY ALL
    ), closed AS (
        SELECT *, least(erased_at, lead(merged_at) OVER earlier, 'infinity') AS until FROM ended
        WINDOW earlier AS (PARTITION BY visitor ORDER BY merged_at, "user")
    )
    SELECT visitor, "user", "user" AS owner, merged_at, erased_at, erased_at NOTNULL AS is_erased, until,
        greatest(erased_before, lag(until) OVER earlier, '-infinity') AS since
    FROM closed WINDOW earlier AS (PARTITION BY visitor ORDER BY merged_at, "user")
"""
_FOLLOW_LINKS = """
    UPDATE links SET owner = next.owner FROM links AS next
    WHERE next.visitor = links.owner AND next.owner != links.visitor
        AND links.merged_at >= next.since AND links.merged_at < next.until
"""
_END_LINKS = """
    UPDATE links SET is_erased = true, erased_at = timestamp FROM erasures
    WHERE user_hash = user_hash(owner) AND timestamp >= merged_at AND NOT is_erased
"""


class Snapshot:
    """A DuckDB database over a journal. It has three tables from the start:

    - `erasures`, as the journal has them.
    - `links`: what a `visitor` did from `since` up to `until` belongs to the `owner`.
    - `erased`: the erased ids among the records that `records` has returned.
    """

    def __init__(self, journal: Journal, threads: int, scratch: str) -> None:
        """`scratch` is a private folder, for what does not fit in memory."""
        self.journal = journal
        memory = f"{journal.memory_mb}MB"
        settings: dict[str, Any] = {"threads": threads, "memory_limit": memory, "temp_directory": scratch}
        self.db = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
        self.db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        self.db.execute("CREATE MACRO user_hash(id) AS left(sha256(id), 32)")
        if isinstance(journal.folder, Url):
            self.db.register_filesystem(journal.folder.filesystem())
        self.erasures_digest = ""
        self.clean_files: set[str] = set()

    def run(self, query: str, *parameters: object) -> list[Any]:
        return self.db.execute(query, parameters).fetchall()

    def table(self, query: str, *parameters: object) -> str:
        """Keep a query's result, and return its table's name."""
        name = f"t_{secrets.token_hex(4)}"
        self.run(f"CREATE TABLE {name} AS {query}", *parameters)
        return name

    def read_families(self, family_ids: Mapping[str, str]) -> None:
        """Make the table `families`, in which the members of one have the same `family`."""
        texts = """unnest(from_json(?, '["VARCHAR"]'))"""  # DuckDB reads JSON far quicker than a Python list.
        # The standard encoder would keep the GIL for longer.
        columns = [to_json(list(ids)).decode() for ids in (family_ids, family_ids.values())]
        self.run(f"CREATE OR REPLACE TABLE families AS SELECT {texts} AS item_id, {texts} AS family", *columns)

    def read_users(self) -> None:
        """Read the erasures and the merges. They come first, because tidying removes a merge last."""
        self.run(f"CREATE TABLE erasures AS SELECT DISTINCT * FROM {self.records(ERASURES)}")
        digest = "coalesce(md5(string_agg(user_hash || timestamp || until ORDER BY user_hash, timestamp, until)), '')"
        ((self.erasures_digest,),) = self.run(f"SELECT {digest} FROM erasures")
        if self.erasures_digest and (swept := self.journal.swept()).erasures == self.erasures_digest:
            self.clean_files = swept.clean_files
        self.run(_LINKS.format(merges=self.records(MERGES)))
        for _ in range(_LONGEST_CHAIN):
            if self.run(_FOLLOW_LINKS) == [(0,)]:
                break
        self.run(_END_LINKS)
        self.run("CREATE TABLE erased (id VARCHAR, erased_at TIMESTAMPTZ, until TIMESTAMPTZ)")
        self.find_erased("(SELECT owner AS user_id FROM links)")

    def find_erased(self, records: str) -> None:
        """Add these records' erased users to `erased`. An erasure has only a hash, and hashing every row is slow."""
        if self.erasures_digest:
            self.run(
                f"""INSERT INTO erased SELECT id, max(timestamp), max(until)
                    FROM (SELECT DISTINCT user_id AS id FROM {records}) ANTI JOIN erased USING (id)
                    JOIN erasures ON user_hash = user_hash(id) GROUP BY id"""
            )

    def implied_erasures(self) -> list[Erasure]:
        """Return the erasures of visitors who were not linked to their user in the store when that user was erased.

        The store had forgotten them, or they had passed to another user. Then the erasure ends before that merge.
        """
        found = self.run(
            """SELECT visitor, least(epoch_ms(erased_at), epoch_ms(passed_at) - 1) FROM (
                    SELECT *, lead(merged_at) OVER (PARTITION BY visitor ORDER BY merged_at, "user") AS passed_at
                    FROM links
                ) WHERE is_erased
                AND NOT EXISTS (FROM erasures WHERE user_hash = user_hash(visitor) AND timestamp >= merged_at)"""
        )
        return [Erasure.of(visitor, time) for visitor, time in found]

    def in_files(self, table: Table, files: Sequence[File]) -> str:
        """Return SQL for these files' records, each with its `file` and its `row` there."""
        if not files:
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
            return f"(SELECT {nulls}, '' AS file, 0::BIGINT AS row LIMIT 0)"
        source = f"read_parquet({_listed(files)}, hive_partitioning = false)"
        return f"(SELECT {table.selection}, parse_filename(filename) AS file, file_row_number AS row FROM {source})"

    def in_segments(self, table: Table, segments: Sequence[Path]) -> str:
        """Copy these segments' records into a table, and return its name. A line that was cut short is skipped."""
        if not segments:
            return self.table(f"SELECT {table.selection} FROM {self.in_files(table, [])}")
        columns = literal({name: "BIGINT" if kind == TIME else kind for name, kind in table.columns.items()})
        paths = ", ".join(map(path_literal, segments))
        options = f"format = 'newline_delimited', columns = {columns}, ignore_errors = true, hive_partitioning = false"
        times = [f'make_timestamptz("{name}") AS "{name}"' for name, kind in table.columns.items() if kind == TIME]
        once = "DISTINCT ON (request_id)" if table is LISTS and len(segments) > 1 else ""
        return self.table(
            f"SELECT {once} * REPLACE ({', '.join(times)}) FROM read_json([{paths}], {options}) WHERE timestamp NOTNULL"
        )

    def overlap(self, files: Sequence[File], segments: Sequence[Path] = ()) -> bool:
        """Return whether some records may be there twice, as while one file takes the place of others."""
        names = [file.name for file in files] + [segment.name for segment in segments]
        if files:
            query = f"SELECT decode(value) FROM parquet_kv_metadata({_listed(files)}) WHERE decode(key) = ?"
            names += [name for (text,) in self.run(query, SOURCES) for name in json.loads(text)]
        return len(set(names)) < len(names)

    def records(self, table: Table, since: int = 0, until: int | None = None, recorded_since: int = 0) -> str:
        """Return SQL for a table's records as written, published or not. Only lists are sure to be distinct."""
        segments = segments_in(self.journal.spool, table)
        unpublished = self.in_segments(table, segments)  # First, or one that is published meanwhile would be missed.
        files = [
            file
            for file in self.journal.files(table)
            if file.last >= since and (until is None or file.first < until) and file.day >= day_of(recorded_since)
        ]
        if table in (EVENTS, LISTS):
            unswept = self.in_files(table, [file for file in files if file.name not in self.clean_files])
            self.find_erased(f"(SELECT user_id FROM {unswept} UNION ALL SELECT user_id FROM {unpublished})")
        conditions = [f"timestamp >= {at(since)}"]
        if until is not None:
            conditions.append(f"timestamp < {at(until)}")
        if recorded_since:
            conditions.append(f"recorded_at >= {at(recorded_since)}")
        once = "DISTINCT ON (request_id)" if table is LISTS and self.overlap(files, segments) else ""
        both = f"SELECT {table.selection} FROM {self.in_files(table, files)} UNION ALL FROM {unpublished}"
        return f"(SELECT {once} * FROM ({both}) WHERE {' AND '.join(conditions)})"

    def owned(self, table: Table, records: str) -> str:
        """Return SQL for events or lists with more columns.

        They are `owner`, `merged_at`, `is_erased`, and `id_is_erased` for an erased visitor whose user was not erased.
        """
        recorded = "r.recorded_at" if table is EVENTS else "r.timestamp"
        linked = f"""(
            SELECT r.*, coalesce(links.owner, r.user_id) AS owner, links.merged_at, links.is_erased AS link_is_erased
            FROM {records} r LEFT JOIN links ON r.user_id = visitor AND {recorded} >= since AND {recorded} < until
        )"""
        is_erased = f"{recorded} <= erased_at" + (" OR r.timestamp <= until" if table is EVENTS else "")
        return f"""(
            SELECT r.*, coalesce({is_erased}, false) AS is_erased, coalesce(link_is_erased, false) AS id_is_erased
            FROM {linked} r LEFT JOIN erased ON id = owner
        )"""

    def events(self, records: str) -> str:
        """Copy these events into a table, each once and with its `owner`, and return its name."""
        events = self.table(f"FROM {self.owned(EVENTS, records)} WHERE NOT is_erased")
        self.run(join_halves(events, "owner", "recorded_at"))
        self.run(f"DELETE FROM {events} WHERE rowid IN ({duplicates_in(events, 'owner', 'recorded_at')})")
        return events


def read(journal: Journal, work: Callable[[Snapshot], Result], *, threads: int = 1, users: bool = True) -> Result:
    """Do some work on a snapshot, which is closed afterwards."""
    with journal_errors(), temporary_folder() as scratch:
        snapshot, result = _attempt(journal, work, scratch, threads, users)
        snapshot.db.close()
        return result


@asynccontextmanager
async def opened(journal: Journal, prepare: Callable[[Snapshot], Result]) -> AsyncIterator[tuple[Snapshot, Result]]:
    """Yield a snapshot for further queries, with the result of preparing it. Those must read only its tables."""
    folders = ExitStack()
    try:
        scratch = await in_thread(folders.enter_context, temporary_folder())
        yield await in_thread(_attempt, journal, prepare, scratch)
    finally:
        await in_thread(folders.close)  # The database is not closed: a cancelled caller's thread may still use it.


def _attempt(
    journal: Journal, work: Callable[[Snapshot], Result], scratch: str, threads: int = 1, users: bool = True
) -> tuple[Snapshot, Result]:
    """It starts again if one of the snapshot's files is replaced meanwhile."""
    with journal_errors():
        for attempts_left in reversed(range(_ATTEMPTS)):
            snapshot = Snapshot(journal, threads, scratch)
            try:
                if users:
                    snapshot.read_users()
                return snapshot, work(snapshot)
            except (duckdb.Error, FileNotFoundError):
                snapshot.db.close()  # Or a kept error would hold its memory.
                if not (attempts_left and Path(scratch).exists()):  # A cancelled caller has removed it.
                    raise
    raise AssertionError("unreachable")


def _listed(files: Sequence[File]) -> str:
    places = (file.location for file in files)
    return f"[{', '.join(literal(place.text) if isinstance(place, Url) else path_literal(place) for place in places)}]"
