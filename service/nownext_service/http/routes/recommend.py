"""The request path: pick the arm, read the history, run the model, reply."""

import asyncio

from fastapi import APIRouter, Request, Response

from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History
from nownext_core.data.times import format_time, now
from nownext_core.ranking.top_k import top_k
from nownext_service.errors import documented
from nownext_service.http.routes.common import json_reply, runner_named, state_of
from nownext_service.http.schemas import RecommendReply, RecommendRequest, SimilarReply, SimilarRequest
from nownext_service.metrics import labelled
from nownext_service.model import Wish
from nownext_service.worker.worker import State

router = APIRouter(responses=documented(401, 403, 404, 413, 422, 429))


@router.post("/recommend", response_model=RecommendReply)
async def recommend(body: RecommendRequest, request: Request) -> Response:
    """The user's likeliest next items, at the request time."""
    return json_reply(await answer(state_of(request), body, request.scope["request_id"]))


async def answer(state: State, body: RecommendRequest, request_id: str) -> dict[str, object]:
    routing = state.routing
    arm = routing.arm_of(body.user_id) if body.model is None else None
    name = body.model if arm is None else routing.plan.arms[arm].model
    runner = None if name is None else runner_named(state, name)

    stored = History() if body.user_id is None else await state.link.history(body.user_id)
    history, at = _history_at_request(stored or History(), body)
    wish = Wish(body.k, body.exclude_seen, body.exclude, body.candidates, body.categories)
    source, items = await runner.recommend(history, at, wish) if runner else ("external", [])
    if runner and stored is None:
        source = "degraded"

    labelled(state.metrics.replies, name or "", source).inc()
    if arm is not None:
        if body.user_id is not None and (body.at is None if body.track is None else body.track):
            state.recorder.record(routing, arm, body.user_id, source, items, history.newest_time)
        for shadow in filter(None, map(state.registry.runners.get, routing.plan.shadow)):
            state.shadows.start(shadow, history, at, wish, items, state.in_flight)
    return {
        "request_id": request_id,
        "experiment": arm and routing.plan.name,
        "arm": arm,
        "model": name,
        "model_version": runner and runner.model.card.version,
        "source": source,
        "at": format_time(at),
        "items": items,
    }


def _history_at_request(history: History, body: RecommendRequest) -> tuple[History, int]:
    if body.history:
        inline = (Event(event.item_id, event.timestamp, event.type or DEFAULT_TYPE) for event in body.history)
        history, _ = history.merged(History.of(inline))
    if body.at is not None:
        return history.until(body.at), body.at
    return history, max(now(), history.newest_time)  # So a client's fast clock hides nothing.


@router.post("/similar", response_model=SimilarReply)
async def similar(body: SimilarRequest, request: Request) -> Response:
    """The items nearest to one item, or popular items if the model does not know it."""
    state = state_of(request)
    runner = runner_named(state, body.model or next(iter(state.routing.plan.models() or state.registry.runners), ""))
    model = runner.model
    wish = Wish(body.k, exclude=[body.item_id, *(body.exclude or ())], categories=body.categories)
    query = model.query(History(), 0, wish)
    if (number := model.number(body.item_id)) is None:
        source, items = "popular", model.popular(query, History(), wish)
    else:
        scores = await asyncio.to_thread(model.bundle.scorer.similarities, number)
        source, items = "model", model.listed(top_k(scores, wish.k, query.eligibility), History(), wish)
    return json_reply(
        {
            "request_id": request.scope["request_id"],
            "model": runner.name,
            "model_version": model.card.version,
            "source": source,
            "items": items,
        }
    )
