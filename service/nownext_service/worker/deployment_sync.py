"""Keeping a worker's models and routing equal to what the store's deployment asks for."""

import asyncio
from collections.abc import Callable
from functools import partial

from nownext_core.api.models import FROM_FLAG
from nownext_core.data.times import now
from nownext_service.deployment.document import DOCUMENT, Deployment, Wanted, change_deployment
from nownext_service.deployment.experiment import Experiment, Swap
from nownext_service.deployment.flags import Flags
from nownext_service.deployment.scenarios import Scenarios, change_experiment, tag_of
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
        self.flags = Flags(
            control=next(iter(settings.models)),
            weights={name: settings.weights.get(name, 1.0) for name in settings.models},
            versions=registry.at_start,
            folders={name: str(source) for name, source in settings.models.items()},
        )
        self._from_flags = self.flags.plan()
        self._logged_arms = self._from_flags.arms
        self._revision: int | None = None
        self._routed: Experiment | None = None
        self._lock = asyncio.Lock()
        self.current, self.routing = Deployment(), Routing(self._from_flags)

    @property
    def has_read(self) -> bool:
        return self._revision is not None

    async def change(self, change: Callable[[Deployment], None]) -> Deployment:
        """Change the store's deployment, and follow it at once."""
        changed = await self._write(change)
        await self.refresh()
        return changed

    async def refresh(self) -> None:
        store = self._link.store
        async with self._lock:
            known = self._revision
            revision, text = await self._link.call(lambda: store.documents.read(DOCUMENT, unless=known or None))
            if revision != known:
                self.current, self._revision = Deployment.model_validate_json(text or "{}"), revision
                self._route()
                self._log_other_arms()

    async def follow_scenarios(self, scenarios: Scenarios) -> None:
        """Begin the phase of an edited scenario, in case the worker that stored the edit did not get that far."""
        if running := self.current.running:
            phase = running.phases[-1]
            used = phase.scenario_names() & scenarios.keys()
            if any(tag_of(scenarios[name]) != phase.scenario_tags.get(name) for name in used):
                await self._link.call(lambda: change_experiment(self._link.store))
                await self.refresh()

    def missing_models(self) -> list[str]:
        """Return the models that this worker does not serve as the deployment asks."""
        registry = self._registry

        def is_served(name: str, wanted: Wanted) -> bool:
            if registry.has(name, wanted):
                return True
            # If no worker could load it, all serve the bundle before, and a new replica may join them.
            has_failed = name in registry.errors and not wanted.listed
            earlier = wanted.last_good
            return has_failed and (earlier is None or earlier.bundle == FROM_FLAG or registry.has(name, earlier))

        return [name for name, wanted in self._wanted_here().items() if wanted and not is_served(name, wanted)]

    def _wanted_here(self) -> dict[str, Wanted | None]:
        """Return the wanted bundles, except where this worker's --model is newer than the swap."""
        found: dict[str, Wanted | None] = {}
        for name, wanted in self.current.models.items():
            version = self.flags.versions.get(name)
            if wanted and version and not wanted.beats(version):
                found[name] = Wanted(bundle=FROM_FLAG, version=version, listed=True)
            elif not wanted or wanted.bundle != FROM_FLAG or name in self._registry.runners:
                found[name] = wanted
        return found

    async def load_wanted_models(self) -> None:
        await self._registry.follow(self._wanted_here(), self.routing.plan.models())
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
        if running and not self.current.from_flags and running.arms not in (self._from_flags.arms, self._logged_arms):
            self._logged_arms = running.arms
            log.info("The arms are those of the experiment %s, and not those of --model and --weight", running.name)
