"""The request path: pick the arm, read the history, run the model, reply."""

import asyncio

from fastapi import APIRouter, Request, Response

from nownext_core.data.history import History
from nownext_core.data.times import format_time
from nownext_core.recommend.request import Request as ListRequest
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import json_reply, runner_named, worker_of
from nownext_service.http.schemas import RecommendReply, RecommendRequest, SimilarReply, SimilarRequest
from nownext_service.metrics import labelled
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 413, 422, 429))


@router.post("/recommend", response_model=RecommendReply, openapi_extra=needs(Key.API))
async def recommend(body: RecommendRequest, request: Request) -> Response:
    """The user's likeliest next items, at the request time."""
    return json_reply(await answer(worker_of(request), body, request.scope["request_id"]))


async def answer(worker: Worker, body: RecommendRequest, request_id: str) -> dict[str, object]:
    routing = worker.deployment.routing
    arm = routing.arm_of(body.user_id) if body.model is None else None
    name = body.model if arm is None else routing.plan.arms[arm].model
    runner = None if name is None else runner_named(worker, name)

    stored = History() if body.user_id is None else await worker.link.history(body.user_id)
    request = ListRequest.of(body, None if worker.link.failure and body.user_id is None else stored)
    ordered_by, items = await runner.recommend(request) if runner else ("external", [])
    source = "degraded" if runner and stored is None else ordered_by

    labelled(worker.metrics.replies, name or "", source).inc()
    if arm is not None:
        if body.user_id is not None and (body.at is None if body.track is None else body.track):
            worker.recorder.record(routing, arm, body.user_id, source, items, request.history.newest_time)
        for shadow in filter(None, map(worker.registry.runners.get, routing.plan.shadow)):
            worker.shadows.start(shadow, request, items, worker.in_flight.now)
    return {
        "request_id": request_id,
        "experiment": arm and routing.plan.name,
        "arm": arm,
        "model": name,
        "model_version": runner and runner.card.version,
        "source": source,
        "at": format_time(request.at),
        "items": items,
    }


@router.post("/similar", response_model=SimilarReply, openapi_extra=needs(Key.API))
async def similar(body: SimilarRequest, request: Request) -> Response:
    """The items nearest to one item, or popular items if the model does not know it."""
    worker = worker_of(request)
    names = worker.deployment.routing.plan.models() or worker.registry.runners
    runner = runner_named(worker, body.model or next(iter(names), ""))
    result = await asyncio.to_thread(runner.recommender.similar, body)
    about = {"request_id": request.scope["request_id"], "model": runner.name, "model_version": runner.card.version}
    return json_reply(about | result._asdict())
