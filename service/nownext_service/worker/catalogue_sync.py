"""Keeping a worker's items, item sets and scenarios equal to the store's."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from nownext_core.errors import FieldError
from nownext_service.batching import Batcher
from nownext_service.deployment.scenarios import Scenarios, read_scenarios
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink

Result = TypeVar("Result")
_MAY_BE_NEW = ("unknown_attribute", "unknown_set", "unknown_scenario", "wrong_type")
_LONGEST_WAIT_SECONDS = 1.0


class CatalogueSync:
    """Gives the store's changes to the loaded models, and holds the `scenarios`."""

    def __init__(self, link: StoreLink, registry: ModelRegistry) -> None:
        self._link, self._registry = link, registry
        self.scenarios: Scenarios = {}
        self._revision: int | None = None
        self._refreshes: Batcher[None, None] = Batcher(self._refresh, 2**20)
        self.has_read = False
        self._is_ahead_of_heartbeat = False

    async def refresh(self) -> None:
        """Callers that wait together share one reading, which starts after they called."""
        await self._refreshes.submit(None)

    async def follow(self) -> None:
        """A heartbeat comes right after a change is read, so that the store cannot lose the change and keep that."""
        await self.refresh()
        if self._is_ahead_of_heartbeat:
            self._is_ahead_of_heartbeat = False
            await self._link.beat()

    async def try_refresh(self) -> None:
        """For a caller that should see the newest state, but can do without."""
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self.refresh(), _LONGEST_WAIT_SECONDS)

    async def again_if_new(self, error: FieldError, work: Callable[[], Awaitable[Result]]) -> Result:
        """A name that this worker does not know may have been made on another, a moment ago."""
        if error.code not in _MAY_BE_NEW:
            raise error
        await self.try_refresh()
        if not self.has_read:
            raise StoreError("The store has not answered since this worker started, so it knows no rules yet.")
        return await work()

    async def with_newest_names(self, work: Callable[[], Awaitable[Result]]) -> Result:
        try:
            return await work()
        except FieldError as error:
            return await self.again_if_new(error, work)

    async def _refresh(self, callers: list[None]) -> Sequence[None]:
        link = self._link
        # Scenarios are read first and used last, so that all that they name is known by then.
        revision, scenarios = await link.call(lambda: read_scenarios(link.store, self._revision))
        changed = [
            await runner.follower.catch_up(link.store, link.call) for runner in [*self._registry.runners.values()]
        ]
        if revision != self._revision:
            self._revision, self.scenarios = revision, scenarios
        self.has_read = True
        self._is_ahead_of_heartbeat |= any(changed)
        return callers
