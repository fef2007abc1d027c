"""The request path: pick the arm, read the history, run the model, reply."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from nownext_core.api.lists import ComplementsRequest, RecommendReply, RecommendRequest, SimilarReply, SimilarRequest
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import format_time, now_in_microseconds
from nownext_core.errors import FieldError
from nownext_core.recommend.recommender import Result
from nownext_core.recommend.request import Request as ListRequest
from nownext_core.recommend.scenarios import find_scenarios
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.large_bodies import LargeBodyRoute
from nownext_service.http.routes.common import default_runner, json_reply, runner_named, worker_of
from nownext_service.models.runner import Runner
from nownext_service.turns import BODIES
from nownext_service.worker.replies import Served
from nownext_service.worker.worker import Worker

router = APIRouter(route_class=LargeBodyRoute, responses=documented(401, 403, 404, 413, 422, 429, 503))
_MOST_SENT_EVENTS_ON_THE_LOOP = 500
_PLACEHOLDER_WARNING = "user_id is a placeholder, such as undefined, so no stored history was used."


@router.post("/recommend", response_model=RecommendReply, openapi_extra=needs(Key.API))
async def recommend(body: RecommendRequest, request: Request) -> Response:
    """The user's likeliest next items, at the request time."""
    return json_reply(await answer(worker_of(request), body, request.scope["request_id"]))


@router.post("/similar", response_model=SimilarReply, openapi_extra=needs(Key.API))
async def similar(body: SimilarRequest, request: Request) -> Response:
    """The items nearest to one item. If the model does not know it: the user's next items, or popular ones."""
    return json_reply(await answer(worker_of(request), body, request.scope["request_id"], "/similar"))


@router.post("/complements", response_model=SimilarReply, openapi_extra=needs(Key.API))
async def complements(body: ComplementsRequest, request: Request) -> Response:
    """What goes with a basket. If the model knows none of it: the user's next items, or popular ones."""
    return json_reply(await answer(worker_of(request), body, request.scope["request_id"], "/complements"))


async def answer(
    worker: Worker,
    body: RecommendRequest | SimilarRequest | ComplementsRequest,
    request_id: str,
    route: str = "/recommend",
) -> dict[str, Any]:
    has_placeholder = body.user_id is not None and is_placeholder(body.user_id)  # Many people share such an id.
    user_id = None if has_placeholder else body.user_id
    is_next_items = type(body) is RecommendRequest
    routing = worker.deployment.routing
    arm = routing.arm_of(user_id) if body.model is None and (is_next_items or user_id is not None) else None
    if arm is None:
        runner: Runner | None = runner_named(worker, body.model) if body.model else default_runner(worker)
    else:
        name = routing.plan.arms[arm].model
        runner = None if name is None else runner_named(worker, name)
    arm_scenario = arm and routing.plan.arms[arm].scenario

    stored = History() if user_id is None else await worker.link.history(user_id)
    is_store_away = stored is None or (user_id is None and worker.link.failure)

    async def ask() -> tuple[ListRequest, Result]:
        scenarios = find_scenarios(worker.catalogue.scenarios, [body.scenario, arm_scenario]) if runner else ()
        if isinstance(body, RecommendRequest):
            join = partial(ListRequest.for_user, body, None if is_store_away else stored, scenarios)
        else:
            join = partial(
                ListRequest.for_items, body, scenarios, None if body.user_id is None else stored or History()
            )
        request = await BODIES.run(join) if len(body.history or ()) > _MOST_SENT_EVENTS_ON_THE_LOOP else join()
        return request, await runner.answer(request) if runner else {"source": "popular", "items": []}

    try:
        request, result = await ask()
    except FieldError as error:
        request, result = await worker.catalogue.again_if_new(error, ask)
    if has_placeholder:
        result["warnings"] = [*result.get("warnings", ()), _PLACEHOLDER_WARNING]
    items = result["items"]
    source = "external" if not runner else "degraded" if stored is None else result["source"]

    is_for_now = not isinstance(body, RecommendRequest) or body.at is None
    is_tracked = not has_placeholder and (is_for_now if body.track is None else body.track)
    scenario = body.scenario or arm_scenario
    time = now_in_microseconds()
    newest = request.history.newest_time
    worker.replies.add(
        Served(route, runner, source, request_id, is_tracked, routing, arm, scenario, user_id, items, time, newest)
    )
    if is_next_items and arm is not None and routing.plan.shadow:
        for shadow in filter(None, map(worker.registry.runners.get, routing.plan.shadow)):
            worker.shadows.start(shadow, request, items, worker.in_flight.now)
    reply = {
        "request_id": request_id,
        "experiment": arm and routing.plan.name,
        "arm": arm,
        "model": runner and runner.name,
        "model_version": runner and runner.card.version,
        "at": format_time(request.at),
        **result,
        "source": source,
    }
    if not is_next_items:
        del reply["at"]
    return reply
