"""One retraining of one model, from the dump to the recorded result."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from nownext.mistakes import plain_errors
from nownext.retraining.bundles import find_live, prune, publish
from nownext.retraining.swapping import read_state, swap, wanted_version
from nownext.retraining.workspace import workspace
from nownext.workflows import open_items, open_log
from nownext_core.bundle.manifest import manifest_bytes, read_manifest
from nownext_core.bundle.transfer import download_bundle
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.times import format_time, now
from nownext_core.errors import NownextError
from nownext_core.evaluation.against import describe
from nownext_core.logs.items import ItemFile
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.progress import counted, say, warn
from nownext_core.util.urls import Location, StorageError, Url
from nownext_service.deployment.retraining import Retraining, record_retraining
from nownext_service.offline.writing import dump_events
from nownext_service.store import open_store
from nownext_service.store.base import Store

Result = TypeVar("Result")


@dataclass(frozen=True)
class Retrainer:
    """The settings of `nownext retrain`."""

    store: str
    models_dir: Location
    items: Location | None
    item_options: ItemOptions
    history: int | None
    afresh: bool
    dry_run: bool
    device: str

    def in_store(self, work: Callable[[Store], Awaitable[Result]]) -> Result:
        """Training takes long, so no connection is kept open."""

        async def opened() -> Result:
            async with open_store(self.store, create=False) as store:
                return await work(store)

        return asyncio.run(opened())

    def run(self, model: str) -> Retraining:
        """It raises only if the result cannot be recorded."""
        with workspace(self.models_dir, model, self.in_store) as (scratch, was_killed):
            if scratch is None:
                return _result("skipped", "Another retraining of this model is running.")
            if was_killed and not self.dry_run:  # If it is killed every time, this is the only trace.
                killed = _result("failed", "A run was killed, perhaps for want of memory. Another has started.")
                self.in_store(lambda store: record_retraining(store, model, killed))
            try:
                with plain_errors():
                    result = self._retrain(model, scratch)
            except NownextError as error:
                result = _result("failed", str(error))
            except Exception as error:
                traceback.print_exc()
                result = _result("failed", f"It stopped with {type(error).__name__}. See the log of `nownext retrain`.")
            if not self.dry_run:
                self.in_store(lambda store: record_retraining(store, model, result))
            if result.result == "live":  # After a failure, the store may not be the one that knows what is needed.
                try:
                    prune(self.models_dir, model, *self.in_store(read_state), scratch)
                except StorageError as error:
                    warn(f"{error} The next run will try again to remove old bundles.")
            return result

    def _retrain(self, model: str, scratch: Path) -> Retraining:
        from nownext.retraining.candidate import FEWEST_USERS, Candidate, WorseModelError
        from nownext_training.hardware import Hardware, find_device

        deployment, workers = self.in_store(read_state)
        if deployment.models.get(model, True) is None:
            return _result("skipped", "The model has been unloaded.")
        folder, live = find_live(self.models_dir, model, deployment, workers)
        say(f"Retraining {model}, from {folder}")
        if isinstance(folder, Url):
            download_bundle(folder, scratch / "fetched", manifest_bytes(folder))
            folder = scratch / "fetched"
        card, hardware = read_manifest(folder), Hardware(find_device(self.device))
        self.in_store(lambda store: dump_events(store, scratch / "events.parquet"))
        log = open_log(scratch / "events.parquet", LogOptions(), describe=False)
        log = log.where(log.times > log.times.max() - self.history) if self.history else log
        say(log.describe())
        items = open_items(self.items, self.item_options, log, card.scorer.kind == "semantic") if self.items else None
        candidate = Candidate(folder, log, items or ItemFile(), scratch, hardware, bool(self.history))
        if candidate.users < FEWEST_USERS:
            found = f"{counted(candidate.users, 'user')} after {format_time(card.newest_event)}, not {FEWEST_USERS}"
            return _result("skipped", f"There are too few new events to judge a model on: it would have {found}.")
        if items is None:
            candidate.describe_items(self.in_store(_read_catalogue), self.afresh)
        try:
            bundle, verdict = candidate.make(self.afresh, bool(self.items or card.scorer.added))
        except WorseModelError as worse:
            return _result("worse", f"{worse} The live one stays.", worse.verdict)
        if self.dry_run:
            return _result("skipped", f"{describe(verdict)} Without --dry-run, it would go live.", verdict)
        published, expected = publish(bundle, self.models_dir, model), wanted_version(deployment, model)
        count = self.in_store(lambda store: swap(store, model, published, live, expected))
        loaded = (
            f"Loaded by {counted(count, 'worker')}." if count else "No worker is running; the next one will load it."
        )
        return _result("live", f"{describe(verdict)} {loaded}", verdict, published.bundle)


async def _read_catalogue(store: Store) -> Catalogue:
    catalogue: Catalogue = {}
    revision, page = await store.items.changed(0)
    while page:
        catalogue |= page
        revision, page = await store.items.changed(revision)
    return catalogue


def _result(
    result: Literal["live", "worse", "failed", "skipped"],
    reason: str,
    verdict: dict[str, Any] | None = None,
    bundle: str | None = None,
) -> Retraining:
    return Retraining(time=format_time(now()), result=result, reason=reason, verdict=verdict, bundle=bundle)
