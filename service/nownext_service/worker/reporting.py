"""What a worker tells about itself: to Prometheus, and through the store to the other workers."""

import secrets
from contextlib import suppress
from dataclasses import dataclass

from nownext_core.api.models import Retraining
from nownext_core.data.times import SECOND, now, parse_time
from nownext_service.deployment.flags import Flags
from nownext_service.deployment.retraining import read_retrainings
from nownext_service.experiments.clock import steady_now
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.models.status import WorkerStatus, worker_status
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink


@dataclass(slots=True)
class InFlight:
    """Counts the requests that a worker is handling."""

    now: int = 0
    peak: int = 0  # Since the last report, and without the request that asks for the metrics.

    def enter(self) -> None:
        self.peak = max(self.peak, self.now)
        self.now += 1

    def leave(self) -> None:
        self.now -= 1


class StatusReporter:
    """Sets the worker's gauges, and posts its status to the store."""

    def __init__(
        self, link: StoreLink, registry: ModelRegistry, flags: Flags, in_flight: InFlight, metrics: Metrics
    ) -> None:
        self._link, self._registry, self._in_flight, self._metrics = link, registry, in_flight, metrics
        self._flags = flags
        self.name = secrets.token_hex(6)
        self.retrainings: dict[str, Retraining] = {}

    def status(self) -> WorkerStatus:
        return worker_status(self.name, self._registry, self._flags, steady_now())

    async def post(self) -> None:
        status = self.status().model_dump_json()
        await self._link.call(lambda: self._link.store.documents.post_status(self.name, status))

    async def withdraw(self) -> None:
        """Tell the other workers that this one has stopped."""
        with suppress(StoreError):  # The status then lapses by itself.
            await self._link.call(lambda: self._link.store.documents.withdraw_status(self.name))

    async def report(self) -> None:
        self._metrics.queue_depth.set(self._in_flight.peak)
        self._in_flight.peak = self._in_flight.now
        self._metrics.index_events.set(self._registry.indexes.most_events())
        self._metrics.load_errors.set(len(self._registry.errors))
        for name, runner in self._registry.runners.items():
            age = 0 if runner.card.is_starter else now() - runner.card.newest_event
            self._metrics.model_age.labels(name).set(age / SECOND)
            self._metrics.known_share.labels(name).set(1 if runner.known_share is None else runner.known_share)
        self.retrainings = await self._link.call(lambda: read_retrainings(self._link.store))
        for name in self._registry.runners:
            last = self.retrainings.get(name)
            self._metrics.retrain_failed.labels(name).set(bool(last and last.result in ("worse", "failed")))
            self._metrics.retrain_age.labels(name).set(
                (now() - parse_time(last.time.isoformat())) / SECOND if last else 0
            )
