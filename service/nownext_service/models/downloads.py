"""This machine's copies of the bundles at URLs. With them, a restart or a rollback works during an outage."""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nownext_core.bundle.manifest import MANIFEST, manifest_bytes, parse_manifest, read_manifest
from nownext_core.bundle.transfer import download_bundle, is_whole
from nownext_core.errors import NownextError
from nownext_core.util.urls import StorageError, Url
from nownext_service.logs import log

_COPY = r"[0-9a-f]{16}-[0-9a-f]{8}"  # A hash of the URL, and the version. No other folder is ever removed.


class Downloads:
    """Keeps the copies that were used last, up to a size. The workers of one machine share them."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes

    def held(self, url: Url, version: str | None) -> Path | None:
        copy = self._folder / f"{_key(url)}-{version}"
        return copy if copy.is_dir() else None

    def usable(self, url: Url, version: str | None) -> Path | None:
        """The copy, if it is here and whole."""
        return copy if (copy := self.held(url, version)) and _is_usable(copy) else None

    def fetch(self, url: Url, version: str | None, in_use: Collection[Path]) -> Path:
        """A checked copy of that version, or else of what is at the URL now. Copies in use stay, even over the size."""
        if copy := self.usable(url, version):
            return copy
        described = manifest_bytes(url)
        copy = self._folder / f"{_key(url)}-{parse_manifest(described, url).version}"
        with self._alone():
            if not _is_usable(copy):  # Another worker may have fetched it meanwhile.
                shutil.rmtree(copy, ignore_errors=True)
                download_bundle(url, copy, described)
            self._trim({copy, *in_use})
        return copy

    def fetch_or_last(self, url: Url, in_use: Collection[Path]) -> Path:
        """For --model, which names no version."""
        try:
            return self.fetch(url, None, in_use)
        except StorageError as error:
            copy = next(filter(_is_usable, (c for c in self._copies() if c.name.startswith(_key(url)))), None)
            if copy is None:
                raise
            log.warning("%s Starting with the copy that was fetched before.", error)
            return copy

    def _copies(self) -> list[Path]:
        """The last used first."""
        copies = (path for path in self._folder.glob("*") if re.fullmatch(_COPY, path.name))
        return sorted(copies, key=lambda copy: copy.stat().st_mtime, reverse=True)

    def _trim(self, in_use: set[Path]) -> None:
        total = 0
        for copy in sorted(self._copies(), key=lambda copy: copy not in in_use):
            total += sum(file.stat().st_size for file in copy.iterdir())
            if total > self._most_bytes and copy not in in_use:
                shutil.rmtree(copy)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        import fcntl  # Its lock ends with the process.

        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for draft in self._folder.glob(".*.draft"):  # Of a process that was killed.
                if re.match(rf"\.{_COPY}\.", draft.name):
                    shutil.rmtree(draft)
            yield


def _key(url: Url) -> str:
    return hashlib.sha256((url / MANIFEST).text.encode()).hexdigest()[:16]


def _is_usable(copy: Path) -> bool:
    """It also marks the copy as used."""
    with suppress(NownextError, OSError):
        manifest = read_manifest(copy)
        if all(is_whole(copy, manifest, name) for name in manifest.checksums):
            copy.touch()
            return True
    return False
