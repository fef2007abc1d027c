"""Appending a worker's records to its segments. Only a thread touches the disk, because a disk can hang."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

from nownext_service import limits
from nownext_service.journal.errors import JournalError, JournalStalledError, journal_errors
from nownext_service.journal.segments import Writer, as_lines
from nownext_service.journal.tables import LISTS, Row, Table

_SECONDS_BETWEEN_LISTS = 0.025  # Waking the thread for each list would cost more than its write.
_SLOW_SECONDS = 0.25
_MOST_WAITING_FOR_A_SLOW_DISK = 100  # Each has a place in the queue that /recommend needs too.


class Appender:
    """Writes in rounds. A round takes all that has queued while the one before it ran."""

    def __init__(self, note: Callable[[JournalError | None], None], count_lost: Callable[[int], None]) -> None:
        """`note` is told how each round went, and `count_lost` how many lists were dropped."""
        self.writer: Writer | None = None  # Known once the store has named its journal.
        self._note = note
        self._count_lost = count_lost
        self._thread = ThreadPoolExecutor(1, "segments")
        self._failure: JournalError | None = None
        self._records: list[tuple[Table, bytes]] = []  # The store has them, so they stay until they are written.
        self._lists: list[bytes] = []
        self._list_count = 0
        self._list_bytes = 0
        self._closing: list[tuple[Writer, Table | None]] = []
        self._waiting: list[asyncio.Future[None]] = []  # For the next round.
        self._served: list[asyncio.Future[None]] = []  # By the present one.
        self._is_running = False
        self._started = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def move_to(self, spool: Path) -> None:
        if self.writer:
            self._closing.append((self.writer, None))
        self.writer = Writer(spool)
        if self._records or self._lists or self._closing:
            self._start()

    def add(self, table: Table, rows: Sequence[Row]) -> None:
        """Queue records that must not be lost. `flush` writes them."""
        self._records.append((table, as_lines(rows)))

    def add_lists(self, rows: Sequence[Row]) -> None:
        """Write lists soon, or count them as lost. No one waits for them."""
        if self._list_bytes >= limits.WAITING_LIST_BYTES:
            self._count_lost(len(rows))
            return
        self._lists.append(as_lines(rows))
        self._list_count += len(rows)
        self._list_bytes += len(self._lists[-1])
        if not self._is_running:
            self._start_for_lists()

    def require_working(self) -> None:
        """Raise an error if a write that began now would only wait."""
        if not self._is_running:
            return
        if isinstance(self._failure, JournalStalledError):
            raise JournalStalledError
        is_crowded = len(self._waiting) + len(self._served) >= _MOST_WAITING_FOR_A_SLOW_DISK
        if is_crowded and monotonic() > self._started + _SLOW_SECONDS:
            raise JournalStalledError

    async def flush(self, closing: Sequence[Table] = ()) -> None:
        """Wait until all that is queued is written, and then end some tables' segments. It has a time limit."""
        if not self.writer:
            return
        if isinstance(self._failure, JournalStalledError):
            raise JournalStalledError
        self._closing += [(self.writer, table) for table in closing]
        if self._is_running or self._records or self._lists or self._closing or self._failure:
            written = asyncio.get_running_loop().create_future()
            if not self._waiting:  # The other writes of this turn of the loop share the round.
                asyncio.get_running_loop().call_soon(self._start)
            self._waiting.append(written)
            await written

    def _start_for_lists(self) -> None:
        if (pause := self._started + _SECONDS_BETWEEN_LISTS - monotonic()) <= 0:
            self._start()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(pause, self._start)

    def _start(self) -> None:
        if self._is_running or not self.writer:
            return
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(limits.JOURNAL_SECONDS, self._give_up)
        self._is_running = True
        self._started = monotonic()
        self._served, self._waiting = self._waiting, []
        closing, self._closing = self._closing, []
        writer = self.writer
        parts = [*self._records, *((LISTS, lines) for lines in self._lists)]
        record_count = len(self._records)
        list_count = self._list_count
        needs_probe = bool(self._failure and not self._records)
        self._lists = []
        self._list_count = self._list_bytes = 0

        def work() -> None:
            failure = None
            try:
                with journal_errors():
                    _write(writer, parts, closing, needs_probe=needs_probe)
            except JournalError as error:
                failure = error.with_traceback(None)
            except Exception as error:  # A round that never ended would stop all later ones.
                failure = JournalError(f"The journal cannot be used: {type(error).__name__}. Check --journal.")
            loop.call_soon_threadsafe(self._end, failure, record_count, list_count)

        self._thread.submit(work)

    def _end(self, failure: JournalError | None, record_count: int, list_count: int) -> None:
        assert self._timer
        self._timer.cancel()
        self._timer = None
        self._is_running = False
        if failure:
            self._count_lost(list_count)
        else:
            del self._records[:record_count]
        self._tell(failure)
        if self._waiting:
            self._start()
        elif self._lists:
            self._start_for_lists()

    def _give_up(self) -> None:
        """The round goes on, and ends the failure if the disk comes back."""
        self._served += self._waiting
        self._waiting = []
        self._tell(JournalStalledError())

    def _tell(self, failure: JournalError | None) -> None:
        self._failure = failure
        self._note(failure)
        served, self._served = self._served, []
        for written in served:
            if written.done():
                continue
            if failure:
                written.set_exception(failure.copy())
            else:
                written.set_result(None)


def _write(
    writer: Writer,
    parts: Sequence[tuple[Table, bytes]],
    closing: Sequence[tuple[Writer, Table | None]],
    *,
    needs_probe: bool,
) -> None:
    by_table: dict[Table, list[bytes]] = defaultdict(list)
    for table, lines in parts:
        by_table[table].append(lines)
    try:
        for table, own in by_table.items():
            writer.append_lines(table, b"".join(own))
        if needs_probe:
            writer.probe()
    finally:
        for owner, closed in closing:
            owner.close(closed)
