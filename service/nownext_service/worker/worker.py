"""The parts of one serving process, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from nownext_service.experiments.attribution import advance_experiments
from nownext_service.experiments.recorder import Recorder
from nownext_service.experiments.shadows import Shadows
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.base import StoreError
from nownext_service.store.link import CALL_SECONDS, StoreLink
from nownext_service.worker.arrivals import ArrivalCounts
from nownext_service.worker.catalogue_sync import CatalogueSync
from nownext_service.worker.deployment_sync import DeploymentSync
from nownext_service.worker.empty_store import EmptyStore
from nownext_service.worker.expiry import Expiry
from nownext_service.worker.flags_sync import FlagsSync
from nownext_service.worker.intake import Intake
from nownext_service.worker.journal_upkeep import JournalUpkeep
from nownext_service.worker.journaling import Journaling
from nownext_service.worker.live_quality import LiveQuality
from nownext_service.worker.readiness import Readiness
from nownext_service.worker.recent_sync import RecentSync
from nownext_service.worker.replies import Replies
from nownext_service.worker.reporting import InFlight, StatusReporter
from nownext_service.worker.scheduler import Periodic, scheduled


class Worker:
    """Holds all that the routes use. Durable state is in the store, so a worker can restart at any time."""

    def __init__(self, settings: ServeSettings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.link = link = StoreLink(open_store(settings.store, CALL_SECONDS), metrics)
        self.registry = registry = ModelRegistry(settings, link, metrics)
        self.catalogue = CatalogueSync(link, registry)
        self.journaling = Journaling(settings, link, metrics)
        self.quality = LiveQuality(link, self.journaling, registry, metrics)
        self.recent = RecentSync(link)
        self.intake = Intake(link, registry, self.recent, self.journaling, metrics)
        self.arrivals = ArrivalCounts(link)
        self.deployment = DeploymentSync(settings, link, registry, metrics)
        self.recorder, self.shadows = Recorder(link, metrics), Shadows(metrics)
        self.replies = Replies(metrics, self.journaling, self.recorder)
        self._expiry = Expiry(link, settings.expire_idle, registry.family_of, metrics)
        self.empty_store = EmptyStore(settings.store, link)
        self.in_flight = InFlight()
        self.reporter = StatusReporter(link, registry, self.deployment.flags, self.in_flight, metrics)
        self._flags = FlagsSync(self.reporter.name, link, self.deployment)
        self.journal_upkeep = JournalUpkeep(self.reporter.name, settings, link, self.journaling, metrics)
        self.readiness = Readiness(settings, link, self.deployment, self._flags, self.catalogue, registry, metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        background = [
            Periodic(self.link.probe, 0.5),
            Periodic(self.link.beat, 1.0),
            Periodic(self._follow_store, 0.5),
            Periodic(self.journaling.follow_store, 1.0),
            Periodic(self.reporter.post, 1.0),
            Periodic(self._flags.refresh, 0.5),
            Periodic(self.catalogue.follow, 0.5),
            Periodic(self._follow_scenarios, 1.0),
            Periodic(self.deployment.load_wanted_models, 0.25),
            Periodic(self.recent.send, 0.25, at_stop=True),
            Periodic(self.registry.indexes.refresh, 0.5),
            Periodic(self.registry.indexes.fill, 0.1, at_start=False),
            Periodic(self.reporter.report, 1.0),
            Periodic(self.empty_store.refresh, 1.0),
            Periodic(self.readiness.refresh, 0.5),
            Periodic(self.recorder.flush, 0.2, at_stop=True),
            Periodic(self.arrivals.flush, 2.0, at_start=False, at_stop=True),
            Periodic(self.journaling.sync, 1.0, at_start=False),
            Periodic(self.journal_upkeep.watch, 0.5),
            Periodic(self.journal_upkeep.mend_if_due, 0.25, at_start=False),
            Periodic(self.journal_upkeep.publish_if_due, 1.0, at_start=False),
            Periodic(self.quality.refresh_if_due, 1.0, at_start=False),
            Periodic(self._advance_experiments, 1.0, at_start=False),
            Periodic(self.intake.finish_merges, 1.0, at_start=False),
            Periodic(self._expiry.sweep_if_due, 1.0, at_start=False),
        ]
        try:
            async with scheduled(background):
                yield
        finally:
            await self.reporter.withdraw()
            with suppress(StoreError):  # What is left is picked up later.
                await self.journal_upkeep.stop()
            await self.link.close()

    async def _follow_store(self) -> None:
        await self.deployment.refresh()
        await self.link.log_warnings_once()

    async def _follow_scenarios(self) -> None:
        await self.deployment.follow_scenarios(self.catalogue.scenarios)

    async def _advance_experiments(self) -> None:
        advance = partial(advance_experiments, self.link.store, self.deployment.current, self.registry.family_of)
        await self.link.call(advance, seconds=120)
