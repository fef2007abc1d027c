"""Writing, reading and erasing histories."""

from collections import defaultdict
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History, Outcome
from nownext_core.data.times import format_time, now
from nownext_service import limits
from nownext_service.deployment.document import read_deployment
from nownext_service.errors import documented
from nownext_service.http.routes.common import state_of
from nownext_service.http.schemas import (
    Body,
    ErasedReply,
    EventsReply,
    EventsRequest,
    HistoryReply,
    Id,
    Rejection,
    StoredEvent,
)

router = APIRouter(responses=documented(401, 403, 413, 422, 429, 503))

_REJECTIONS: dict[str, Literal["too_old", "erased"]] = {Outcome.TOO_OLD: "too_old", Outcome.ERASED: "erased"}


class OneUser(Body):
    user_id: Id


@router.post("/events")
async def add_events(body: EventsRequest, request: Request) -> EventsReply:
    """Store events. They are stored when the reply comes, and sending one twice is harmless."""
    state, arrival = state_of(request), now()
    reply = EventsReply(accepted=0, duplicates=0, rejected=[])
    by_user: dict[str, list[tuple[int, Event]]] = defaultdict(list)
    for index, new in enumerate(body.events):
        event = Event(new.item_id, arrival if new.timestamp is None else new.timestamp, new.type or DEFAULT_TYPE)
        if event.time > arrival + limits.CLOCK_LEAD:
            reply.rejected.append(Rejection(index=index, code="in_future"))
        else:
            by_user[new.user_id].append((index, event))
    for numbered in by_user.values():
        numbered.sort(key=lambda pair: pair[1].time)  # The order of the store's outcomes.

    histories = {user_id: History.of(event for _, event in numbered) for user_id, numbered in by_user.items()}
    outcomes = await state.link.call(lambda: state.link.store.add(histories))

    for user_id, numbered in by_user.items():
        for (index, event), outcome in zip(numbered, outcomes[user_id], strict=True):
            if outcome == Outcome.ACCEPTED:
                reply.accepted += 1
                state.tally.count(event.item_id, event.time)
            elif outcome == Outcome.DUPLICATE:
                reply.duplicates += 1
            else:
                reply.rejected.append(Rejection(index=index, code=_REJECTIONS[outcome]))
    reply.rejected.sort(key=lambda rejection: rejection.index)
    state.metrics.events.labels("accepted").inc(reply.accepted)
    state.metrics.events.labels("duplicate").inc(reply.duplicates)
    state.metrics.events.labels("rejected").inc(len(reply.rejected))
    return reply


@router.get("/history")
async def read_history(user: Annotated[OneUser, Query()], request: Request) -> HistoryReply:
    """The user's stored events, oldest first."""
    link = state_of(request).link
    (history,) = await link.call(lambda: link.store.histories([user.user_id]))
    events = [
        StoredEvent(item_id=event.item_id, timestamp=format_time(event.time), type=event.type)
        for event in history.events()
    ]
    return HistoryReply(user_id=user.user_id, events=events)


@router.delete("/history")
async def erase_history(user: Annotated[OneUser, Query()], request: Request) -> ErasedReply:
    """Erase the user's history, exposures and outcomes. A later load or retry does not bring their events back."""
    link = state_of(request).link
    await link.call(lambda: link.store.erase(user.user_id, now()))
    _, deployment = await link.call(lambda: read_deployment(link.store))
    for experiment_id in (*(experiment.id for experiment in deployment.experiments), *deployment.dropped):
        await link.call(partial(link.store.outcomes.forget, experiment_id, user.user_id))
    return ErasedReply(erased=True)
