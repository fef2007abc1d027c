"""The one interface that both stores have."""

import asyncio
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Self

from nownext_core.data.history import History
from nownext_core.data.recent import user_mark
from nownext_core.errors import NownextError
from nownext_service.store.documents import Documents
from nownext_service.store.item_sets import ItemSets
from nownext_service.store.items import Items
from nownext_service.store.outcomes import Outcomes
from nownext_service.store.recent import Recent
from nownext_service.store.shards import Shards

# A store is marked with the oldest format that can read it. Format 2 adds the extensions of records.
FIRST_FORMAT, FORMAT_VERSION = 1, 2
DEFAULT_CAP = 5000
EXPIRY_PAUSE_SECONDS = 0.02  # After each page of a sweep, so that requests come first.
_SECONDS_TO_NOTICE = 1.0  # Workers of every release read the format version twice a second.

DailyCounts = Mapping[int, Mapping[str, int]]  # Days since 1970, then item ids.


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


def erasure_mark(user_id: str) -> str:
    """A hash of the id, so that the store can remember an erasure without keeping the id."""
    return hashlib.sha256(user_id.encode()).hexdigest()[:32]


def merged_mark(user_id: str) -> str:
    """Kept among the erasures, for a visitor who was merged into another user."""
    return erasure_mark(user_id) + ":merged"


class Store(ABC):
    """Keeps all durable state: histories, the catalogue, recent events, shared documents and outcomes."""

    documents: Documents
    items: Items
    item_sets: ItemSets
    outcomes: Outcomes
    recent: Recent
    shards: Shards
    cap: int | None = None  # Events kept for each user. Known after `check`.
    format_version = FIRST_FORMAT

    @abstractmethod
    async def check(self) -> None:
        """Reach the store, set it up if it is new, and read its format version and its cap."""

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

    async def add(self, new: Mapping[str, History]) -> dict[str, str]:
        """Merge events into each user's history, atomically for each. Returns one WriteStatus an event."""
        cap = await self.current_cap()
        if self.format_version < FORMAT_VERSION and await self._would_store_extensions(new, cap):
            await self._raise_format_version()
        return await self._add(new, cap)

    async def has_older_workers(self) -> bool:
        """Whether a worker is running that cannot read the newest format."""
        formats = (json.loads(text).get("store_format", FIRST_FORMAT) for text in await self.documents.statuses())
        return any(readable < FORMAT_VERSION for readable in formats)

    async def _would_store_extensions(self, new: Mapping[str, History], cap: int) -> bool:
        """Duplicates store nothing, so they are no reason to shut older readers out."""
        users = [user_id for user_id, history in new.items() if history.has_extensions]
        stored = zip(users, await self.histories(users) if users else (), strict=True)
        return any(old.merged(new[user_id], cap)[0].has_extensions for user_id, old in stored)

    async def _raise_format_version(self) -> None:
        await self.check()
        if self.format_version < FORMAT_VERSION:
            await self._write_format_version(FORMAT_VERSION)
            if await self.has_older_workers():
                # They should refuse the store before they meet a record that they cannot read.
                await asyncio.sleep(_SECONDS_TO_NOTICE)
            self.format_version = FORMAT_VERSION

    @abstractmethod
    async def _write_format_version(self, version: int) -> None: ...

    @abstractmethod
    async def _add(self, new: Mapping[str, History], cap: int) -> dict[str, str]: ...

    async def erase(self, user_id: str, time: int) -> None:
        """Forget the user, and from now on refuse their events up to this time, or their newest that can be real."""
        await self._erase_history(user_id, time)
        await self.recent.erase(user_mark(user_id))

    @abstractmethod
    async def _erase_history(self, user_id: str, time: int) -> None: ...

    @abstractmethod
    async def clear(self, user_id: str, history: History) -> bool:
        """Remove the user's events if they are just these, and from now on refuse any up to their newest."""

    @abstractmethod
    async def mark_merged(self, user_id: str) -> None:
        """From now on, no experiment counts this id."""

    @abstractmethod
    async def is_merged(self, user_id: str) -> bool: ...

    @abstractmethod
    def scan(self) -> AsyncIterator[dict[str, History]]:
        """Every user once, a page at a time."""

    async def is_empty(self) -> bool:
        """Return whether the store has no history and no item."""
        async for page in self.scan():
            if page:
                return False
        return not (await self.items.changed(0))[1]

    @abstractmethod
    async def expire(self, before: int) -> int:
        """Remove the histories whose newest event is before that time, and count them. Their users can come back."""

    @abstractmethod
    async def popular(self, days: Sequence[int], limit: int) -> DailyCounts:
        """The highest of the first release's event counts, for each day."""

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
