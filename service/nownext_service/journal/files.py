"""One store's journal, as files in a folder or in object storage.

    journal.json
    TABLE/day=2026-03-01/FIRST-LAST-RANDOM.parquet

The day is that on which the records were published. FIRST and LAST are their earliest and latest times, in
milliseconds, so a reader picks its files by name. A file never changes: another replaces it.
"""

import hashlib
import os
import re
import secrets
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from nownext_core.data.times import format_time
from nownext_core.util.folders import replaced_file
from nownext_core.util.formats import require_known_format
from nownext_core.util.urls import Location, Url
from nownext_service.journal.tables import Table

FORMAT_VERSION = 1
ABOUT = "journal.json"
MEMORY_MB = 1000
_SWEPT = ".swept.json"
_FILE = re.compile(r"day=([\d-]{10})/(\d+)-(\d+)-\w+\.parquet")


class File(NamedTuple):
    """One Parquet file of a table."""

    location: Location
    day: str
    first: int
    last: int
    size: int

    @property
    def name(self) -> str:
        return self.location.name


class About(BaseModel):
    """What a journal says about itself."""

    format_version: int = FORMAT_VERSION
    # Replicas that share no storage have a copy of the journal each. The store tells them apart by this.
    copy_id: str = Field(default_factory=lambda: secrets.token_hex(6))
    copied_at: int = 0  # When it last took in all that the store had.
    history_cap: int | None = None


class Swept(BaseModel):
    """Which files are known to hold no erased user."""

    erasures: str = ""  # A digest of those that were applied.
    clean_files: set[str] = set()
    next_at: int = 0  # No sweep begins before this time.


@dataclass(frozen=True)
class Journal:
    """Where one store's records are."""

    folder: Location
    spool: Path  # On this machine. It has the segments that are not published yet.
    memory_mb: int = MEMORY_MB  # For each reader. Beyond this, DuckDB uses the temporary folder.

    @classmethod
    def at(cls, folder: Location, spool_root: Path) -> "Journal":
        """`spool_root` is used only for a journal in object storage."""
        if isinstance(folder, Url):
            return cls(
                folder, spool_root / ".spool" / hashlib.sha256(folder.text.rstrip("/").encode()).hexdigest()[:16]
            )
        return cls(folder, folder / ".spool")

    @property
    def is_remote(self) -> bool:
        return isinstance(self.folder, Url)

    def about(self) -> About:
        """Return its description, which is written if the journal is new."""
        if (text := read_small(self.folder / ABOUT)) is None:
            text = About().model_dump_json().encode()
            write_small(self.folder / ABOUT, text)  # If another process does the same, the later one wins.
        about = About.model_validate_json(text)
        require_known_format(f"The journal {self.folder}", about.format_version, FORMAT_VERSION)
        return about

    def describe(self, **changes: int | None) -> None:
        write_small(self.folder / ABOUT, self.about().model_copy(update=changes).model_dump_json().encode())

    def swept(self) -> Swept:
        return Swept.model_validate_json(read_small(self.folder / _SWEPT) or "{}")

    def note_swept(self, swept: Swept) -> None:
        write_small(self.folder / _SWEPT, swept.model_dump_json().encode())

    def files(self, table: Table) -> list[File]:
        """Return a table's files. A listing can miss a file and its replacement, so two must agree."""
        before = None
        while (found := _sizes(self.folder / table.name)) != before:
            before = found
        return [
            File(self.folder / table.name / name, match[1], int(match[2]), int(match[3]), size)
            for name, size in sorted(found.items())
            if (match := _FILE.fullmatch(name))
        ]

    def add(self, table: Table, draft: Path, day: str, first: int, last: int) -> File:
        """Give a finished draft its place among a table's files."""
        size = draft.stat().st_size
        target = self.folder / table.name / f"day={day}" / f"{first}-{last}-{secrets.token_hex(6)}.parquet"
        if isinstance(target, Url):
            target.upload(draft)
        else:
            _sync(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
            _sync(target.parent)  # Its sources are removed next.
        return File(target, day, first, last, size)


def day_of(time: int) -> str:
    return format_time(time)[:10]


def date_of(time: int) -> date:
    return date.fromisoformat(day_of(time))


def remove(file: File) -> None:
    if isinstance(file.location, Url):
        file.location.remove()
    else:
        file.location.unlink(missing_ok=True)


def read_small(file: Location) -> bytes | None:
    if isinstance(file, Url):
        return file.read_small()
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_small(file: Location, content: bytes) -> None:
    if isinstance(file, Url):
        file.write_small(content)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with replaced_file(file) as draft:
        draft.write_bytes(content)


def _sizes(folder: Location) -> dict[str, int]:
    """Return the size of each file under a folder, by its path from there."""
    if isinstance(folder, Url):
        return folder.sizes()
    try:
        return {f"{file.parent.name}/{file.name}": file.stat().st_size for file in folder.glob("*/*.parquet")}
    except FileNotFoundError:  # One was replaced meanwhile.
        return _sizes(folder)


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
