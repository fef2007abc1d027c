"""One retraining of one model, from the store's events to the recorded result."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from nownext.mistakes import plain_errors
from nownext.retraining.bundles import fetch_live, name_bundle, publish, remove, unneeded
from nownext.retraining.gate import lack_for_first_model, too_few_events
from nownext.retraining.reading import read_events
from nownext.retraining.reporting import report_end, reporting
from nownext.retraining.swapping import read_state, swap, wanted_version
from nownext.retraining.workspace import workspace
from nownext.workflows import open_items
from nownext_core.api.models import Retraining, RetrainingResult
from nownext_core.bundle.manifest import read_manifest
from nownext_core.data.log import Log
from nownext_core.data.times import format_time, now
from nownext_core.errors import NownextError, SmallLogError
from nownext_core.logs.options import ItemOptions
from nownext_core.util.progress import counted, say, stage, warn
from nownext_core.util.urls import Location, StorageError
from nownext_service.deployment.retraining import (
    change_ledger,
    forget_loads,
    read_loads,
    read_retrainings,
    record_retraining,
)
from nownext_service.journal.ownership import Journals
from nownext_service.offline.loading import read_stored_items
from nownext_service.store import open_store
from nownext_service.store.base import Store

if TYPE_CHECKING:  # It loads PyTorch, which a run that waits for its time does not need.
    from nownext.retraining.candidate import Candidate

Value = TypeVar("Value")


@dataclass(frozen=True)
class Retrainer:
    """The settings of `nownext retrain`."""

    store: str
    models_dir: Location
    items: Location | None = None
    item_options: ItemOptions = field(default_factory=ItemOptions)
    history: int | None = None
    dry_run: bool = False
    device: str = "cpu"
    journals: Journals | None = None

    def in_store(self, work: Callable[[Store], Awaitable[Value]]) -> Value:
        """Training takes long, so no connection is kept open."""

        async def opened() -> Value:
            async with open_store(self.store, create=False) as store:
                return await work(store)

        return asyncio.run(opened())

    def run(self, model: str) -> Retraining:
        """It raises only if the result cannot be recorded."""
        with workspace(self.models_dir, model, self.in_store) as (scratch, was_killed):
            if scratch is None:
                return _result("skipped", "Another retraining of this model is running.")
            if not self.dry_run:
                self._note_the_run_before(model, was_killed)
            try:
                with plain_errors(), nullcontext() if self.dry_run else reporting(model, self.in_store):
                    result = self._retrain(model, scratch)
            except NownextError as error:
                result = _result("failed", str(error))
            except Exception as error:
                traceback.print_exc()
                result = _result("failed", f"It stopped with {type(error).__name__}. See the log of `nownext retrain`.")
            if not self.dry_run:
                self.in_store(partial(_record, model=model, result=result))
            if result.result == "live":  # After a failure, the store may not be the one that knows what is needed.
                self._prune(model, scratch)
            return result

    def _note_the_run_before(self, model: str, was_killed: bool) -> None:
        last = self.in_store(read_retrainings).get(model)
        if last and last.bundle:  # Version 0.2 kept no ledger. Only this bundle is sure to be the store's own.
            self.in_store(partial(change_ledger, model=model, add=[last.bundle]))
        if was_killed:  # If it is killed every time, this is the only trace.
            killed = _result("failed", "A run was killed, perhaps for want of memory. Another has started.")
            self.in_store(lambda store: record_retraining(store, model, killed))

    def _retrain(self, model: str, scratch: Path) -> Retraining:
        deployment, workers = self.in_store(read_state)
        if deployment.models.get(model, True) is None:
            return _result("skipped", "The model has been unloaded.")
        if not (self.dry_run or all(worker.has_models_dir for worker in workers)):
            raise NownextError("A server cannot load a new model, because it was started without --models-dir.")
        place, folder, live = fetch_live(self.models_dir, model, deployment, workers, scratch)
        is_starter = read_manifest(folder).is_starter
        if not is_starter:  # A starter's events are counted often, and it waits all the while.
            say(f"Retraining {model}, from {place}")
            stage.text = "Reading the events."
        try:
            log = self.in_store(partial(read_events, journals=self.journals))
        except SmallLogError:
            if not is_starter:
                raise
            return _result("waiting", too_few_events(0))
        # A log that is most of the store replaces a sample, or another shop's events.
        is_first = is_starter or 2 * self.in_store(read_loads).get(model, 0) > len(log)
        if is_first and (lack := lack_for_first_model(log)):
            return _result("waiting", lack)
        with_defaults = is_starter or live.bundle in self.in_store(partial(change_ledger, model=model)).with_defaults
        candidate = self._candidate(folder, log, scratch, with_defaults=with_defaults)
        del log  # The candidate may have a copy.
        outcome = candidate.make_first() if is_first else candidate.make()
        if outcome.bundle is None:
            return _result(outcome.result, outcome.reason, outcome.verdict)
        if self.dry_run:
            return _result("skipped", f"{outcome.reason} Without --dry-run, it would go live.", outcome.verdict)
        new = name_bundle(outcome.bundle, self.models_dir, model)
        # The ledger comes first, so that a later run removes an upload that broke off.
        self.in_store(partial(change_ledger, model=model, add=[new.bundle], with_defaults=with_defaults))
        stage.text = "Swapping the new model in."
        publish(outcome.bundle, self.models_dir / new.bundle)
        count = self.in_store(lambda store: swap(store, model, new, live, wanted_version(deployment, model)))
        loaded = (
            f"Loaded by {counted(count, 'worker')}." if count else "No worker is running; the next one will load it."
        )
        return _result("live", f"{outcome.reason} {loaded}", outcome.verdict, new.bundle)

    def _candidate(self, live_folder: Path, log: Log, scratch: Path, *, with_defaults: bool) -> "Candidate":
        stage.text = "Reading the items."
        from nownext.retraining.candidate import Candidate
        from nownext.retraining.items import gather_items, without_stray_ids
        from nownext_core.bundle.bundle import Bundle
        from nownext_training.hardware import Hardware, find_device

        hardware = Hardware(find_device(self.device))
        live = Bundle(live_folder)
        scorer = live.card.scorer
        if scorer.kind == "semantic" and scorer.text_model is None and self.items is None:
            raise NownextError("This model's semantic ids are made from vectors. Pass --items FILE with those.")
        say(log.describe())
        file = open_items(self.items, self.item_options, log, scorer.kind == "semantic") if self.items else None
        items = gather_items(live, self.in_store(read_stored_items), file, log)
        # Records from PUT /items alone are not the whole range, even if they cover the bestsellers.
        had_file = live.catalogue_ids is not None or self.in_store(lambda store: store.has_item_file())
        return Candidate(
            live=live,
            live_folder=live_folder,
            log=without_stray_ids(log, live, items),
            items=items,
            scratch=scratch,
            hardware=hardware,
            history=self.history,
            has_texts=file is not None,
            has_whole_range=file is not None or had_file,
            with_defaults=with_defaults,
        )

    def _prune(self, model: str, scratch: Path) -> None:
        own = self.in_store(partial(change_ledger, model=model)).bundles.get(model, [])
        for name in unneeded(own, *self.in_store(read_state)):
            try:
                remove(self.models_dir / name, scratch)
            except (StorageError, OSError) as error:
                warn(f"{error} The next run will try again to remove {name}.")
            else:
                self.in_store(partial(change_ledger, model=model, remove=[name]))


async def _record(store: Store, model: str, result: Retraining) -> None:
    await report_end(store, model, result)
    await record_retraining(store, model, result)
    await forget_loads(store, model)


def _result(
    result: RetrainingResult, reason: str, verdict: dict[str, Any] | None = None, bundle: str | None = None
) -> Retraining:
    return Retraining(time=format_time(now()), result=result, reason=reason, verdict=verdict, bundle=bundle)
