"""The models that this worker has loaded, and bringing them in line with the wanted ones."""

import asyncio
import gc
import weakref
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

from nownext_core.api.models import FROM_FLAG
from nownext_core.bundle.manifest import read_manifest
from nownext_core.errors import NownextError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.recommend.warm_up import warm_up
from nownext_core.util.memory import release_freed_memory
from nownext_service.deployment.document import Version, Wanted
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.models.live_indexes import LiveIndexes
from nownext_service.models.runner import Runner
from nownext_service.models.sources import BundleSources
from nownext_service.settings import ServeSettings
from nownext_service.store.link import StoreLink
from nownext_service.turns import quick_turns

_RETRY_SECONDS = 10  # The bundle may still be on its way to this machine.
_FIRST_COLLECTION_SECONDS = 1.0


class ModelRegistry:
    """Loads, swaps and unloads a worker's models, and gives each the present catalogue and live index."""

    def __init__(self, settings: ServeSettings, link: StoreLink, metrics: Metrics) -> None:
        warm_up()
        self._settings, self._link, self._metrics = settings, link, metrics
        self.sources = BundleSources(settings)
        self.runners = {
            name: Runner(name, folder, settings, metrics, settings.models[name], lambda: link.reading)
            for name, folder in self.sources.fetch_at_start().items()
        }
        self.at_start = {name: runner.card.version for name, runner in self.runners.items()}
        self.has_models_dir = settings.models_dir is not None
        self.bundles: dict[str, str] = {}  # Of the models that came from --models-dir.
        self.errors: dict[str, str] = {}
        self._failures: dict[str, tuple[Wanted, float]] = {}
        self.indexes = LiveIndexes(link, self.runners)

    def serving(self, name: str) -> Version | None:
        runner = self.runners.get(name)
        return Version(bundle=self.bundles.get(name, FROM_FLAG), version=runner.card.version) if runner else None

    def catalogue_with_families(self) -> ColumnCatalogue:
        """Return the catalogue that knows most members of families. Bundles differ, and all are judged by one."""
        catalogues = [runner.recommender.catalogue for runner in self.runners.values()] or [ColumnCatalogue([], {})]
        return max(catalogues, key=lambda catalogue: len(catalogue.families().rows))

    def family_of(self, item_id: str) -> str:
        return self.catalogue_with_families().family_of(item_id)

    async def follow(self, wanted: Mapping[str, Wanted | None], in_use: list[str]) -> None:
        for name, target in wanted.items():
            if target is None:
                if name in self.runners and name not in in_use:
                    self._unload(name)
                self.errors.pop(name, None)
            elif self.has(name, target):
                self.errors.pop(name, None)
            elif (
                name not in self._failures or self._failures[name][0] != target or self._failures[name][1] < monotonic()
            ):
                await self._swap(name, target)

    def has(self, name: str, target: Version) -> bool:
        return self.serving(name) == Version(bundle=target.bundle, version=target.version)

    async def _swap(self, name: str, target: Wanted) -> None:
        if name in self._failures and self._failures[name][0].version != target.version:
            self.errors.pop(name, None)  # It is about another bundle.
        try:
            with quick_turns():
                await self._load(name, target)
            if self.has(name, target):
                self.errors.pop(name, None)
                self._failures.pop(name, None)
        except Exception as error:
            cause = str(error) if isinstance(error, NownextError) else f"It failed to load ({type(error).__name__})."
            if self.errors.get(name) != cause:
                log.warning("Model %s stays as it was. %s", name, cause)
            self.errors[name], self._failures[name] = cause, (target, monotonic() + _RETRY_SECONDS)
            is_behind = target.replaces or name not in self.bundles  # A rollback that fails goes no further back.
            if is_behind and target.last_good and not self.has(name, target.last_good):
                with suppress(NownextError):
                    await self._load(name, target.last_good)

    async def _load(self, name: str, target: Version) -> None:
        source = self.sources.source_of(name, target.bundle)
        folder = await self.sources.fetch(name, target, [runner.folder for runner in self.runners.values()])
        if folder is None:
            return
        if read_manifest(folder).version != target.version:
            raise NownextError(f"The bundle {target.bundle} has changed since it was asked for. Ask for it again.")
        runner = await asyncio.to_thread(
            Runner, name, folder, self._settings, self._metrics, source, lambda: self._link.reading
        )
        await runner.follower.catch_up(self._link.store, self._link.call)
        await self.indexes.prepare(runner)
        # Requests in flight hold the old runner, and so finish in the old vocabulary.
        if name in self.runners:
            _release_memory_of(name, weakref.ref(self.runners[name]), _FIRST_COLLECTION_SECONDS)
        self.runners[name], self.bundles[name] = runner, target.bundle
        log.info("Model %s is now %s, version %s", name, target.bundle, target.version)

    def _unload(self, name: str) -> None:
        _release_memory_of(name, weakref.ref(self.runners.pop(name)), _FIRST_COLLECTION_SECONDS)
        self.bundles.pop(name, None)
        self._metrics.model_age.labels(name).set(0)  # Workers' shared files cannot forget a label.
        log.info("Model %s is unloaded", name)


def _release_memory_of(name: str, old: weakref.ref[Runner], seconds: float) -> None:
    """A runner is part of a cycle, and is frozen, so only this frees it. Queued requests may hold it for a while."""

    def collect() -> None:
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        release_freed_memory()
        if old() is None:
            log.info("The memory of the earlier model %s is free", name)
        else:
            _release_memory_of(name, old, 2 * seconds)

    asyncio.get_running_loop().call_later(seconds, collect)
