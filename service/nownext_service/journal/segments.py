"""Segments: files of JSON lines, to which one process appends one table's records.

A writer holds a segment's lock until it closes the segment, or dies. Whoever gets the lock then may publish it.
"""

import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic_core import to_json

from nownext_core.data.times import now
from nownext_service.journal.errors import journal_errors
from nownext_service.journal.tables import Row, Table


class _Segment:
    """An open segment."""

    def __init__(self, spool: Path, table: Table) -> None:
        spool.mkdir(parents=True, exist_ok=True)
        path = spool / f"{now()}-{secrets.token_hex(6)}.{table.name}.jsonl"
        self._lock = _lock_of(path)
        self._lock.acquire()
        self._closing = threading.Lock()  # Once it is closed, the descriptor's number may be another file's.
        self._is_open = True
        try:
            self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError:
            _release(self._lock)
            raise

    def sync(self) -> None:
        with self._closing:
            if not self._is_open:
                return
            copy = os.dup(self.descriptor)
        try:
            os.fsync(copy)
        finally:
            os.close(copy)

    def close(self) -> None:
        with self._closing:
            self._is_open = False
        with suppress(OSError):
            os.close(self.descriptor)
        _release(self._lock)


class Writer:
    """Appends records. They survive the process as soon as `append` returns, and the machine after `sync`."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._open: dict[Table, _Segment] = {}

    def append(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self.append_lines(table, as_lines(rows))

    def append_lines(self, table: Table, content: bytes) -> None:
        try:
            self._write(table, content)
        except OSError:
            with journal_errors():  # A new segment gets past a limit on a file's size. Readers drop what is doubled.
                self._write(table, content)

    def _write(self, table: Table, content: bytes) -> None:
        if table not in self._open:
            self._open[table] = _Segment(self._spool, table)
        try:
            while content:
                content = content[os.write(self._open[table].descriptor, content) :]
        except OSError:
            self.close(table)  # Only a segment's last line may be cut short.
            raise

    def probe(self) -> None:
        """Raise OSError unless the folder takes a write."""
        self._spool.mkdir(parents=True, exist_ok=True)
        (self._spool / "probe").write_bytes(bytes(2**16))
        (self._spool / "probe").unlink(missing_ok=True)

    def sync(self) -> None:
        """Wait until the open segments are on the disk. Another thread may write or close them meanwhile."""
        for segment in list(self._open.values()):
            segment.sync()

    def close(self, table: Table | None = None) -> None:
        """End a table's segment, or all. The next record starts another."""
        for closing in [table] if table else list(self._open):
            if segment := self._open.pop(closing, None):
                segment.close()


def as_lines(rows: Sequence[Row]) -> bytes:
    return b"\n".join(map(to_json, rows)) + b"\n"


def segments_in(spool: Path, table: Table) -> list[Path]:
    return sorted(spool.glob(f"*.{table.name}.jsonl"))


def oldest_start(spool: Path) -> int | None:
    """Return when the oldest unpublished segment began."""
    return min((int(segment.name.partition("-")[0]) for segment in spool.glob("*.jsonl")), default=None)


@contextmanager
def closed_segments(spool: Path, table: Table, most_bytes: int) -> Iterator[list[Path]]:
    """Yield the oldest segments that no one writes or publishes, and keep others off them meanwhile."""
    with ExitStack() as stack:
        taken: list[Path] = []
        for segment in segments_in(spool, table):
            lock = _lock_of(segment)
            with suppress(Timeout, FileNotFoundError):
                lock.acquire(blocking=False)
                stack.callback(_release, lock)
                most_bytes -= max(segment.stat().st_size, 2**20)  # Each also holds a descriptor.
                taken.append(segment)
            if most_bytes <= 0:
                break
        yield taken


def _lock_of(segment: Path) -> BaseFileLock:
    return FileLock(segment.with_suffix(".lock"), thread_local=False)


def _release(lock: BaseFileLock) -> None:
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()
