"""Swapping models."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import Field

from nownext_core.bundle.manifest import read_manifest
from nownext_core.errors import NownextError
from nownext_core.recommend.fields import NAME_PATTERN, Body, example
from nownext_service import limits
from nownext_service.deployment.document import Deployment, Wanted
from nownext_service.errors import ApiError
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.http.schemas import UnloadedReply
from nownext_service.models.registry import bundle_folder
from nownext_service.models.status import ModelsReply, WantedBundle, WorkerStatus, models_reply
from nownext_service.store.base import StoreError

router = APIRouter(responses=documented(401, 403, 404, 409, 413, 422, 429, 503))
ModelName = Annotated[str, Path(pattern=NAME_PATTERN)]


class SwapRequest(Body):
    """The bundle that a model is to serve."""

    model_config = example(bundle="nightly-2026-03-01")

    bundle: str = Field(pattern=limits.BUNDLE_PATTERN, description="The name of a folder in --models-dir")


@router.get("/models", openapi_extra=needs(Key.API))
async def list_models(request: Request) -> ModelsReply:
    """Wanted and loaded versions, with any load error. Without the store, it tells of one worker only."""
    worker, posted = worker_of(request), []
    with suppress(StoreError):
        posted = await worker.link.call(worker.link.store.documents.statuses)
    others = [WorkerStatus.model_validate_json(text) for text in posted]
    return models_reply(worker.deployment.current.models, worker.reporter.status(), others)


@router.put("/models/{name}", status_code=202, openapi_extra=needs(Key.ADMIN))
async def put_model(name: ModelName, body: SwapRequest, request: Request) -> WantedBundle:
    """Every worker checks and warms the bundle, then switches. GET /models shows how that went."""
    worker, version = worker_of(request), None
    try:
        folder = bundle_folder(worker.settings, body.bundle)
    except NownextError as error:
        raise ApiError(404, "unknown_bundle", str(error), "bundle") from None
    with suppress(NownextError, OSError):  # Loading it will fail too, and show the cause.
        version = read_manifest(folder).version
    wanted, registry = Wanted(bundle=body.bundle, version=version), worker.registry
    if name in registry.bundles:
        wanted.last_good = Wanted(bundle=registry.bundles[name], version=registry.runners[name].card.version)

    def want(deployment: Deployment) -> None:
        if len({name, *registry.runners, *(n for n, target in deployment.models.items() if target)}) > limits.MODELS:
            raise ApiError(409, "too_many_models", f"There are {limits.MODELS} models. Unload one first.")
        deployment.models[name] = wanted

    await worker.deployment.change(want)
    return WantedBundle(bundle=body.bundle, version=version)


@router.delete("/models/{name}", openapi_extra=needs(Key.ADMIN))
async def delete_model(name: ModelName, request: Request) -> UnloadedReply:
    """Unload a model that the experiment does not use."""
    worker = worker_of(request)

    def unload(deployment: Deployment) -> None:
        if name not in worker.registry.runners and name not in deployment.models:
            raise ApiError(404, "unknown_model", "There is no such model.")
        if deployment.running and name in deployment.running.plan().models():
            raise ApiError(409, "model_in_use", "An arm or a shadow uses this model. Change the experiment first.")
        deployment.models[name] = None

    await worker.deployment.change(unload)
    return UnloadedReply(unloaded=True)
