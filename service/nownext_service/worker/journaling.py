"""Writing a worker's records to the journal, and knowing whether that works."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nownext_service import limits
from nownext_service.erasing import Erased, read_lately_erased
from nownext_service.errors import ApiError
from nownext_service.journal.errors import JournalError, JournalFullError, JournalStalledError
from nownext_service.journal.files import Journal
from nownext_service.journal.ownership import Claim, Journals, claim, note_gap
from nownext_service.journal.publishing import publish
from nownext_service.journal.snapshot import REPORT_THREADS, Snapshot, read
from nownext_service.journal.tables import ERASURES, TABLES, Row, Table, erasure_rows
from nownext_service.journal.threads import in_thread, wait_for_threads
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.settings import ServeSettings
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink
from nownext_service.worker.appending import Appender

Result = TypeVar("Result")

_SECONDS_FOR_UPKEEP_TO_END = 15
_SECONDS_BETWEEN_LOOKS = 1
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
        self._appender = Appender(partial(self._note, "write"), metrics.journal_lost_lists.inc)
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
            self._note(work, error)
            raise
        self.note_success(work)

    def _note(self, work: str, failure: JournalError | None) -> None:
        if not failure:
            self.note_success(work)
            return
        if work not in self._failures:
            log.warning("The journal has a problem. %s", failure)
        self._failures[work] = failure.copy()
        self._metrics.journal_up.set(0)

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
        self.journal = journal
        self._appender.move_to(journal.spool)

    async def _follow_erasures(self) -> None:
        known = self._erasures_revision
        revision, erased = await self._link.call(lambda: read_lately_erased(self._link.store, known))
        if revision != known:
            new = [one for one in erased if one not in self._lately_erased]
            self._erasures_revision = revision
            self._lately_erased = erased
            self.erasures_seen += len(new)
            await self.add(ERASURES, [row for time, erasures in new for row in erasure_rows(erasures, time)])

    async def report(self, work: Callable[[Snapshot], Result]) -> Result:
        """Work something out from the journal, with every erasure so far applied."""
        async with self._reporting:
            return await self._unless_stalled(partial(_read, await self.for_reading(), work, REPORT_THREADS))

    async def report_slowly(self, journal: Journal, work: Callable[[Snapshot], Result]) -> Result:
        """Do so on one core. All reports take turns, because each may need much memory."""
        async with self._reporting:
            return await self._unless_stalled(partial(_read, journal, work, 1))

    async def for_reading(self) -> Journal:
        """Return the journal, with every erasure so far in it."""
        if not self.journals:
            raise ApiError(409, "no_journal", "This server runs with --no-journal, so it keeps no lists.")
        try:
            await self._unless_stalled(self.follow_store)
        except StoreError as error:
            if not self.journal or isinstance(error, JournalError):
                raise
        await self._appender.flush()
        assert self.journal
        return self.journal

    async def _unless_stalled(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """Reading may take long, so it has no time limit. It is given up when the folder is seen to hang."""
        self._require_answering()
        task = asyncio.create_task(work())
        try:
            while not (await asyncio.wait([task], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
                self._require_answering()
            return task.result()
        finally:
            task.cancel()

    def _require_answering(self) -> None:
        if any(isinstance(failure, JournalStalledError) for failure in self._failures.values()):
            raise JournalStalledError

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Wrap a write to the store and its record. If the journal is known to fail, the write does not begin."""
        if self.journals and not self.journal:
            await self.follow_store()
        self._appender.require_working()
        if "write" in self._failures:
            await self._appender.flush()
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

    async def add(self, table: Table, rows: Sequence[Row]) -> None:
        """Record what the store has taken. If that fails, the records wait in memory, and the caller must try again."""
        if self.journals and rows:
            self._appender.add(table, rows)
            await self._appender.flush()

    async def add_erasure(self, erased: Erased) -> None:
        """Record an erasure where every reader of the journal sees it."""
        if self.journals:
            self._lately_erased.append(erased)
            self.erasures_seen += 1
            self._appender.add(ERASURES, erasure_rows(erased.erasures, erased.time))
            await self.for_reading()
            await self.share([ERASURES])

    def add_lists(self, rows: list[Row]) -> None:
        """Record lists, or count them as lost. No request waits for them, and none fails for them."""
        if not rows:
            return
        if self._failures and self._failures.keys() & {"write", "room"}:
            self._metrics.journal_lost_lists.inc(len(rows))
        else:
            self._appender.add_lists(rows)

    async def sync(self) -> None:
        """Put the records on the disk, and see whether it has room."""
        if not (self.journal and (writer := self._appender.writer)):
            return
        with suppress(JournalError):
            await self._timed("room", partial(_require_room, self.journal.spool))
        await self._appender.flush()
        await self._timed("sync", writer.sync)

    async def _timed(self, name: str, work: Callable[[], None]) -> None:
        """Do work that should be quick. For as long as it is not, that is the journal's state."""
        alarm = asyncio.get_running_loop().call_later(limits.JOURNAL_SECONDS, self._note, name, JournalStalledError())
        try:
            with self.watching(name):
                await in_thread(work)
        finally:
            alarm.cancel()

    async def close_segments(self, tables: Sequence[Table] = TABLES) -> None:
        await self._appender.flush(tables)

    async def share(self, tables: Sequence[Table]) -> None:
        """Let other machines read this worker's records. In a folder, they can read the segments themselves."""
        if self.journal and self.journal.is_remote:
            await self.close_segments(tables)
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
            await self.close_segments()
        self._require_answering()  # The next worker publishes the segments.
        await wait_for_threads(_SECONDS_FOR_UPKEEP_TO_END)
        await self.publish()


def _require_room(spool: Path) -> None:
    spool.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(spool)
    if disk.free < min(_RESERVE_BYTES, disk.total // 20):
        raise JournalFullError("The journal's disk is nearly full, so lists are not kept. Make room.")


async def _read(journal: Journal, work: Callable[[Snapshot], Result], threads: int) -> Result:
    return await in_thread(partial(read, replace(journal, memory_mb=_REPORT_MB), work, threads=threads))
