"""A SQLite connection with a thread of its own, so that the event loop never waits for the disk."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from nownext_service.store.base import StoreError, StoreFullError, StoreReadOnlyError

Result = TypeVar("Result")
_CANNOT_GROW = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")  # The last two: a size limit, or a quota.


class SqliteConnection:
    """Runs transactions on one connection, in a thread of its own."""

    def __init__(self, path: Path, timeout: float, writes: bool) -> None:
        self._path, self._timeout = path, timeout
        # A writer takes the lock at once. Taking it halfway through fails instead of waiting.
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._db: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Do the work as one transaction."""

        def transact(db: sqlite3.Connection) -> Result:
            with db:
                db.execute(self._begin)
                return work(db)

        return await self.run_outside_transaction(transact)

    async def run_outside_transaction(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._work, work)

    def _work(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            if self._db is None:
                db = sqlite3.connect(self._path.absolute(), timeout=self._timeout, isolation_level=None)
                db.execute("PRAGMA synchronous = FULL")
                db.execute("PRAGMA secure_delete = ON")  # What is deleted is overwritten. The default varies by build.
                self._db = db
            return work(self._db)
        except sqlite3.Error as error:
            raise self._ours(error) from None

    def _ours(self, error: sqlite3.Error) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name in _CANNOT_GROW:
            return StoreFullError("The SQLite store is full. Check its disk, and any limit on a file's size.")
        if name.startswith("SQLITE_READONLY"):
            return StoreReadOnlyError("The SQLite store is read-only. Check the permissions of its file and folder.")
        fix = "" if self._path.parent.is_dir() else " Its folder is missing; absolute paths take sqlite:////."
        return StoreError(f"The SQLite store {self._path} failed: {error}.{fix}")

    async def use_write_ahead_log(self) -> None:
        """With it, readers and a writer do not wait for each other. It stays set in the file."""
        await self.run_outside_transaction(lambda db: db.execute("PRAGMA journal_mode = WAL").fetchall())

    async def close(self) -> None:
        if self._db is not None:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._db.close)
        self._thread.shutdown()
