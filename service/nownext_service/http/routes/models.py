"""Swapping models, and seeing how they do."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Request

from nownext_core.api.fields import NAME_PATTERN
from nownext_core.api.models import BundlesReply, ModelsReply, RollbackRequest, SwapReply, SwapRequest, UnloadedReply
from nownext_core.bundle.manifest import read_manifest
from nownext_core.errors import NownextError
from nownext_core.util.urls import StorageError
from nownext_service import limits
from nownext_service.deployment.document import Deployment, Version, model_tag, read_deployment
from nownext_service.deployment.progress import read_progress
from nownext_service.deployment.retraining import read_retrainings
from nownext_service.errors import ApiError
from nownext_service.http.conditions import IfMatch, IfNoneMatch, require_match, require_no_match
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.models.descriptions import bundles_in
from nownext_service.models.known_items import share_of_bundle, share_warnings
from nownext_service.models.status import models_reply, read_statuses
from nownext_service.store.base import StoreError
from nownext_service.turns import quick_turns
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 409, 413, 422, 429, 503))
ModelName = Annotated[str, Path(pattern=NAME_PATTERN)]


@router.get("/models", openapi_extra=needs(Key.API))
async def list_models(request: Request) -> ModelsReply:
    """Wanted and loaded versions, with any load error. Without the store, it tells of one worker only."""
    worker = worker_of(request)
    posted = []
    progress = {}
    retrainings = worker.reporter.retrainings
    is_complete = False
    with suppress(StoreError):
        await worker.deployment.refresh()
        posted = await worker.link.call(lambda: read_statuses(worker.link.store))
        retrainings = await worker.link.call(lambda: read_retrainings(worker.link.store))
        progress = await worker.link.call(lambda: read_progress(worker.link.store))
        is_complete = True
    wanted = worker.deployment.current.models
    return models_reply(wanted, worker.reporter.status(), posted, retrainings, progress, is_complete=is_complete)


@router.get("/bundles", openapi_extra=needs(Key.ADMIN))
async def list_bundles(request: Request) -> BundlesReply:
    """The bundles in --models-dir, newest first."""
    worker = worker_of(request)
    return await worker.registry.sources.look(lambda: bundles_in(worker.settings.models_dir))


@router.put("/models/{name}", status_code=202, responses=documented(412), openapi_extra=needs(Key.ADMIN))
async def put_model(
    name: ModelName, body: SwapRequest, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> SwapReply:
    """Every worker checks and warms the bundle, then switches. GET /models shows how that went."""
    worker = worker_of(request)
    reply, registry = await _looked_at(worker, name, Version(bundle=body.bundle, version=None)), worker.registry

    def want(deployment: Deployment) -> None:
        tag = _stored_tag(worker, deployment, name)
        require_match(if_match, tag)
        require_no_match(if_none_match, tag)
        if len({name, *registry.runners, *(n for n, target in deployment.models.items() if target)}) > limits.MODELS:
            raise ApiError(409, "too_many_models", f"There are {limits.MODELS} models. Unload one first.")
        deployment.want(name, Version(bundle=reply.bundle, version=reply.version), registry.serving(name))

    await worker.deployment.change(want)
    return reply


def _stored_tag(worker: Worker, deployment: Deployment, name: str) -> str | None:
    """Return None if there is no such model."""
    wanted = deployment.models.get(name)
    is_from_flag = name not in deployment.models and name in worker.registry.runners
    return model_tag(wanted) if wanted or is_from_flag else None


@router.post("/models/{name}/rollback", status_code=202, openapi_extra=needs(Key.ADMIN))
async def roll_back(name: ModelName, request: Request, body: RollbackRequest | None = None) -> SwapReply:
    """Go back to the bundle before, or call off a swap that has not worked. Each further call goes one further back."""
    worker = worker_of(request)
    _, seen = await worker.link.call(lambda: read_deployment(worker.link.store))
    if name not in worker.registry.runners and not seen.models.get(name):
        raise ApiError(404, "unknown_model", "There is no such model.")
    _require_leaving(seen, name, body)
    earlier = seen.roll_back(name)
    reply = await _looked_at(worker, name, earlier)
    if reply.version != earlier.version:
        raise ApiError(409, "bundle_changed", f"The earlier bundle, {earlier.bundle}, is no longer as it was.")

    def go_back(deployment: Deployment) -> None:
        _require_leaving(deployment, name, body)
        if deployment.roll_back(name) != earlier:
            raise ApiError(409, "stale_revision", "The model has just changed. Look at GET /models first.")

    await worker.deployment.change(go_back)
    return reply


def _require_leaving(deployment: Deployment, name: str, asked: RollbackRequest | None) -> None:
    wanted = deployment.models.get(name)
    present = wanted.target if wanted else deployment.serving(name)
    if asked is None or present is None or asked == RollbackRequest():
        return
    detail = f"The model has {present.bundle}, version {present.version}, so nothing was changed."
    if wanted and wanted.undoes != present and _names(asked, wanted.undoes):
        raise ApiError(409, "already_rolled_back", f"This rollback has been done. {detail}", "from_version")
    if not _names(asked, present):
        raise ApiError(409, "stale_revision", detail, "from_version")


def _names(asked: RollbackRequest, bundle: Version | None) -> bool:
    """Return whether this is the bundle that the caller means to leave."""
    if bundle is None:
        return False
    return asked.from_version in (None, bundle.version) and asked.from_bundle in (None, bundle.bundle)


async def _looked_at(worker: Worker, name: str, target: Version) -> SwapReply:
    def look() -> SwapReply:
        version = share = None
        folder = worker.registry.sources.readable(name, target)
        try:
            version = (manifest := read_manifest(folder)).version
            share = share_of_bundle(worker.registry.indexes.newest_items, folder, manifest)
        except (NownextError, OSError) as error:  # Loading it will fail too, and show the cause.
            if version is None and isinstance(error, StorageError):
                raise
        return SwapReply(bundle=target.bundle, version=version, warnings=share_warnings(share))

    try:
        with quick_turns():
            return await worker.registry.sources.look(look)
    except NownextError as error:
        raise ApiError(404, "unknown_bundle", str(error), "bundle") from None


@router.delete("/models/{name}", responses=documented(412), openapi_extra=needs(Key.ADMIN))
async def delete_model(name: ModelName, request: Request, if_match: IfMatch = None) -> UnloadedReply:
    """Unload a model that the experiment does not use."""
    worker = worker_of(request)

    def unload(deployment: Deployment) -> None:
        if name not in worker.registry.runners and name not in deployment.models:
            raise ApiError(404, "unknown_model", "There is no such model.")
        require_match(if_match, _stored_tag(worker, deployment, name))
        if deployment.running and name in deployment.running.plan().models():
            raise ApiError(409, "model_in_use", "An arm or a shadow uses this model. Change the experiment first.")
        deployment.models[name] = None

    await worker.deployment.change(unload)
    return UnloadedReply(unloaded=True)
