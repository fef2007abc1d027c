"""The one interface that both stores have."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Self

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.history import History
from nownext_core.errors import NownextError
from nownext_service.store.documents import Documents
from nownext_service.store.outcomes import Outcomes

FORMAT_VERSION = 1
DEFAULT_CAP = 5000
POPULAR_DAYS = 7
ITEMS_A_PAGE = 2000

DailyCounts = Mapping[int, Mapping[str, int]]  # Days since 1970, then item ids.


class StoreError(NownextError):
    """The store did not do what was asked. The message holds no password and no id."""

    code = "store_unavailable"


class StoreFullError(StoreError):
    code = "store_full"


def erasure_mark(user_id: str) -> str:
    """An erasure has to be remembered, and the id has to be forgotten."""
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


class Store(ABC):
    documents: Documents
    outcomes: Outcomes
    cap: int | None = None  # Events kept for each user. Known after `check`.

    @abstractmethod
    async def check(self) -> None:
        """Reach the store, mark it with the format version if it is new, and read its cap."""

    async def current_cap(self) -> int:
        if self.cap is None:
            await self.check()
        return self.cap or DEFAULT_CAP

    @abstractmethod
    async def set_cap(self, cap: int) -> None: ...

    async def warnings(self) -> list[str]:
        """Ways in which the store is set up to lose data."""
        return []

    @abstractmethod
    async def histories(self, user_ids: Sequence[str]) -> list[History]: ...

    @abstractmethod
    async def add(self, new: Mapping[str, History]) -> dict[str, str]:
        """Merge events into each user's history, atomically for each. Returns one Outcome an event."""

    @abstractmethod
    async def erase(self, user_id: str, time: int) -> None:
        """Forget the user, and from now on refuse their events up to this time or their newest."""

    @abstractmethod
    def scan(self) -> AsyncIterator[dict[str, History]]:
        """Every user once, a page at a time."""

    @abstractmethod
    async def put_items(self, items: Catalogue) -> None: ...

    @abstractmethod
    async def changed_items(self, after: int) -> tuple[int, Catalogue]:
        """A page of the items that changed after a revision, and the revision to ask from next.

        A revision lower than `after` means that the store was emptied or restored.
        """

    @abstractmethod
    async def count_popular(self, counts: DailyCounts, *, add: bool) -> None:
        """Add to the items' event counts, or with add=False raise them to at least these."""

    @abstractmethod
    async def popular(self, days: Sequence[int], limit: int) -> DailyCounts:
        """The highest counts of each day."""

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        try:
            await self.check()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
