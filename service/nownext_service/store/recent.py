"""Everyone's newest events, in the order in which they arrived. `nownext_core.data.recent` describes a record."""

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

    async def erase(self, mark: bytes) -> None:
        """The user's records, and those of every visitor who was merged into them."""
        marks = [mark]
        for own in marks:
            marks += [visitor for visitor in await self._merged_into(own) if visitor not in marks]
        for own in reversed(marks):  # So that a second try still finds the visitors.
            await self._erase(own)

    @abstractmethod
    async def _merged_into(self, mark: bytes) -> list[bytes]: ...

    @abstractmethod
    async def _erase(self, mark: bytes) -> None: ...

    @abstractmethod
    async def read(self, after: int) -> Page: ...
