"""Whether a server should get traffic."""

import gc
import os

from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.settings import ServeSettings
from nownext_service.store.following import LONGEST_WAIT_SECONDS
from nownext_service.store.link import StoreLink
from nownext_service.worker.catalogue_sync import CatalogueSync
from nownext_service.worker.deployment_sync import DeploymentSync
from nownext_service.worker.flags_sync import FlagsSync


class Readiness:
    """A worker is ready once it serves the wanted bundles under the store's rules, with their live index.

    It then stays ready. Otherwise an outage of the store, or a bad swap, would take every replica out at once.
    """

    def __init__(
        self,
        settings: ServeSettings,
        link: StoreLink,
        deployment: DeploymentSync,
        flags: FlagsSync,
        catalogue: CatalogueSync,
        registry: ModelRegistry,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._link = link
        self._deployment = deployment
        self._flags = flags
        self._catalogue = catalogue
        self._indexes = registry.indexes
        self._metrics = metrics
        self._is_ready = False
        self._are_all_ready = settings.metrics_folder is None
        metrics.ready.set(0)

    def obstacle(self) -> str | None:
        """Return what this server still waits for, or None if it is ready."""
        if obstacle := self._own_obstacle():
            return obstacle
        if not self._are_all_ready and (folder := self._settings.metrics_folder):
            # The workers share a port, so any of them may get the next request.
            self._are_all_ready = len(list(folder.glob("*.ready"))) >= self._settings.workers
        return None if self._are_all_ready else "Another worker of this server is still starting."

    async def refresh(self) -> None:
        self._own_obstacle()

    def _own_obstacle(self) -> str | None:
        if self._is_ready:
            return None
        problem = self._link.problem
        if not (self._deployment.has_read and self._catalogue.has_read):
            return f"The store has not been read yet{f' ({problem})' if problem else ''}. The log has the cause."
        if not (self._flags.is_decided or problem):  # A store that takes no writes keeps the flags that it has.
            return "It is not known yet whether a server with other --model or --weight flags still runs."
        if missing := self._deployment.missing_models():
            return f"The wanted bundle of {', '.join(missing)} is not loaded yet. GET /models shows any error."
        if not (self._indexes.are_ready or problem == "shard_down"):
            return f"The live index is being read from the store. That takes {LONGEST_WAIT_SECONDS:g} s at most."
        self._is_ready = True
        gc.freeze()  # Or each full collection would read the whole catalogue.
        self._metrics.ready.set(1)
        if folder := self._settings.metrics_folder:
            (folder / f"{os.getpid()}.ready").touch()
        return None
