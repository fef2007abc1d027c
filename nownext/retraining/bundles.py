"""The bundles in --models-dir: finding the live one, adding tonight's, and removing those that nothing needs."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from nownext_core.bundle.manifest import read_manifest
from nownext_core.errors import NownextError
from nownext_service.deployment.document import FROM_FLAG, Deployment, Version
from nownext_service.models.status import WorkerStatus


@contextmanager
def workspace(models_dir: Path, model: str) -> Iterator[tuple[Path | None, bool]]:
    """An empty folder on the same disk, or None if another run has it; and whether a killed run had left it."""
    import fcntl  # Its lock ends with the process.

    with (models_dir / f".retrain-{model}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None, False
            return
        folder = models_dir / f".retrain-{model}"
        was_left = folder.exists()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder, was_left
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def find_live(
    models_dir: Path, model: str, deployment: Deployment, workers: Sequence[WorkerStatus]
) -> tuple[Path, Version]:
    """What the workers serve, or else what a new worker would. The Version is how a rollback would name it."""
    wanted, running = deployment.models.get(model), deployment.running
    served = [worker.loaded[model].version for worker in workers if model in worker.loaded]
    version = running.versions.get(model) if running else None
    if wanted:
        version = wanted.version if wanted.listed or not wanted.last_good else wanted.last_good.version
    if served:
        version = wanted.version if wanted and wanted.version in served else max(served, key=served.count)
    if version is None:
        known = {*deployment.models, *(running.versions if running else ())}
        raise NownextError(f"The store knows no model {model}. It knows: {', '.join(sorted(known)) or 'none'}.")
    own = sorted(models_dir.iterdir(), key=lambda folder: not (wanted and folder.name == wanted.bundle))
    for folder in (*own, *(Path(worker.folders[model]) for worker in workers if model in worker.folders)):
        with suppress(NownextError, OSError):
            if read_manifest(folder).version == version:
                return folder, Version(bundle=folder.name if folder in own else FROM_FLAG, version=version)
    raise NownextError(f"The live bundle of {model}, version {version}, is not in {models_dir}. Copy it there.")


def publish(bundle: Path, models_dir: Path, model: str) -> Version:
    version = read_manifest(bundle).version
    name = f"{model}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{version}"
    bundle.rename(models_dir / name)
    return Version(bundle=name, version=version)


def prune(models_dir: Path, model: str, deployment: Deployment, workers: Sequence[WorkerStatus], scratch: Path) -> None:
    """Only bundles that `publish` has named. Any model may use one, or go back to it."""
    wanted = [target for target in deployment.models.values() if target]
    named = [kept for target in wanted for kept in (target, target.last_good, *target.before) if kept]
    needed = {*(kept.version for kept in named), *(kept.bundle for kept in named)}
    needed |= {loaded.version for worker in workers for loaded in worker.loaded.values()}
    needed |= {version for worker in workers for version in worker.at_start.values()}
    for folder in list(models_dir.iterdir()):
        own = re.fullmatch(rf"{re.escape(model)}-\d{{8}}T\d{{6}}Z-([0-9a-f]{{8}})", folder.name)
        if own and needed.isdisjoint((own[1], folder.name)):
            folder.rename(scratch / folder.name)  # It goes in one step, and is deleted with the scratch folder.
