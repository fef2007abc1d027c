"""What the stores keep of an experiment: one record a user, and totals."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple

from nownext_core.data.history import History

SHOWN_BYTES = 32_768  # For each user. Items that are first shown after that are not remembered.


class Totals(dict[str, float]):
    """By "PHASE:ARM:WHAT". What is missing is 0."""

    def __missing__(self, name: str) -> float:
        return 0


class Measures(NamedTuple):
    """What a user did in their horizon, and before it."""

    converted: bool
    value: float = 0
    capped: float = 0
    before: float = 0

    def sums(self) -> dict[str, float]:
        """What they add to the totals. measures.lua does the same."""
        converted, value, capped, before = self
        sums = {"value": value, "capped": capped, "capped_squares": capped**2, "payers": int(value != 0)}
        sums |= {"refunded": int(value < 0)}
        sums |= {"before": before, "before_squares": before**2}
        sums |= {"before_capped": before * capped, "before_converted": before * converted}
        return {name: amount for name, amount in sums.items() if amount}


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
    value: float = 0  # Only `scan` and `read` give it.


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
    async def settle(self, experiment: str, measures: Mapping[str, Measures]) -> None:
        """Count open users as `closed`, as `conversions` and in the sums; and forget what they were shown."""

    @abstractmethod
    async def totals(self, experiment: str) -> Totals: ...

    @abstractmethod
    def scan(self, experiment: str) -> AsyncIterator[list[UserOutcome]]: ...

    @abstractmethod
    async def read(self, experiment: str, user_id: str) -> tuple[UserOutcome, History] | None:
        """Return one user's record, with each item that they were shown while it is open."""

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
