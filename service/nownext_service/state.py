"""A worker's copy of what all replicas share, and the background work that keeps it fresh."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from nownext_core.catalogue import Catalogue
from nownext_core.errors import NownextError
from nownext_core.times import SECOND, now
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.popularity import PopularityTally, read_popularity
from nownext_service.runner import Runner
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.base import ITEMS_A_PAGE, StoreError
from nownext_service.store_link import CALL_SECONDS, StoreLink

_FOLLOW_SECONDS = 0.5
_POPULARITY_SECONDS = 2.0


class State:
    def __init__(self, settings: ServeSettings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.link = StoreLink(open_store(settings.store, CALL_SECONDS), metrics)
        self.runners = {name: Runner(name, folder, settings, metrics) for name, folder in settings.models.items()}
        self.experiment = "default"
        self.weights = {name: settings.weights.get(name, 1.0) for name in settings.models}
        self.control = next(iter(settings.models))
        self.tally = PopularityTally()
        self.each_second: list[Callable[[], None]] = [self._report_ages]
        self._items_revision = 0
        self._items_lock = asyncio.Lock()
        self._warned = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = {
            self._follow: _FOLLOW_SECONDS,
            self._share_popularity: _POPULARITY_SECONDS,
            self._report: 1.0,
        }
        for chore in chores:
            await _guarded(chore)
        tasks = [asyncio.create_task(_repeat(chore, seconds)) for chore, seconds in chores.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _guarded(self._share_popularity)
            await self.link.store.close()

    async def _follow(self) -> None:
        try:
            await self.link.probe()
        except NownextError as error:
            self.link.fail(error)
            return
        await self.follow_items()
        if not self._warned:
            self._warned = True
            for warning in await self.link.call(self.link.store.warnings):
                log.warning(warning)

    async def follow_items(self) -> None:
        async with self._items_lock:
            while True:
                revision, changes = await self.link.call(lambda: self.link.store.changed_items(self._items_revision))
                if revision < self._items_revision:
                    self._items_revision = 0
                    for runner in self.runners.values():
                        runner.model.reset_items()
                    continue
                if changes:
                    self._items_revision = revision
                    self._update_items(changes)
                if len(changes) < ITEMS_A_PAGE:
                    return

    def _update_items(self, changes: Catalogue) -> None:
        for runner in self.runners.values():
            runner.model.update_items(changes)

    async def _share_popularity(self) -> None:
        store = self.link.store
        try:
            if counts := self.tally.take():
                await self.link.call(lambda: store.count_popular(counts, add=True))
        finally:
            recent = await self.link.call(lambda: read_popularity(store))
            for runner in self.runners.values():
                runner.model.set_popularity(recent)

    async def _report(self) -> None:
        for report in self.each_second:
            report()

    def _report_ages(self) -> None:
        for name, runner in self.runners.items():
            self.metrics.model_age.labels(name).set((now() - runner.model.card.newest_event) / SECOND)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        await _guarded(chore)


async def _guarded(chore: Callable[[], Awaitable[None]]) -> None:
    try:
        await chore()
    except StoreError:
        pass  # Counted by the link. The next round tries again.
    except Exception:
        log.exception("Background work failed")
