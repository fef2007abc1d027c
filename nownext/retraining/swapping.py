"""Putting a bundle live through the store, and taking it back if a worker cannot load it."""

import asyncio
from time import monotonic

from nownext_core.errors import NownextError
from nownext_core.util.progress import working
from nownext_service.deployment.document import Deployment, Version, change_deployment, read_deployment
from nownext_service.models.status import WorkerStatus, read_statuses
from nownext_service.store.base import Store

_SECONDS_TO_LOAD = 600
_SECONDS_FOR_AN_OLD_ERROR = 3  # A worker's error may still be about the bundle that was wanted before.


async def read_state(store: Store) -> tuple[Deployment, list[WorkerStatus]]:
    statuses = await read_statuses(store)
    return (await read_deployment(store))[1], statuses


def wanted_version(deployment: Deployment, model: str) -> str | None:
    wanted = deployment.models.get(model)
    return wanted.version if wanted else "unloaded" if model in deployment.models else None


def _serves(worker: WorkerStatus, model: str, target: Version) -> bool:
    loaded = worker.loaded.get(model)
    return loaded is not None and (loaded.bundle, loaded.version) == (target.bundle, target.version)


async def swap(store: Store, model: str, new: Version, live: Version, expected: str | None) -> int:
    """`expected` is the `wanted_version` from before the training. Returns how many workers serve the new bundle."""

    def want(deployment: Deployment) -> None:
        if wanted_version(deployment, model) not in (expected, new.version):
            raise NownextError("The model was swapped during the training, so the new bundle is not used.")
        deployment.want(model, new, live)

    def take_back(deployment: Deployment) -> None:
        if wanted_version(deployment, model) == new.version:
            deployment.roll_back(model)

    await change_deployment(store, want)
    started = monotonic()
    with working("Waiting for the workers"):
        while True:
            deployment, workers = await read_state(store)
            behind = [w for w in workers if not _serves(w, model, new)]
            if wanted_version(deployment, model) != new.version:
                raise NownextError("The model was swapped again before every worker had loaded the new bundle.")
            if not behind:
                return len(workers)
            errors, waited = [w.errors[model] for w in behind if model in w.errors], monotonic() - started
            if waited > (_SECONDS_FOR_AN_OLD_ERROR if errors else _SECONDS_TO_LOAD):
                await change_deployment(store, take_back)
                cause = errors[0] if errors else f"It had {_SECONDS_TO_LOAD} s."
                raise NownextError(f"A worker did not load the new bundle, so the earlier one is back. {cause}")
            await asyncio.sleep(0.25)
