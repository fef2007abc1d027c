"""What the stores keep of an experiment: one record a user, and totals."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from nownext_core.data.history import History

SHOWN_BYTES = 32_768  # For each user. Items that are first shown after that are not remembered.

Totals = Counter[str]  # By "PHASE:ARM:WHAT"


class Exposure(NamedTuple):
    """One list that a user was shown in an experiment."""

    user_id: str
    cell: str  # "PHASE:ARM"
    time: int  # Events count from here on.
    due: int  # When the outcome is final, if this is the user's first exposure.
    shown: bytes  # Item ids, each after the byte FF.


class UserOutcome(NamedTuple):
    """A user's arm, and whether they converted."""

    user_id: str
    cell: str
    time: int
    converted: bool | None  # None while the horizon is open.


class Outcomes(ABC):
    """Keeps experiments' outcomes. Every call takes an experiment's id, and is harmless if it is repeated."""

    @abstractmethod
    async def expose(self, experiment: str, exposures: Sequence[Exposure]) -> None:
        """A user's first exposure counts them among the cell's `users`. Each adds to what they were shown."""

    @abstractmethod
    async def count(self, experiment: str, counts: Mapping[str, int], writer: str, sequence: int) -> None:
        """Add to the totals, unless this writer has got as far as this sequence number before."""

    @abstractmethod
    async def due(self, experiment: str, time: int) -> list[tuple[UserOutcome, History]]:
        """A page of the open users whose time has come, with each item that they were shown, and when first."""

    @abstractmethod
    async def settle(self, experiment: str, converted: Mapping[str, bool]) -> None:
        """Count open users as `closed`, and as `conversions`; and forget what they were shown."""

    @abstractmethod
    async def totals(self, experiment: str) -> Totals: ...

    @abstractmethod
    def scan(self, experiment: str) -> AsyncIterator[list[UserOutcome]]: ...

    @abstractmethod
    async def forget(self, experiment: str, user_id: str) -> None:
        """Remove the user's record, and take them out of the totals."""

    @abstractmethod
    async def expire(self, experiment: str, before: int) -> None:
        """Remove the closed records from before that time whose users have no history. The totals stay."""

    @abstractmethod
    async def move(self, experiment: str, visitor: str, user_id: str) -> None:
        """Of the two users' records, the one with the earlier first exposure is kept, as the second user's."""

    @abstractmethod
    async def drop(self, experiment: str) -> None: ...
