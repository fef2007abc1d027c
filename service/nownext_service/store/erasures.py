"""What a store remembers of erased users, so that their earlier events are refused."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

BUCKETS = 1024


def erasure_mark(user_id: str) -> str:
    """A hash of the id, so that the store can remember an erasure without keeping the id."""
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


def bucket_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode()) % BUCKETS


class Erasure(NamedTuple):
    """One erased id, without the id."""

    mark: str
    bucket: int | None  # Redis keeps the mark there. SQLite does not know it.
    until: int  # Events up to this time are refused.

    @classmethod
    def of(cls, user_id: str, until: int = -1) -> "Erasure":
        return cls(erasure_mark(user_id), bucket_of(user_id), until)


class Erasures(ABC):
    """Reads and writes the marks alone. `Store.erase` erases a user."""

    @abstractmethod
    async def read(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        """Return the same marks with the store's own times, which are -1 where it has none."""

    @abstractmethod
    async def add(self, erasures: Sequence[Erasure]) -> None:
        """A later time that the store has already stays."""

    @abstractmethod
    def scan(self) -> AsyncIterator[list[Erasure]]: ...
