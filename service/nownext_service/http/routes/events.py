"""Writing, reading, merging and erasing histories."""

from collections import defaultdict
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from nownext_core.data.events import Event
from nownext_core.data.history import History, WriteStatus
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.recommend.fields import Body, Id
from nownext_service.deployment.document import read_deployment
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.http.schemas import (
    ErasedReply,
    EventsReply,
    EventsRequest,
    HistoryReply,
    MergeReply,
    MergeRequest,
    Rejection,
    StoredEvent,
    UsersReply,
)
from nownext_service.merging import merge_users
from nownext_service.store.link import BULK_SECONDS

router = APIRouter(responses=documented(401, 403, 409, 413, 422, 429, 503))

_USERS_TO_SUGGEST = 8
_REJECTIONS: dict[str, Literal["too_old", "erased"]] = {WriteStatus.TOO_OLD: "too_old", WriteStatus.ERASED: "erased"}


class OneUser(Body):
    """The user that a request is about."""

    user_id: Id


@router.post("/events", openapi_extra=needs(Key.API))
async def add_events(body: EventsRequest, request: Request) -> EventsReply:
    """Store events. They are stored when the reply comes, and sending one twice is harmless."""
    worker, arrival = worker_of(request), now()
    reply = EventsReply(accepted=0, duplicates=0, rejected=[])
    by_user: dict[str, list[tuple[int, Event]]] = defaultdict(list)
    for index, new in enumerate(body.events):
        event = new.event_at(arrival if new.timestamp is None else new.timestamp)
        if event.time > arrival + CLOCK_LEAD:
            reply.rejected.append(Rejection(index=index, code="in_future"))
        else:
            by_user[new.user_id].append((index, event))
    for numbered in by_user.values():
        numbered.sort(key=lambda pair: pair[1].time)  # The order of the store's statuses.

    histories = {user_id: History.of(event for _, event in numbered) for user_id, numbered in by_user.items()}
    statuses = await worker.link.call(lambda: worker.link.store.add(histories), users=histories)

    for user_id, numbered in by_user.items():
        stored = []  # Duplicates too: the reply to their first write may have been lost. The counts take each once.
        for (index, event), status in zip(numbered, statuses[user_id], strict=True):
            if status in _REJECTIONS:
                reply.rejected.append(Rejection(index=index, code=_REJECTIONS[status]))
            else:
                stored.append(event)
        reply.accepted += statuses[user_id].count(WriteStatus.ACCEPTED)
        reply.duplicates += statuses[user_id].count(WriteStatus.DUPLICATE)
        worker.recent.note(user_id, stored)
    reply.rejected.sort(key=lambda rejection: rejection.index)
    worker.metrics.events.labels("accepted").inc(reply.accepted)
    worker.metrics.events.labels("duplicate").inc(reply.duplicates)
    worker.metrics.events.labels("rejected").inc(len(reply.rejected))
    return reply


@router.get("/history", response_model_exclude_none=True, openapi_extra=needs(Key.API))
async def read_history(user: Annotated[OneUser, Query()], request: Request) -> HistoryReply:
    """The user's stored events, oldest first."""
    link = worker_of(request).link
    (history,) = await link.call(lambda: link.store.histories([user.user_id]), users=[user.user_id])
    events = [StoredEvent.model_validate(event.as_json()) for event in history.events()]
    return HistoryReply(user_id=user.user_id, events=events)


@router.get("/users", openapi_extra=needs(Key.ADMIN))
async def some_users(request: Request) -> UsersReply:
    """A few users to try: the most lately active of the first that the store lists."""
    link = worker_of(request).link

    async def first_users() -> list[str]:
        async for page in link.store.scan():
            if page:
                return sorted(page, key=lambda user_id: -page[user_id].newest_time)[:_USERS_TO_SUGGEST]
        return []

    return UsersReply(user_ids=await link.call(first_users, BULK_SECONDS))


@router.post("/users/merge", openapi_extra=needs(Key.API))
async def merge(body: MergeRequest, request: Request) -> MergeReply:
    """Move a visitor's events and experiment outcomes to the user that they logged in as. Repeating it is harmless."""
    worker = worker_of(request)
    await worker.recorder.try_flush()
    work = partial(merge_users, worker.link.store, body.from_user_id, body.into_user_id)
    return MergeReply(moved=await worker.link.call(work, BULK_SECONDS))


@router.delete("/history", openapi_extra=needs(Key.ADMIN))
async def erase_history(user: Annotated[OneUser, Query()], request: Request) -> ErasedReply:
    """Erase the user's events, counts, exposures and outcomes. A later load or retry does not bring the events back."""
    link = worker_of(request).link
    await link.call(lambda: link.store.erase(user.user_id, now()), BULK_SECONDS)
    _, deployment = await link.call(lambda: read_deployment(link.store))
    for experiment_id in (*(experiment.id for experiment in deployment.experiments), *deployment.dropped):
        await link.call(partial(link.store.outcomes.forget, experiment_id, user.user_id))
    return ErasedReply(erased=True)
