"""Keeping a worker's catalogue equal to the store's."""

import asyncio

from nownext_service.models.registry import ModelRegistry
from nownext_service.store.base import ITEMS_A_PAGE
from nownext_service.store.link import StoreLink


class CatalogueSync:
    """Reads the item changes that are new in the store, and gives them to the loaded models."""

    def __init__(self, link: StoreLink, registry: ModelRegistry) -> None:
        self._link, self._registry = link, registry
        self._revision, self._lock = 0, asyncio.Lock()

    async def refresh(self) -> None:
        async with self._lock:
            while True:
                revision, changes = await self._link.call(lambda: self._link.store.changed_items(self._revision))
                if revision < self._revision:
                    self._revision = 0
                    self._registry.reset_items()
                    continue
                if changes:
                    self._revision = revision
                    self._registry.update_items(changes)
                if len(changes) < ITEMS_A_PAGE:
                    return
