"""Where a worker's bundles come from: --model and --models-dir, as folders or as URLs."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from nownext_core.api.models import FROM_FLAG
from nownext_core.bundle.manifest import MANIFEST
from nownext_core.errors import NownextError
from nownext_core.util.urls import Location, StorageError, Url
from nownext_service.deployment.document import Version
from nownext_service.errors import ApiError
from nownext_service.models.downloads import Downloads
from nownext_service.settings import ServeSettings

Result = TypeVar("Result")
_SECONDS_TO_LOOK = 25


class BundleSources:
    """Finds bundles, and brings them to this machine."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._downloads = Downloads(settings.download_dir or Path(), settings.download_mb * 10**6)
        self._at_start: dict[str, Path] = {}
        # Storage that hangs must not take the threads that run the models.
        self._looking, self._fetching = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
        self._arriving: dict[str, tuple[tuple[Url, str | None], Future[Path]]] = {}

    def fetch_at_start(self) -> dict[str, Path]:
        """The folders of the --model bundles."""
        for name, source in self._settings.models.items():
            if isinstance(source, Url):
                source = self._downloads.fetch_or_last(source, self._at_start.values())
            self._at_start[name] = source
        return self._at_start

    def source_of(self, name: str, bundle: str) -> Location:
        models_dir = self._settings.models_dir
        if bundle == FROM_FLAG:
            if name not in self._settings.models:
                raise NownextError(f"This server was started without --model {name}.")
            return self._settings.models[name]
        if models_dir is None:
            raise NownextError("This server was started without --models-dir.")
        if isinstance(models_dir, Url):
            return models_dir / bundle
        folder = (models_dir / bundle).resolve()
        if not (folder.is_dir() and folder.is_relative_to(models_dir.resolve())):
            raise NownextError("--models-dir has no folder of that name. A link may not lead out of it.")
        return folder

    def readable(self, name: str, target: Version) -> Location:
        """The nearest place that has this bundle. It may ask the storage, so call it through `look`."""
        source = self.source_of(name, target.bundle)
        if isinstance(source, Path):
            return source
        if copy := self._downloads.held(source, target.version):
            return copy
        if (source / MANIFEST).read_small() is None:
            raise NownextError(f"There is no bundle {source}, or its upload has not ended.")
        return source

    async def look(self, work: Callable[[], Result]) -> Result:
        """For a request that reads from where the bundles are."""
        try:
            async with asyncio.timeout(_SECONDS_TO_LOOK):
                return await asyncio.get_running_loop().run_in_executor(self._looking, work)
        except (StorageError, TimeoutError) as error:
            raise ApiError(503, "storage_unavailable", str(error) or "--models-dir does not answer.") from None

    async def fetch(self, name: str, target: Version, in_use: Collection[Path]) -> Path | None:
        """None while it is still on its way. Ask again then, so that a slow download holds up no other model."""
        source = self.source_of(name, target.bundle)
        if isinstance(source, Path):
            return source
        wanted = source, target.version
        if name not in self._arriving or self._arriving[name][0] != wanted:
            if earlier := self._arriving.pop(name, None):
                earlier[1].cancel()
            if copy := await asyncio.to_thread(self._downloads.usable, *wanted):
                return copy
            kept = {*in_use, *self._at_start.values()}
            self._arriving[name] = wanted, self._fetching.submit(self._downloads.fetch, *wanted, kept)
        return self._arriving.pop(name)[1].result() if self._arriving[name][1].done() else None
