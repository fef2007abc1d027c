"""The one interface that both stores have."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Self

from nownext_core.data.history import History
from nownext_core.data.recent import user_mark
from nownext_core.errors import NownextError
from nownext_service.store.documents import Documents
from nownext_service.store.erasures import Erasures, erasure_mark
from nownext_service.store.item_sets import ItemSets
from nownext_service.store.items import Items
from nownext_service.store.merges import Merges
from nownext_service.store.outcomes import Outcomes
from nownext_service.store.recent import Recent
from nownext_service.store.shards import Shards

FORMAT_VERSION = 3
DEFAULT_CAP = 5000
_ITEM_FILE = "item-file"  # The document is there once one has been loaded.
_OF_A_FEED = '{"feed": true}'
EXPIRY_PAUSE_SECONDS = 0.02  # After each page of a sweep, so that requests come first.


class StoreError(NownextError):
    """The store did not do what was asked. The message holds no password and no id."""

    code = "store_unavailable"


class StoreFullError(StoreError):
    """The store has no room for a write. Reads still work."""

    code = "store_full"


class StoreReadOnlyError(StoreError):
    """The store is a replica, or a read-only file. Reads still work."""


class WrongStoreError(StoreError):
    """The URL's scheme does not fit the server, so waiting does not help."""


def merged_mark(user_id: str) -> str:
    """Kept among the erasures, for a visitor who was merged into another user."""
    return erasure_mark(user_id) + ":merged"


class Store(ABC):
    """Keeps all durable state: histories, the catalogue, recent events, shared documents and outcomes."""

    address: str  # Where it is, without a password. Two URLs of one store usually give the same.
    documents: Documents
    erasures: Erasures
    items: Items
    item_sets: ItemSets
    merges: Merges
    outcomes: Outcomes
    recent: Recent
    shards: Shards
    cap: int | None = None  # Events kept for each user. Known after `check`.

    @abstractmethod
    async def check(self) -> None:
        """Reach the store, set it up if it is new, migrate it if it is old, and read its cap."""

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

    async def add(self, new: Mapping[str, History], arrival: int | None = None) -> dict[str, str]:
        """Merge events into each user's history, atomically for each. Returns one WriteStatus an event."""
        return dict(zip(new, await self.add_each(list(new.items()), arrival, evicts=True), strict=True))

    @abstractmethod
    async def add_each(self, new: Sequence[tuple[str, History]], arrival: int | None, *, evicts: bool) -> list[str]:
        """Do as `add` does, where a user may come more than once. WriteRules explains the options."""

    @abstractmethod
    async def replace(self, user_id: str, old: History, new: History) -> bool:
        """Set the user's history, unless it is no longer the old one. Returns whether it was set."""

    async def erase(self, user_id: str, time: int) -> None:
        """Remove the user's history and their part of the live counts."""
        await self.erase_history(user_id, time)
        await self.recent.erase(user_mark(user_id))

    @abstractmethod
    async def erase_history(self, user_id: str, time: int) -> None:
        """Remove it, and from now on refuse the user's events up to this time, or their newest that can be real."""

    @abstractmethod
    async def purge(self) -> None:
        """Remove what has been deleted from the store's files too, where that is in our power."""

    async def note_item_file(self) -> None:
        """Record that the items are the shop's whole range. Call it after they have all been written."""
        await self.documents.change(_ITEM_FILE, lambda mark: mark or "{}")

    async def has_item_file(self) -> bool:
        return (await self.documents.read(_ITEM_FILE))[1] is not None

    async def note_feed(self) -> None:
        """Record that they are also up to date, so that an item which only a bundle has is gone."""
        await self.documents.change(_ITEM_FILE, lambda _: _OF_A_FEED)

    async def has_feed(self) -> bool:
        return (await self.documents.read(_ITEM_FILE))[1] == _OF_A_FEED

    @abstractmethod
    def scan(self) -> AsyncIterator[dict[str, History]]:
        """Every user once, a page at a time."""

    async def has_users(self) -> bool:
        async for page in self.scan():
            if page:
                return True
        return False

    @abstractmethod
    async def expire(self, before: int) -> int:
        """Remove the histories whose newest event is before that time, and count them. Their users can come back."""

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
