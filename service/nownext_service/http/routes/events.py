"""Writing, reading, merging and erasing histories."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nownext_core.api.events import NewEvent
from nownext_core.api.fields import timezone_warning
from nownext_core.api.histories import (
    ErasedReply,
    EventsReply,
    EventsRequest,
    HistoryReply,
    MergeReply,
    MergeRequest,
    OneUser,
    Rejection,
    RejectionCode,
    StoredEvent,
    UsersReply,
    sift_events,
)
from nownext_core.data.events import DEFAULT_TYPE, is_placeholder
from nownext_core.data.history import WriteStatus
from nownext_core.errors import quoted
from nownext_service.http.errors import documented
from nownext_service.http.json_lines import EventsRoute
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.store.link import BULK_SECONDS
from nownext_service.turns import BODIES

router = APIRouter(responses=documented(401, 403, 409, 413, 422, 429, 503))

_MANY_EVENTS = 500
_LONG_HISTORY_BYTES = 8192
_USERS_TO_SUGGEST = 8
_TYPES_TO_NAME = 10
_REJECTIONS: dict[WriteStatus, RejectionCode] = {WriteStatus.TOO_OLD: "too_old", WriteStatus.ERASED: "erased"}


async def add_events(body: EventsRequest, request: Request) -> EventsReply:
    """Store events. They are stored when the reply comes. A bad event is rejected alone.

    The body may also be a bare array of events, or JSON Lines with Content-Type: application/x-ndjson.
    """
    worker = worker_of(request)
    sift = partial(sift_events, body.events)
    events, rejected = sift() if len(body.events) < _MANY_EVENTS else await BODIES.run(sift)
    statuses = await worker.intake.add(list(events.values()))
    accepted_types = []
    for (index, new), status in zip(list(events.items()), statuses, strict=True):
        if status == WriteStatus.ACCEPTED:
            accepted_types.append(new.type or DEFAULT_TYPE)
        if status in _REJECTIONS:
            rejected.append(Rejection(index=index, code=_REJECTIONS[status]))
            del events[index]
    accepted = len(accepted_types)
    reply = EventsReply(
        accepted=accepted,
        duplicates=len(events) - accepted,
        rejected=sorted(rejected, key=lambda rejection: rejection.index),
        warnings=_warnings(events, worker.intake.count_unread_types(list(events.values()))),
    )
    worker.metrics.events.labels("accepted").inc(reply.accepted)
    worker.metrics.events.labels("duplicate").inc(reply.duplicates)
    worker.metrics.events.labels("rejected").inc(len(reply.rejected))
    worker.arrivals.note(reply, accepted_types)
    return reply


router.add_api_route(
    "/events", add_events, methods=["POST"], openapi_extra=needs(Key.API), route_class_override=EventsRoute
)


def _warnings(stored: dict[int, NewEvent], unread_types: list[str]) -> list[str]:
    warnings = []
    if without_zone := [index for index, event in stored.items() if event.has_unknown_timezone]:
        warnings.append(timezone_warning(f"events.{without_zone[0]}.timezone", len(without_zone)))
    for name in unread_types[:_TYPES_TO_NAME]:
        warnings.append(f"No loaded model reads the type {quoted(name)}. Its events are stored all the same.")
    if more := unread_types[_TYPES_TO_NAME:]:
        warnings.append(f"The same holds for {len(more):,} more.")
    return warnings


@router.get("/history", response_model=HistoryReply, openapi_extra=needs(Key.API))
async def read_history(user: Annotated[OneUser, Query()], request: Request) -> Response:
    """The user's stored events, oldest first."""
    link = worker_of(request).link
    (history,) = await link.call(lambda: link.store.histories([user.user_id]), users=[user.user_id])

    def reply() -> Response:
        events = [StoredEvent.model_validate(event.as_json()) for event in history.events()]
        text = HistoryReply(user_id=user.user_id, events=events).model_dump_json(exclude_none=True)
        return Response(text, media_type="application/json")

    return reply() if len(history.packed) < _LONG_HISTORY_BYTES else await BODIES.run(reply)


@router.get("/users", openapi_extra=needs(Key.ADMIN))
async def some_users(request: Request) -> UsersReply:
    """A few users to try: the most lately active of the first that the store lists."""
    link = worker_of(request).link

    async def first_users() -> list[str]:
        async for page in link.store.scan():
            if user_ids := [user_id for user_id in page if not is_placeholder(user_id)]:
                return sorted(user_ids, key=lambda user_id: -page[user_id].newest_time)[:_USERS_TO_SUGGEST]
        return []

    return UsersReply(user_ids=await link.call(first_users, BULK_SECONDS))


@router.post("/users/merge", openapi_extra=needs(Key.API))
async def merge(body: MergeRequest, request: Request) -> MergeReply:
    """Move a visitor's events and experiment outcomes to the user that they logged in as. Repeating it is harmless."""
    worker = worker_of(request)
    await worker.recorder.try_flush()
    moved, dropped = await worker.intake.merge(body.from_user_id, body.into_user_id)
    return MergeReply(moved=moved, dropped=dropped)


@router.delete("/history", openapi_extra=needs(Key.ADMIN))
async def erase_history(user: Annotated[OneUser, Query()], request: Request) -> ErasedReply:
    """Erase the user, and the visitors merged into them. A later load or retry does not bring the events back."""
    await worker_of(request).intake.erase(user.user_id)
    return ErasedReply(erased=True)
