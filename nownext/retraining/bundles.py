"""The bundles in --models-dir: finding the live one, adding tonight's, and removing those that nothing needs."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from nownext_core.bundle.manifest import MANIFEST, read_manifest
from nownext_core.bundle.transfer import upload_bundle
from nownext_core.errors import NownextError
from nownext_core.util.urls import Location, StorageError, Url, location
from nownext_service.deployment.document import FROM_FLAG, Deployment, Version
from nownext_service.models.status import WorkerStatus


def find_live(
    models_dir: Location, model: str, deployment: Deployment, workers: Sequence[WorkerStatus]
) -> tuple[Location, Version]:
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
    for name in sorted(_names_in(models_dir), key=lambda name: not (wanted and name == wanted.bundle)):
        if _version_of(models_dir / name) == version:
            return models_dir / name, Version(bundle=name, version=version)
    for folder in {location(worker.folders[model]) for worker in workers if model in worker.folders}:
        if _version_of(folder) == version:
            return folder, Version(bundle=FROM_FLAG, version=version)
    raise NownextError(f"The live bundle of {model}, version {version}, is not in {models_dir}. Copy it there.")


def publish(bundle: Path, models_dir: Location, model: str) -> Version:
    version = read_manifest(bundle).version
    name = f"{model}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{version}"
    if isinstance(models_dir, Url):
        upload_bundle(bundle, models_dir / name)
    else:
        bundle.rename(models_dir / name)
    return Version(bundle=name, version=version)


def prune(
    models_dir: Location, model: str, deployment: Deployment, workers: Sequence[WorkerStatus], scratch: Path
) -> None:
    """Only bundles that `publish` has named. Any model may use one, or go back to it."""
    wanted = [target for target in deployment.models.values() if target]
    named = [kept for target in wanted for kept in (target, target.last_good, *target.before) if kept]
    needed = {*(kept.version for kept in named), *(kept.bundle for kept in named)}
    needed |= {loaded.version for worker in workers for loaded in worker.loaded.values()}
    needed |= {version for worker in workers for version in worker.at_start.values()}
    for name in _names_in(models_dir):
        own = re.fullmatch(rf"{re.escape(model)}-\d{{8}}T\d{{6}}Z-([0-9a-f]{{8}})", name)
        if own and needed.isdisjoint((own[1], name)):
            if isinstance(models_dir, Url):
                (models_dir / name / MANIFEST).remove()  # From here on it is no bundle.
                (models_dir / name).remove()
            else:
                (models_dir / name).rename(scratch / name)  # It goes in one step, and is deleted with the scratch.


def _names_in(models_dir: Location) -> list[str]:
    return models_dir.names() if isinstance(models_dir, Url) else [path.name for path in models_dir.iterdir()]


def _version_of(folder: Location) -> str | None:
    try:
        return read_manifest(folder).version
    except StorageError:
        raise
    except (NownextError, OSError):
        return None
