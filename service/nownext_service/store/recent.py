"""The feed of changes, in the order in which they arrived. `nownext_core.data.recent` describes a record."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from nownext_core.data.times import now

RECORDS_A_PAGE = 2000


class Page(NamedTuple):
    """Some records, and the sequence numbers that the store has. Those are 0 if it has none."""

    records: list[bytes]
    sequence: list[int]
    oldest: int
    newest: int


def first_sequence() -> int:
    """It grows with the time, so a store that was emptied does not use a number again."""
    return now() * 100


class Recent(ABC):
    """Keeps the newest records, up to a limit. A user's erasure is a record too, so that workers learn of it."""

    @abstractmethod
    async def add(self, records: Sequence[bytes]) -> None:
        """Those that are there already are skipped, and so are those of a user whose erasure is there."""

    @abstractmethod
    async def erase(self, mark: bytes) -> None:
        """Replace a user's records with their erasure, and so for each visitor whose merge into them is there."""

    @abstractmethod
    async def read(self, after: int) -> Page: ...
