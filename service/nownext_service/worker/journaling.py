"""Writing a worker's records to the journal, and knowing whether that works."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from nownext_service.erasing import Erased, read_lately_erased
from nownext_service.errors import ApiError
from nownext_service.journal.errors import JournalError, JournalFullError, journal_errors
from nownext_service.journal.files import Journal
from nownext_service.journal.ownership import Claim, Journals, claim, in_thread, note_gap
from nownext_service.journal.publishing import publish
from nownext_service.journal.segments import Writer, sync
from nownext_service.journal.snapshot import REPORT_THREADS, Snapshot, read
from nownext_service.journal.tables import ERASURES, LISTS, TABLES, Row, Table, erasure_rows
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.settings import ServeSettings
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink

Result = TypeVar("Result")

_WAITING_LISTS = 50_000  # While the store has not said which journal is its own.
_RESERVE_BYTES = 2**30  # The last free space is for events. On a small disk, it is a twentieth.
# One report runs at a time, and beside it three large pieces of upkeep at most: a refill, and two that write files.
_REPORT_MB = 600
_UPKEEP_MB = 200


class Journaling:
    """A worker's end of the journal. With --no-journal, it writes nothing."""

    def __init__(self, settings: ServeSettings, link: StoreLink, metrics: Metrics) -> None:
        self.journals = Journals(settings.journal, settings.journal_spool, _UPKEEP_MB) if settings.journal else None
        self.claim: Claim | None = None
        self.journal: Journal | None = None  # Known once the store has answered.
        self.erasures_seen = 0
        self._link = link
        self._metrics = metrics
        self._writer: Writer | None = None
        self._unwritten: list[tuple[Table, Sequence[Row]]] = []  # The store has them, and their callers got 503.
        self._waiting_lists: list[Row] = []
        self._writes: set[asyncio.Event] = set()
        self._failures: dict[str, JournalError] = {}  # By the work that failed last time.
        self._erasures_revision: int | None = None
        self._lately_erased: list[Erased] = []
        self._has_noted_gap = False
        self._reporting = asyncio.Lock()
        metrics.journal_up.set(1)

    @property
    def failure(self) -> JournalError | None:
        return self._failures.get("write") or next(iter(self._failures.values()), None)

    @contextmanager
    def watching(self, work: str) -> Iterator[None]:
        """Keep the block's failure as the journal's state, until the same work succeeds."""
        try:
            yield
        except JournalError as error:
            if work not in self._failures:
                log.warning("The journal has a problem. %s", error)
            self._failures[work] = error.with_traceback(None)
            self._metrics.journal_up.set(0)
            raise
        self.note_success(work)

    def note_success(self, work: str) -> None:
        if self._failures.pop(work, None) and not self._failures:
            log.info("The journal works again")
            self._metrics.journal_up.set(1)

    async def follow_store(self) -> None:
        """Learn which journal is the store's, and the erasures that other workers have made."""
        if self._link.failure:
            raise StoreError(str(self._link.failure))
        if not self.journals:
            if not self._has_noted_gap:
                await self._link.call(lambda: note_gap(self._link.store))
                self._has_noted_gap = True
            return
        with self.watching("claim"):
            found = await claim(self._link.store, self.journals, self.claim.id if self.claim else None)
        if not self.claim or found.id != self.claim.id:
            self._start(self.journals.named(found.id))
        self.claim = found
        await self._follow_erasures()

    def _start(self, journal: Journal) -> None:
        if self.journal:
            log.warning("The store has another journal now. No erasure reaches the old one, %s", self.journal.folder)
        self.close_segments()
        self.journal = journal
        self._writer = Writer(journal.spool)
        waiting, self._waiting_lists = self._waiting_lists, []
        self.add_lists(waiting)

    async def _follow_erasures(self) -> None:
        known = self._erasures_revision
        revision, erased = await self._link.call(lambda: read_lately_erased(self._link.store, known))
        if revision != known:
            new = [one for one in erased if one not in self._lately_erased]
            self._erasures_revision = revision
            self._lately_erased = erased
            self.erasures_seen += len(new)
            self.add(ERASURES, [row for time, erasures in new for row in erasure_rows(erasures, time)])

    async def report(self, work: Callable[[Snapshot], Result]) -> Result:
        """Work something out from the journal, with every erasure so far applied."""
        async with self._reporting:
            return await _read(await self.for_reading(), work, REPORT_THREADS)

    async def report_slowly(self, journal: Journal, work: Callable[[Snapshot], Result]) -> Result:
        """Do so on one core. All reports take turns, because each may need much memory."""
        async with self._reporting:
            return await _read(journal, work, 1)

    async def for_reading(self) -> Journal:
        """Return the journal, with every erasure so far in it."""
        if not self.journals:
            raise ApiError(409, "no_journal", "This server runs with --no-journal, so it keeps no lists.")
        try:
            await self.follow_store()
        except StoreError as error:
            if not self.journal or isinstance(error, JournalError):
                raise
        self._catch_up()
        assert self.journal
        return self.journal

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Wrap a write to the store and its record. If the journal is known to fail, the write does not begin."""
        if self.journals and not self.journal:
            await self.follow_store()
        self._catch_up()
        ended = asyncio.Event()
        self._writes.add(ended)
        try:
            yield
        finally:
            self._writes.remove(ended)
            ended.set()

    async def wait_for_writes(self) -> None:
        """Wait until the writes that are under way have their records."""
        for ended in list(self._writes):
            await ended.wait()

    def add(self, table: Table, rows: Sequence[Row]) -> None:
        """Record what the store has taken. If that fails, the records wait in memory, and the caller must try again."""
        if self.journals and rows:
            self._unwritten.append((table, rows))
            self._catch_up()

    async def add_erasure(self, erased: Erased) -> None:
        """Record an erasure where every reader of the journal sees it."""
        if self.journals:
            self._lately_erased.append(erased)
            self.erasures_seen += 1
            self._unwritten.append((ERASURES, erasure_rows(erased.erasures, erased.time)))
            await self.for_reading()
            await self.share([ERASURES])

    def _catch_up(self) -> None:
        while self._unwritten and self._writer:
            with self.watching("write"):
                self._writer.append(*self._unwritten[0])
            del self._unwritten[0]

    def add_lists(self, rows: list[Row]) -> None:
        """Record lists, or count them as lost. No request waits for them, and none fails for them."""
        if not rows:
            return
        if not self._writer and len(self._waiting_lists) < _WAITING_LISTS:
            self._waiting_lists += rows
            return
        if self._writer and not (self._failures and self._failures.keys() & {"write", "room"}):
            with suppress(JournalError), self.watching("write"):
                self._writer.append(LISTS, rows)
                return
        self._metrics.journal_lost_lists.inc(len(rows))

    async def sync(self) -> None:
        """Put the records on the disk, and see whether it has room."""
        if not (self.journal and self._writer):
            return
        spool = self.journal.spool
        with suppress(JournalError), self.watching("room"), journal_errors():
            spool.mkdir(parents=True, exist_ok=True)
            disk = shutil.disk_usage(spool)
            if disk.free < min(_RESERVE_BYTES, disk.total // 20):
                raise JournalFullError("The journal's disk is nearly full, so lists are not kept. Make room.")
        self._catch_up()
        with self.watching("write"), journal_errors():
            if "write" in self._failures:
                (spool / "probe").write_bytes(bytes(2**16))
                (spool / "probe").unlink(missing_ok=True)
        with self.watching("sync"), journal_errors():
            if descriptors := self._writer.descriptors():
                await asyncio.shield(asyncio.to_thread(sync, descriptors))

    def close_segments(self, tables: Sequence[Table] = TABLES) -> None:
        if self._writer:
            for table in tables:
                self._writer.close(table)

    async def share(self, tables: Sequence[Table]) -> None:
        """Let other machines read this worker's records. In a folder, they can read the segments themselves."""
        if self.journal and self.journal.is_remote:
            self.close_segments(tables)
            with self.watching("share"):
                await in_thread(publish, self.journal, tables)

    async def publish(self) -> None:
        if self.journal:
            with self.watching("share"):
                await in_thread(publish, self.journal)

    async def stop(self) -> None:
        """Publish all that is left."""
        if not self.journals:
            await self._link.call(lambda: note_gap(self._link.store))
        with suppress(JournalError):
            self._catch_up()
        self.close_segments()
        await self.publish()


async def _read(journal: Journal, work: Callable[[Snapshot], Result], threads: int) -> Result:
    return await in_thread(partial(read, replace(journal, memory_mb=_REPORT_MB), work, threads=threads))
