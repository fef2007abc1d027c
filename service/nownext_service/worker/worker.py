"""A worker's copy of what all replicas share, and the background work that keeps it fresh."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from nownext_core.data.times import SECOND, now
from nownext_core.errors import NownextError
from nownext_service.deployment.document import DOCUMENT, Deployment, Swap, change_deployment
from nownext_service.deployment.plan import Arm, Plan
from nownext_service.experiments.attribution import tend
from nownext_service.experiments.recorder import Recorder
from nownext_service.experiments.routing import Routing
from nownext_service.experiments.shadows import Shadows
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.models.status import worker_status
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.base import ITEMS_A_PAGE, StoreError
from nownext_service.store.link import CALL_SECONDS, StoreLink
from nownext_service.store.popularity import PopularityTally, read_popularity


class State:
    def __init__(self, settings: ServeSettings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.link = StoreLink(open_store(settings.store, CALL_SECONDS), metrics)
        self.registry = ModelRegistry(settings, metrics)
        arms = {name: Arm(weight=settings.weights.get(name, 1.0), model=name) for name in settings.models}
        self._seed = Plan(name="default", arms=arms, control=next(iter(arms)))
        self._seed_versions = {name: runner.model.card.version for name, runner in self.registry.runners.items()}
        self._logged_arms = arms
        self.routing = Routing(self._seed)
        self.recorder, self.shadows = Recorder(self.link, metrics), Shadows(metrics)
        self.tally = PopularityTally()
        self.worker = secrets.token_hex(6)
        self.in_flight = self.peak_in_flight = 0
        self.deployment = Deployment()
        self._deployment_revision: int | None = None
        self._items_revision = 0
        self._items_lock, self._deployment_lock = asyncio.Lock(), asyncio.Lock()
        self._warned = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        seconds_between = {
            self._follow: 0.5,
            self._follow_models: 0.25,
            self._share_popularity: 2.0,
            self._report: 1.0,
            self.recorder.flush: 0.2,
        }
        for chore in seconds_between:
            await _guarded(chore)
        seconds_between[self._tend_experiments] = 1.0
        tasks = [asyncio.create_task(_repeat(chore, seconds)) for chore, seconds in seconds_between.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _guarded(self.recorder.flush)
            await _guarded(self._share_popularity)
            await self.link.store.close()

    async def _follow(self) -> None:
        try:
            await self.link.probe()
        except NownextError as error:
            self.link.fail(error)
            return
        await self.follow_items()
        await self.follow_deployment()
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
                    self.registry.reset_items()
                    continue
                if changes:
                    self._items_revision = revision
                    self.registry.update_items(changes)
                if len(changes) < ITEMS_A_PAGE:
                    return

    async def follow_deployment(self) -> None:
        store = self.link.store
        async with self._deployment_lock:
            known = self._deployment_revision
            if known in (None, 0):  # This worker is new, or the store is.
                seed = partial(Deployment.seed, plan=self._seed, versions=self._seed_versions)
                await self.link.call(lambda: change_deployment(store, seed))
            revision, text = await self.link.call(lambda: store.documents.read(DOCUMENT, unless=known or None))
            if revision != known:
                self.deployment, self._deployment_revision = Deployment.model_validate_json(text or "{}"), revision
                self._route()
                self._log_other_arms()

    def _log_other_arms(self) -> None:
        running = self.deployment.running
        if running and running.arms not in (self._seed.arms, self._logged_arms):
            self._logged_arms = running.arms
            if self.deployment.from_flags:
                log.warning(
                    "A server with other --model or --weight flags has changed the arms. PUT /experiment fixes them"
                )
            else:
                log.info("The arms are those of the experiment %s, and not those of --model and --weight", running.name)

    async def _follow_models(self) -> None:
        await self.registry.follow(self.deployment.models, self.routing.plan.models())
        self._route()
        # A swap is listed once it has worked, by the first worker in which it did.
        for name, wanted in self.deployment.models.items():
            if wanted and wanted.version and not wanted.listed and self.registry.has(name, wanted):
                swap = Swap(time=now(), model=name, bundle=wanted.bundle, version=wanted.version)
                await self.link.call(
                    partial(change_deployment, self.link.store, partial(Deployment.note_swap, swap=swap))
                )

    def _route(self) -> None:
        """A worker that lacks one of the experiment's models routes as it did before."""
        running = self.deployment.running
        if running and set(running.plan().models()) <= set(self.registry.runners):
            self.routing = Routing(running.plan(), running)
        self.metrics.follows_experiment.set(bool(running and self.routing.plan == running.plan()))

    async def _tend_experiments(self) -> None:
        await self.link.call(lambda: tend(self.link.store, self.deployment), seconds=120)

    async def _share_popularity(self) -> None:
        store = self.link.store
        try:
            if counts := self.tally.take():
                await self.link.call(lambda: store.count_popular(counts, add=True))
        finally:
            self.registry.set_popularity(await self.link.call(lambda: read_popularity(store)))

    async def _report(self) -> None:
        self.metrics.queue_depth.set(self.peak_in_flight)
        self.peak_in_flight = self.in_flight
        self.metrics.load_errors.set(len(self.registry.errors))
        for name, runner in self.registry.runners.items():
            self.metrics.model_age.labels(name).set((now() - runner.model.card.newest_event) / SECOND)
        status = worker_status(self.worker, self.registry).model_dump_json()
        await self.link.call(lambda: self.link.store.documents.post_status(self.worker, status))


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
