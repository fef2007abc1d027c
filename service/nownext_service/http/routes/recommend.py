"""The request path: pick the arm, read the history, run the model, reply."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from nownext_core.api.lists import ComplementsRequest, RecommendReply, RecommendRequest, SimilarReply, SimilarRequest
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import format_time, now
from nownext_core.errors import FieldError
from nownext_core.recommend.recommender import Result
from nownext_core.recommend.request import Request as ListRequest
from nownext_core.recommend.scenarios import with_scenarios
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import default_runner, json_reply, runner_named, worker_of
from nownext_service.models.runner import Runner
from nownext_service.worker.replies import Served
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 413, 422, 429, 503))
_PLACEHOLDER_WARNING = "user_id is a placeholder, such as undefined, so no stored history was used."


@router.post("/recommend", response_model=RecommendReply, openapi_extra=needs(Key.API))
async def recommend(body: RecommendRequest, request: Request) -> Response:
    """The user's likeliest next items, at the request time."""
    return json_reply(await answer(worker_of(request), body, request.scope["request_id"]))


async def answer(worker: Worker, body: RecommendRequest, request_id: str) -> dict[str, Any]:
    if body.user_id is not None and is_placeholder(body.user_id):  # Many people share it.
        reply = await answer(worker, body.model_copy(update={"user_id": None, "track": False}), request_id)
        return {**reply, "warnings": [*reply.get("warnings", ()), _PLACEHOLDER_WARNING]}
    routing = worker.deployment.routing
    arm = routing.arm_of(body.user_id) if body.model is None else None
    name = body.model if arm is None else routing.plan.arms[arm].model
    runner = None if name is None else runner_named(worker, name)

    stored = History() if body.user_id is None else await worker.link.history(body.user_id)
    request = ListRequest.of(body, None if worker.link.failure and body.user_id is None else stored)
    result: Result = {"source": "popular", "items": []}
    if runner:
        scenarios = body.scenario, arm and routing.plan.arms[arm].scenario
        try:
            request, result = await _recommend(worker, runner, request, scenarios)
        except FieldError as error:
            again = partial(_recommend, worker, runner, request, scenarios)
            request, result = await worker.catalogue.again_if_new(error, again)
    items, source = result["items"], "external" if not runner else "degraded" if stored is None else result["source"]

    is_tracked, newest = body.at is None if body.track is None else body.track, request.history.newest_time
    scenario = body.scenario or (arm and routing.plan.arms[arm].scenario)
    worker.replies.add(Served(runner, source, is_tracked, routing, arm, scenario, body.user_id, items, now(), newest))
    if arm is not None and routing.plan.shadow:
        for shadow in filter(None, map(worker.registry.runners.get, routing.plan.shadow)):
            worker.shadows.start(shadow, request, items, worker.in_flight.now)
    return {
        "request_id": request_id,
        "experiment": arm and routing.plan.name,
        "arm": arm,
        "model": name,
        "model_version": runner and runner.card.version,
        "at": format_time(request.at),
        **result,
        "source": source,
    }


async def _recommend(
    worker: Worker, runner: Runner, request: ListRequest, scenarios: Sequence[str | None]
) -> tuple[ListRequest, Result]:
    request = with_scenarios(request, worker.catalogue.scenarios, scenarios)
    return request, await runner.recommend(request)


@router.post("/similar", response_model=SimilarReply, openapi_extra=needs(Key.API))
async def similar(body: SimilarRequest, request: Request) -> Response:
    """The items nearest to one item, or popular items if the model does not know it."""

    def ask(runner: Runner, asked: ListRequest) -> Awaitable[Result]:
        return asyncio.to_thread(runner.recommender.similar, body.item_id, asked)

    return await _answer_without_user(request, body, ask)


@router.post("/complements", response_model=SimilarReply, openapi_extra=needs(Key.API))
async def complements(body: ComplementsRequest, request: Request) -> Response:
    """What goes with a basket, or popular items if the model knows none of it."""
    return await _answer_without_user(request, body, lambda runner, asked: runner.complements(body.item_ids, asked))


async def _answer_without_user(
    request: Request, body: SimilarRequest | ComplementsRequest, ask: Callable[[Runner, ListRequest], Awaitable[Result]]
) -> Response:
    worker, asked = worker_of(request), ListRequest.without_user(body)
    runner = runner_named(worker, body.model) if body.model else default_runner(worker)
    catalogue = worker.catalogue
    result = await catalogue.with_newest_names(
        lambda: ask(runner, with_scenarios(asked, catalogue.scenarios, [body.scenario]))
    )
    about = {"request_id": request.scope["request_id"], "model": runner.name, "model_version": runner.card.version}
    return json_reply({**about, **result})
