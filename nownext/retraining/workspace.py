"""A scratch folder for one retraining, and keeping other runs off the same model."""

import secrets
import shutil
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from nownext_core.errors import NownextError
from nownext_core.util.repeating import repeating
from nownext_core.util.urls import Location
from nownext_service.deployment.leases import LEASE_SECONDS, end_lease, take_lease
from nownext_service.deployment.retraining import change_ledger
from nownext_service.store.base import Store

InStore = Callable[[Callable[[Store], Awaitable[Any]]], Any]
Workspace = tuple[Path | None, bool]


def workspace(models_dir: Location, model: str, in_store: InStore) -> AbstractContextManager[Workspace]:
    """Yield an empty folder, or None if another run has this store's model; and whether the run before was killed."""
    name = f"retrain-{model}.{in_store(partial(change_ledger, model=model)).tag}"
    if not isinstance(models_dir, Path):
        return _leased(name, in_store)
    _remove_untagged(models_dir / f".retrain-{model}")
    return _locked(models_dir / f".{name}")


@contextmanager
def _locked(folder: Path) -> Iterator[Workspace]:
    """The folder is on the bundles' disk, so that a new bundle can be moved there in one step."""
    import fcntl  # Its lock ends with the process.

    with Path(f"{folder}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None, False
            return
        was_left = folder.exists()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder, was_left
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _remove_untagged(folder: Path) -> None:
    """Remove what a killed run of version 0.2 left. It holds a dump, which may have users who were erased since."""
    if folder.exists():
        with _locked(folder):
            pass


@contextmanager
def _leased(name: str, in_store: InStore) -> Iterator[Workspace]:
    """Runs on other machines share only the store. If a lease lapses, the swap still lets only one run go live."""
    owner = secrets.token_hex(8)
    take = partial(take_lease, name=name, owner=owner)
    is_ours, had_lapsed = in_store(take)
    if not is_ours:
        yield None, False
        return

    def renew() -> None:
        with suppress(NownextError):
            in_store(take)

    try:
        with repeating(renew, LEASE_SECONDS / 6):
            for left in Path(gettempdir()).glob(f"nownext-{name}-*"):
                shutil.rmtree(left, ignore_errors=True)
            with TemporaryDirectory(prefix=f"nownext-{name}-") as folder:
                yield Path(folder), had_lapsed
    finally:
        with suppress(NownextError):
            in_store(partial(end_lease, name=name, owner=owner))
