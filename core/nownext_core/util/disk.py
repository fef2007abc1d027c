"""Arrays that may be too long for memory. They are made in parts, and a long one is mapped from a temporary file.

Only its owner can read such a file, and the system removes it with the array, even if the process is killed.
"""

import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from nownext_core.errors import NownextError
from nownext_core.util.folders import NO_ROOM

PART = 2**21  # Rows that are worked on at once. An array of no more stays in memory.
_FOLDER_PREFIX = "nownext-log-"
_LOCK = "lock"
_FILES = "files"
_DUCKDBS_LIMIT = "max_temp_directory_size"  # In its error, for when it has filled most of a disk.
_NO_ROOM = (*NO_ROOM, _DUCKDBS_LIMIT)


def temporary_root() -> str:
    """Return the folder for large temporary files. Unless TMPDIR names one, that is /var/tmp: /tmp is often memory."""
    usual = tempfile.gettempdir()
    return "/var/tmp" if usual == "/tmp" and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else usual


def is_disk_full(error: Exception) -> bool:
    return any(cause in str(error) for cause in _NO_ROOM)


def is_out_of_temporary_room(error: Exception) -> bool:
    """For work that also writes elsewhere. The error must name a temporary file."""
    return is_disk_full(error) and any(word in str(error) for word in (_FOLDER_PREFIX, _DUCKDBS_LIMIT))


@contextmanager
def temporary_folder() -> Iterator[str]:
    """Yield a private folder for large files. First remove those of killed processes, because they hold users' data."""
    with (
        _naming_no_room(),
        # Once the lock is free, another process may be removing the folder too.
        tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, dir=temporary_root(), ignore_cleanup_errors=True) as own,
        FileLock(Path(own, _LOCK), thread_local=False),
    ):
        _remove_abandoned(Path(own))
        (files := Path(own, _FILES)).mkdir(0o700)
        try:
            yield str(files)
        finally:
            shutil.rmtree(files, ignore_errors=True)


def _remove_abandoned(own: Path) -> None:
    for folder in own.parent.glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):  # It is locked, or has gone meanwhile.
            # A folder has its files only after its lock was taken.
            if folder.lstat().st_uid == own.stat().st_uid and (folder / _FILES).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _naming_no_room() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, NownextError) or not is_disk_full(error):
            raise
        raise no_room_for_temporary_files() from None


def no_room_for_temporary_files() -> NownextError:
    advice = "Make room, or set TMPDIR to a folder on a larger disk."
    return NownextError(f"{temporary_root()} has no room for temporary files. {advice}")


class GrowingFile:
    """Bytes in a temporary file, which is made when the first ones come."""

    def __init__(self) -> None:
        self._size = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0, prefix="nownext-", dir=temporary_root())  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, data: bytes | memoryview) -> int:
        """Return where the data starts. It is not written to a mapping, where a full disk would end the process."""
        start = self._size
        rest = memoryview(data)
        with _naming_no_room():
            self._file.seek(start)
            while rest:
                rest = rest[self._file.write(rest) :]
        self._size += len(data)
        return start

    def read(self, start: int, length: int) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def finish(self) -> mmap.mmap:
        with self._file:
            return mmap.mmap(self._file.fileno(), 0)


class GrowingArray:
    """Takes the parts of one array, which all have one type."""

    def __init__(self) -> None:
        self._waiting: list[NDArray[Any]] = []
        self._file = GrowingFile()
        self._length = 0

    def append(self, part: NDArray[Any]) -> None:
        assert not self._length or part.dtype == self._dtype
        self._waiting.append(part)
        self._dtype: np.dtype[Any] = part.dtype
        self._length += len(part)
        if self._length > PART:
            for waiting in self._waiting:
                self._file.append(np.ascontiguousarray(waiting).view(np.uint8).data)
            self._waiting.clear()

    def finish(self) -> NDArray[Any]:
        if self._waiting:
            return self._waiting[0] if len(self._waiting) == 1 else np.concatenate(self._waiting)
        return np.frombuffer(self._file.finish(), self._dtype)


def joined(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    array = GrowingArray()
    for part in parts:
        array.append(part)
    return array.finish()


def slices(length: int) -> list[slice]:
    """Return the parts of an array. An empty array has one too."""
    return [slice(start, min(start + PART, length)) for start in range(0, max(length, 1), PART)]


def in_parts(function: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
    """Return function(*columns), for a function that treats each row by itself."""
    return joined(function(*(column[rows] for column in columns)) for rows in slices(len(columns[0])))


def on_disk(array: NDArray[Any]) -> NDArray[Any]:
    return in_parts(np.asarray, array)


def looked_up(table: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
    """Return table[numbers]."""
    return in_parts(table.take, numbers)
