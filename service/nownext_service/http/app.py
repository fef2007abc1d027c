"""The ASGI application of one worker."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from nownext_service.http.errors import add_error_handlers
from nownext_service.http.fast_path import FastPath
from nownext_service.http.keys import RouteKeys
from nownext_service.http.middleware import Middleware
from nownext_service.http.public import routes as public_routes
from nownext_service.http.public.access import PublicAccess
from nownext_service.http.routes import (
    console,
    docs,
    events,
    experiment,
    health,
    items,
    journal,
    models,
    recommend,
    scenarios,
    script,
    segment,
)
from nownext_service.metrics import Metrics
from nownext_service.settings import ServeSettings
from nownext_service.worker.worker import Worker


def create_app(settings: ServeSettings) -> ASGIApp:
    """The models are loaded and warm when this returns."""
    threadpool_limits(settings.threads)  # NumPy's BLAS would take every core of the host.
    metrics = Metrics(settings.metrics_folder)
    worker = Worker(settings, metrics)
    subjects = recommend, events, items, scenarios, experiment, models, journal, health, console, docs, script, segment
    routers = [subject.router for subject in subjects]
    keys = RouteKeys((route for router in routers for route in router.routes), open_paths=["/openapi.json"])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, FastPath]]:
        async with worker.running():
            yield {"fast_path": FastPath(worker, keys)}  # uvicorn passes it to each connection's Protocol.

    api = _application(
        worker,
        routers,
        title="nownext",
        summary="Next-item recommendations that know what time it is",
        version=version("nownext"),
        lifespan=lifespan,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
    )
    public_api = _application(worker, [public_routes.router], openapi_url=None)
    public_routes.hide_causes(public_api)
    public_api.state.access = public = PublicAccess(settings)
    schema = api.openapi()
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"key": []}, {}]
    gc.freeze()  # A full collection over all that was imported would stall requests for tens of milliseconds.
    gc.set_threshold(20_000)  # Requests in flight hold thousands of objects, and next to no cycles.
    app = Middleware(api, public_api, public, worker, keys)
    if not settings.origins:
        return app
    headers = ["Authorization", "Content-Type"]
    return CORSMiddleware(
        app, settings.origins, ["GET", "POST"], headers, expose_headers=["X-Request-Id", "Retry-After"]
    )


def _application(worker: Worker, routers: list[APIRouter], **options: Any) -> FastAPI:
    api = FastAPI(
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        **options,
    )
    api.state.worker = worker
    for router in routers:
        api.include_router(router)
    add_error_handlers(api)
    return api
