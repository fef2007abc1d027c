"""Keeping a worker's models and routing equal to what the store's deployment asks for."""

import asyncio
from collections.abc import Callable
from functools import partial

from nownext_core.data.times import now
from nownext_service.deployment.document import DOCUMENT, Deployment, Experiment, Swap, change_deployment
from nownext_service.deployment.plan import Arm, Plan
from nownext_service.experiments.routing import Routing
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.settings import ServeSettings
from nownext_service.store.link import StoreLink


class DeploymentSync:
    """Holds this worker's copy of the deployment, as `current`, and the `routing` that follows from it."""

    def __init__(self, settings: ServeSettings, link: StoreLink, registry: ModelRegistry, metrics: Metrics) -> None:
        self._link, self._registry, self._metrics = link, registry, metrics
        arms = {name: Arm(weight=settings.weights.get(name, 1.0), model=name) for name in settings.models}
        self._from_flags = Plan(name="default", arms=arms, control=next(iter(arms)))
        self._logged_arms = arms
        self._revision: int | None = None
        self._routed: Experiment | None = None
        self._lock = asyncio.Lock()
        self.current, self.routing = Deployment(), Routing(self._from_flags)

    async def change(self, change: Callable[[Deployment], None]) -> Deployment:
        """Change the store's deployment, and follow it at once."""
        changed = await self._write(change)
        await self.refresh()
        return changed

    async def refresh(self) -> None:
        store = self._link.store
        async with self._lock:
            known = self._revision
            if known in (None, 0):  # This worker is new, or the store is.
                old_workers = await self._link.call(store.has_older_workers)
                await self._write(lambda stored: stored.seed(self._from_flags, self._registry.at_start, old_workers))
            revision, text = await self._link.call(lambda: store.documents.read(DOCUMENT, unless=known or None))
            if revision != known:
                self.current, self._revision = Deployment.model_validate_json(text or "{}"), revision
                self._route()
                self._log_other_arms()

    async def load_wanted_models(self) -> None:
        await self._registry.follow(self.current.models, self.routing.plan.models())
        self._route()
        # A swap is listed once it has worked, by the first worker in which it did.
        for name, wanted in self.current.models.items():
            if wanted and wanted.version and not wanted.listed and self._registry.has(name, wanted):
                swap = Swap(time=now(), model=name, bundle=wanted.bundle, version=wanted.version)
                await self._write(partial(Deployment.note_swap, swap=swap))

    async def _write(self, change: Callable[[Deployment], None]) -> Deployment:
        return await self._link.call(lambda: change_deployment(self._link.store, change))

    def _route(self) -> None:
        """A worker that lacks one of the experiment's models routes as it did before."""
        running = self.current.running
        if running and running is not self._routed and set(running.plan().models()) <= set(self._registry.runners):
            self.routing, self._routed = Routing(running.plan(), running), running
        self._metrics.follows_experiment.set(bool(running and self.routing.plan == running.plan()))

    def _log_other_arms(self) -> None:
        running = self.current.running
        if running and running.arms not in (self._from_flags.arms, self._logged_arms):
            self._logged_arms = running.arms
            if self.current.from_flags:
                log.warning(
                    "A server with other --model or --weight flags has changed the arms. PUT /experiment fixes them"
                )
            else:
                log.info("The arms are those of the experiment %s, and not those of --model and --weight", running.name)
