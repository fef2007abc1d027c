"""The five routes that a page has. Each checks the request, and passes it on to the route of the same name."""

from collections.abc import Collection
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import BaseModel, ValidationError

from nownext_core.api.histories import EventsReply, EventsRequest, MergeReply, MergeRequest
from nownext_core.api.lists import ComplementsRequest, RecommendRequest, SimilarRequest
from nownext_core.data.events import is_placeholder
from nownext_core.errors import FieldError, quoted
from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.http.bodies import parse_json
from nownext_service.http.errors import error_response, invalid_body
from nownext_service.http.public import lists
from nownext_service.http.public.access import PublicAccess, own_id
from nownext_service.http.routes import events, recommend
from nownext_service.http.routes.common import json_reply, worker_of
from nownext_service.store.base import StoreError

Body = TypeVar("Body", bound=BaseModel)
router = APIRouter()

_EVENT_FIELDS = ("user_id", "item_id", "type", "timezone", "event_id", "request_id")
_EVENT_ID_PREFIX = "page:"  # Or a page could take an order's id first, and make the order a duplicate.


@router.post("/events")
async def add_events(request: Request) -> EventsReply:
    body, signed_in = await _read(request, ["events"])
    sent = body.get("events")
    if not (isinstance(sent, list) and len(sent) <= limits.PUBLIC_EVENTS and all(isinstance(e, dict) for e in sent)):
        raise ApiError(422, "invalid_request", f"events must list up to {limits.PUBLIC_EVENTS} objects.", "events")
    _access(request).count(request.scope, max(len(sent) - 1, 0))
    for event in sent:
        _require_allowed(event, _EVENT_FIELDS)
        event["user_id"] = own_id(event.get("user_id"), signed_in)
        if type(event_id := event.get("event_id")) in (str, int) and not is_placeholder(str(event_id)):
            event["event_id"] = f"{_EVENT_ID_PREFIX}{event_id}"
    if signed_in is None:
        for visitor in {event["user_id"] for event in sent}:
            await _require_unmerged(request, visitor)  # Its events would go to the user.
    return await events.add_events(_validated(EventsRequest, body), request)


@router.post("/users/merge")
async def merge(request: Request) -> MergeReply:
    body, signed_in = await _read(request, ["from_user_id", "into_user_id"])
    if signed_in is None:
        raise ApiError(403, "forbidden_user", "With the public key, a merge needs user_token.", "user_token")
    visitor = own_id(body.get("from_user_id"), None, "from_user_id")
    user_id = own_id(body.get("into_user_id"), signed_in, "into_user_id")
    link = worker_of(request).link
    if await link.call(partial(link.store.merges.users_of, [visitor]), users=[visitor]) == [user_id]:
        return MergeReply(moved=0)
    await _require_unmerged(request, visitor)  # Another user's link must stay, so that their erasure covers it.
    return await events.merge(MergeRequest(from_user_id=visitor, into_user_id=user_id), request)


@router.post("/recommend")
async def next_items(request: Request) -> Response:
    return await _list(request, RecommendRequest)


@router.post("/similar")
async def similar(request: Request) -> Response:
    return await _list(request, SimilarRequest)


@router.post("/complements")
async def complements(request: Request) -> Response:
    return await _list(request, ComplementsRequest)


@router.api_route("/{other:path}", methods=["GET", "POST", "PUT", "DELETE"])
async def any_other_route() -> None:
    raise ApiError(403, "forbidden", "The public key only sends a visitor's events, and gets that visitor's lists.")


def hide_causes(app: FastAPI) -> None:
    """Replace the messages that quote filters, suggest names, or say where the store is."""

    @app.exception_handler(FieldError)
    async def does_not_fit(_: Request, error: FieldError) -> Response:
        detail = "The request does not fit the shop's rules. Send it with the API key to see why."
        return error_response(ApiError(422, error.code, detail, error.field.partition(".")[0]))

    @app.exception_handler(StoreError)
    async def unavailable(_: Request, error: StoreError) -> Response:
        return error_response(ApiError(503, error.code, "That cannot be done now. Retry shortly."))


async def _list(request: Request, kind: type[lists.ListRequest]) -> Response:
    worker = worker_of(request)
    fields, signed_in = await _read(request, lists.REQUEST_FIELDS)
    if kind is RecommendRequest or signed_in is not None or fields.get("user_id") is not None:
        fields["user_id"] = own_id(fields.get("user_id"), signed_in)
    body = _validated(kind, fields)
    await lists.require_harmless(body, worker, _access(request))
    reply = await recommend.answer(worker, body, request.scope["request_id"], request.scope["path"])
    return json_reply(lists.visible_part(reply, _access(request)))


async def _read(request: Request, allowed: Collection[str]) -> tuple[dict[str, Any], str | None]:
    """Return the body's fields, and the user of its token. A page sends JSON as text, which needs no preflight."""
    body = parse_json(await request.body())
    if not isinstance(body, dict):
        raise ApiError(422, "invalid_json", "The body must be a JSON object.")
    token = body.pop("user_token", None)
    _require_allowed(body, allowed)
    return body, None if token is None else _access(request).signed_in_user(token)


def _require_allowed(fields: dict[str, Any], allowed: Collection[str]) -> None:
    for name in fields:
        if name not in allowed:
            detail = f"The public key cannot send {quoted(name)}. Check its spelling, or use a scenario or your server."
            raise ApiError(403, "forbidden_field", detail, quoted(name)[1:-1])


async def _require_unmerged(request: Request, visitor: str) -> None:
    link = worker_of(request).link
    if await link.call(partial(link.store.merges.is_merged, visitor), users=[visitor]):
        raise ApiError(409, "visitor_merged", "This visitor has logged in. Send user_token, or a new visitor id.")


def _validated(kind: type[Body], fields: dict[str, Any]) -> Body:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise invalid_body(error) from None


def _access(request: Request) -> PublicAccess:
    access: PublicAccess = request.app.state.access
    return access
