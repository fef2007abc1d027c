"""Routes that tell how the service is doing."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from nownext_core.api.arrivals import ArrivalsReply
from nownext_core.api.health import HealthReply, ReadyReply
from nownext_service.errors import ApiError
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of

router = APIRouter()


@router.get("/healthz", openapi_extra=needs(Key.NONE))
async def health() -> HealthReply:
    """The process is alive."""
    return HealthReply(status="ok")


@router.get("/readyz", response_model_exclude_none=True, responses=documented(503), openapi_extra=needs(Key.NONE))
async def readiness(request: Request) -> ReadyReply:
    """It is 503 until the store is read and the wanted bundles are loaded, and during --drain.

    If the store or the journal fails later, it stays 200 and tells the problem.
    """
    worker = worker_of(request)
    if request.state.server.lame_duck:
        raise ApiError(503, "draining", "This server is about to stop.")
    if obstacle := worker.readiness.obstacle():
        raise ApiError(503, "not_ready", obstacle)
    return ReadyReply(
        status="ready",
        models={name: runner.card.version for name, runner in worker.registry.runners.items()},
        store="unavailable" if worker.link.problem else "ok",
        store_problem=worker.link.problem,
        store_lost_writes=worker.link.last_loss,
        journal=worker.journal_upkeep.state,
        journal_problem=failure.problem if (failure := worker.journaling.failure) else None,
        warnings=[warning] if (warning := worker.empty_store.warning) else None,
    )


@router.get("/arrivals", responses=documented(401, 403, 429, 503), openapi_extra=needs(Key.API))
async def get_arrivals(request: Request) -> ArrivalsReply:
    """How many events all workers accepted and rejected in the last seven days, and why."""
    return await worker_of(request).arrivals.of_all_workers()


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs(Key.NONE))
async def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    return Response(worker_of(request).metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
