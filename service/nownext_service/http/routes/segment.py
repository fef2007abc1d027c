"""Segment's tracking API and its webhook. Segment describes them, so they are not in our OpenAPI description."""

from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, ValidationError

from nownext_core.api.fields import MAX_LIST_LENGTH
from nownext_core.api.histories import EventsRequest, MergeRequest, Rejection
from nownext_core.api.replies import omitted_if
from nownext_service.errors import ApiError
from nownext_service.http.bodies import parse_json
from nownext_service.http.errors import invalid_body
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes import events
from nownext_service.http.routes.common import worker_of
from nownext_service.segment import Fields, events_of, merge_of

router = APIRouter(include_in_schema=False)

_Route = Literal["batch", "import", "webhook", "track", "identify", "alias", "page", "screen", "group"]


class SegmentReply(BaseModel):
    """What became of the calls. A rejection's `index` is that of its call."""

    success: bool = True
    accepted: int = 0
    duplicates: int = 0
    merged: int = 0
    ignored: int = 0
    rejected: list[Rejection] = []
    warnings: list[str] = omitted_if([])


@router.post("/segment/v1/{route}", openapi_extra=needs(Key.WRITE))
async def take_calls(route: _Route, request: Request) -> SegmentReply:
    """Store the events and make the merges, in the order of the calls. It is harmless to send them again."""
    calls = _calls(parse_json(await request.body()), route)
    found = [events_of(call) for call in calls]
    if sum(map(len, found)) > MAX_LIST_LENGTH:
        raise ApiError(422, "invalid_request", f"The calls have over {MAX_LIST_LENGTH:,} products. Send them in parts.")
    reply = SegmentReply()
    waiting: list[tuple[int, dict[str, Any]]] = []
    for index, call in enumerate(calls):
        if merge := merge_of(call):
            await _store(waiting, request, reply)
            waiting = []
            await _merge(index, merge, request, reply)
        elif found[index]:
            waiting += [(index, event) for event in found[index]]
        else:
            reply.ignored += 1
    await _store(waiting, request, reply)
    rejected = len({rejection.index for rejection in reply.rejected})
    counter = worker_of(request).metrics.segment_calls
    counter.labels("used").inc(len(calls) - reply.ignored - rejected)
    counter.labels("ignored").inc(reply.ignored)
    counter.labels("rejected").inc(rejected)
    return reply


def _calls(body: object, route: str) -> list[Fields]:
    """A body is one call, a batch, or the array of a webhook that batches."""
    if isinstance(body, dict) and "batch" not in body and route not in ("batch", "import"):
        return [{"type": route, **body}]
    batch = body.get("batch") if isinstance(body, dict) else body
    if not isinstance(batch, list):
        raise ApiError(422, "invalid_json", 'The body must be JSON: one call, or {"batch": [...]}.')
    if len(batch) > MAX_LIST_LENGTH:
        raise ApiError(422, "invalid_request", f"A batch has at most {MAX_LIST_LENGTH:,} calls.", "batch")
    context = body.get("context") if isinstance(body, dict) else None
    return [{"context": context, **call} if isinstance(call, dict) else {} for call in batch]


async def _store(numbered: list[tuple[int, dict[str, Any]]], request: Request, reply: SegmentReply) -> None:
    if not numbered:
        return
    body = EventsRequest.model_validate({"events": [event for _, event in numbered]})
    stored = await events.add_events(body, request)
    reply.accepted += stored.accepted
    reply.duplicates += stored.duplicates
    reply.rejected += [own.model_copy(update={"index": numbered[own.index][0]}) for own in stored.rejected]
    reply.warnings += [warning for warning in stored.warnings if warning not in reply.warnings]


async def _merge(index: int, fields: dict[str, Any], request: Request, reply: SegmentReply) -> None:
    """A merge that can never be made is rejected alone, or the sender would retry the whole batch."""
    link = worker_of(request).link
    try:
        body = MergeRequest.model_validate(fields)
        visitors = [body.from_user_id]
        # Sites call identify on every page.
        if await link.call(partial(link.store.merges.users_of, visitors), users=visitors) != [body.into_user_id]:
            await events.merge(body, request)
        reply.merged += 1
    except (ValidationError, ApiError) as error:
        refusal = error if isinstance(error, ApiError) else invalid_body(error)
        if refusal.status_code not in (409, 422):
            raise
        reply.rejected.append(Rejection(index=index, code="invalid_event", field=refusal.field, detail=refusal.detail))
