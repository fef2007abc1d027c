"""The models that this worker has loaded, and bringing them in line with the wanted ones."""

import asyncio
import gc
import sys
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from time import monotonic, thread_time

from nownext_core.api.models import FROM_FLAG
from nownext_core.bundle.manifest import read_manifest
from nownext_core.data.log import Log
from nownext_core.data.recent import RecentLog
from nownext_core.errors import NownextError
from nownext_core.util.memory import release_freed_memory
from nownext_service.deployment.document import Version, Wanted
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.models.known_items import known_share, newest_items
from nownext_service.models.runner import Runner
from nownext_service.models.sources import BundleSources
from nownext_service.settings import ServeSettings
from nownext_service.store.link import StoreLink

_RETRY_SECONDS = 10  # The bundle may still be on its way to this machine.
_FIRST_COLLECTION_SECONDS = 1.0
_USUAL_TURN = sys.getswitchinterval()


class ModelRegistry:
    """Loads, swaps and unloads a worker's models, and gives each the present catalogue and recent events."""

    def __init__(self, settings: ServeSettings, link: StoreLink, metrics: Metrics) -> None:
        self._settings, self._link, self._metrics = settings, link, metrics
        self.sources = BundleSources(settings)
        self.runners = {
            name: Runner(name, folder, settings, metrics, settings.models[name], lambda: link.reading)
            for name, folder in self.sources.fetch_at_start().items()
        }
        self.at_start = {name: runner.card.version for name, runner in self.runners.items()}
        self.bundles: dict[str, str] = {}  # Of the models that came from --models-dir.
        self.errors: dict[str, str] = {}
        self._failures: dict[str, tuple[Wanted, float]] = {}
        self.newest_items: Counter[bytes] = Counter()
        self._recent: Log | None = None

    def set_recent(self, events: RecentLog) -> float:
        """It is slow, so call it in a thread. Returns the processor's seconds that it took."""
        started = thread_time()
        self._recent = recent = events.log()
        self.newest_items = newest_items(recent)
        for runner in list(self.runners.values()):
            self._give(runner, recent)
        return thread_time() - started

    def _give(self, runner: Runner, recent: Log) -> None:
        runner.recommender.set_recent(recent)
        runner.known_share = known_share(self.newest_items, runner.recommender.model.known.numbers)

    def serving(self, name: str) -> Version | None:
        runner = self.runners.get(name)
        return Version(bundle=self.bundles.get(name, FROM_FLAG), version=runner.card.version) if runner else None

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
        given = None
        for _ in range(3):  # More events may come meanwhile. If they keep coming, the next refresh brings them.
            if (recent := self._recent) is not None and recent is not given:
                await asyncio.to_thread(self._give, runner, recent)
                given = recent
        await runner.follower.catch_up(self._link.store, self._link.call)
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


@contextmanager
def quick_turns() -> Iterator[None]:
    """A request waits for the GIL dozens of times, and a loading thread would keep it for 5 ms each time."""
    sys.setswitchinterval(_USUAL_TURN / 10)
    try:
        yield
    finally:
        sys.setswitchinterval(_USUAL_TURN)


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
