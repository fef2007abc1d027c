"""Which visitors were merged into which users, and the merges that are under way."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple


class OpenMerge(NamedTuple):
    """A merge that has begun, and has not ended."""

    visitor: str
    user_id: str
    began: int


class Merges(ABC):
    """Keeps a link from each merged visitor to their user. Every call is harmless if it is repeated.

    A linked visitor's history takes no events: they get the status MERGED. An id can be merged and have no link,
    after an erasure, or if the merge is older than store format 3.
    """

    @abstractmethod
    async def open(self, merge: OpenMerge) -> None:
        """Note that a merge has begun. A visitor has one at most."""

    @abstractmethod
    async def close(self, visitor: str) -> None: ...

    @abstractmethod
    async def unfinished(self) -> list[OpenMerge]: ...

    @abstractmethod
    async def link(self, visitor: str, user_id: str) -> None:
        """Link the two, and mark the visitor as merged, so that no experiment counts that id."""

    @abstractmethod
    async def unlink(self, visitor: str, user_id: str, *, stays_merged: bool = True) -> None:
        """Remove the link, if it leads to this user."""

    @abstractmethod
    async def is_merged(self, visitor: str) -> bool: ...

    @abstractmethod
    async def users_of(self, visitors: Sequence[str]) -> list[str | None]:
        """Return where each one's link leads, or None. That user may have a link too."""

    @abstractmethod
    async def visitors_of(self, user_id: str) -> list[str]: ...

    @abstractmethod
    def links(self) -> AsyncIterator[list[tuple[str, str]]]:
        """Yield every link as (visitor, user), a page at a time."""
