"""The bundles in --models-dir: finding the live one, adding tonight's, and removing those that nothing needs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nownext_core.api.models import FROM_FLAG
from nownext_core.bundle.manifest import MANIFEST, manifest_bytes, read_checked, read_manifest
from nownext_core.bundle.transfer import download_bundle, upload_bundle
from nownext_core.errors import NownextError
from nownext_core.util.urls import Location, StorageError, Url, location
from nownext_service.deployment.document import Deployment, Version
from nownext_service.models.status import WorkerStatus


def fetch_live(
    models_dir: Location, model: str, deployment: Deployment, workers: Sequence[WorkerStatus], scratch: Path
) -> tuple[Location, Path, Version]:
    """Return where the bundle that serves is, a whole copy of it on this machine, and how a rollback would name it."""
    live = _live_version(model, deployment, workers)
    damage = []
    for folder in _places(models_dir, model, live, deployment, workers):
        if _version_of(folder) != live.version:
            continue
        try:
            local = _whole_copy(folder, scratch / "fetched")
        except StorageError:
            raise
        except NownextError as error:
            damage.append(str(error))
            continue
        return folder, local, live
    missing = f"The live bundle of {model}, version {live.version}, is not in {models_dir}. Copy it there."
    raise NownextError(damage[0] if damage else missing)


def needs_first_model(model: str, deployment: Deployment, workers: Sequence[WorkerStatus]) -> bool:
    """Return whether the workers serve a starter, and nobody has rolled back to it."""
    loaded = [worker.loaded[model] for worker in workers if model in worker.loaded]
    starters = {one.version for one in loaded if one.is_starter}
    wanted = deployment.models.get(model)
    if not starters or (wanted and wanted.undoes and wanted.version in starters):
        return False
    return _live_version(model, deployment, workers).version in starters


def _live_version(model: str, deployment: Deployment, workers: Sequence[WorkerStatus]) -> Version:
    """Return what the workers serve, or else what a new worker would."""
    loaded = [worker.loaded[model] for worker in workers if model in worker.loaded]
    served = [Version(bundle=one.bundle or FROM_FLAG, version=one.version) for one in loaded]
    wanted = deployment.models.get(model)
    if served:
        # A worker that has just started serves its --model for a moment.
        is_loading = wanted and wanted.listed and not any(model in worker.errors for worker in workers)
        return wanted.target if wanted and (wanted.target in served or is_loading) else max(served, key=served.count)
    if last := deployment.serving(model) or (wanted and wanted.target):
        return last
    running = deployment.running
    known = {*deployment.models, *(running.versions if running else ())}
    raise NownextError(f"The store knows no model {model}. It knows: {', '.join(sorted(known)) or 'none'}.")


def _places(
    models_dir: Location, model: str, live: Version, deployment: Deployment, workers: Sequence[WorkerStatus]
) -> Iterator[Location]:
    """Yield where the live bundle may be: first its own folder, and then every other one, which may hold a copy."""
    if live.bundle != FROM_FLAG:
        yield models_dir / live.bundle
    posted = [*(worker.folders for worker in workers), *(flags.folders for flags in deployment.flags)]
    yield from (location(folders[model]) for folders in posted if model in folders)
    yield from (models_dir / name for name in sorted(_names_in(models_dir)))


def _whole_copy(folder: Location, target: Path) -> Path:
    """Check every file, because a damaged copy has the version of the whole one."""
    if isinstance(folder, Url):
        download_bundle(folder, target, manifest_bytes(folder))
        return target
    manifest = read_manifest(folder)
    for name in manifest.checksums:
        read_checked(folder, manifest, name)
    return folder


def name_bundle(bundle: Path, models_dir: Location, model: str) -> Version:
    """Return a name that no folder has yet."""
    version = read_manifest(bundle).version
    taken = _names_in(models_dir)
    time = datetime.now(UTC)
    while (name := f"{model}-{time:%Y%m%dT%H%M%SZ}-{version}") in taken:  # Another service has the same events.
        time += timedelta(seconds=1)
    return Version(bundle=name, version=version)


def publish(bundle: Path, target: Location) -> None:
    if isinstance(target, Url):
        upload_bundle(bundle, target)
    else:
        bundle.rename(target)


def unneeded(names: Sequence[str], deployment: Deployment, workers: Sequence[WorkerStatus]) -> list[str]:
    """Return those of retraining's bundles that no model serves, starts with, or could go back to."""
    wanted = [target for target in deployment.models.values() if target]
    named = [kept for target in wanted for kept in (target, target.replaces, *target.before) if kept]
    versions = {kept.version for kept in named}
    versions |= {loaded.version for worker in workers for loaded in worker.loaded.values()}
    versions |= {version for worker in workers for version in worker.at_start.values()}
    versions |= {version for flags in deployment.flags for version in flags.versions.values()}
    folders = {kept.bundle for kept in named}
    return [name for name in names if name not in folders and name.rpartition("-")[2] not in versions]


def remove(folder: Location, scratch: Path) -> None:
    if isinstance(folder, Url):
        (folder / MANIFEST).remove()  # From here on it is no bundle.
        folder.remove()
    elif folder.exists():
        folder.rename(scratch / folder.name)  # It goes in one step, and is deleted with the scratch.


def _names_in(models_dir: Location) -> list[str]:
    return models_dir.names() if isinstance(models_dir, Url) else [path.name for path in models_dir.iterdir()]


def _version_of(folder: Location) -> str | None:
    try:
        return read_manifest(folder).version
    except StorageError:
        raise
    except (NownextError, OSError):
        return None
