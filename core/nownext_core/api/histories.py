"""Requests and replies that write, read, merge and erase users' histories."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from nownext_core.api.events import EventFields, NewEvent
from nownext_core.api.fields import LIST_LIMIT, Body, Id, example
from nownext_core.api.replies import Extensible, Timestamp, omitted_if
from nownext_core.data.events import DEFAULT_TYPE, is_placeholder
from nownext_core.data.times import CLOCK_LEAD, now

RejectionCode = Literal["invalid_event", "unknown_field", "placeholder_id", "in_future", "too_old", "erased"]
_FIELD_BYTES = 64


class Rejection(BaseModel):
    """An event that was not stored, by its position in the request."""

    index: int
    code: Extensible[RejectionCode]
    field: str | None = omitted_if(None, "The event's field that is wrong")
    detail: str | None = omitted_if(None, "What is wrong with that field")


def _event_or_rejection(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
    # A misspelt field is the likelier cause of whatever else is wrong.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    if not problem["loc"]:
        return Rejection(index=0, code="invalid_event", detail="An event must be a JSON object with valid names.")
    field = str(problem["loc"][0]).encode(errors="replace")[:_FIELD_BYTES].decode(errors="ignore")
    if problem["type"] == "extra_forbidden":
        return Rejection(index=0, code="unknown_field", field=field, detail=f"{field} is not a field of an event.")
    separator = " " if problem["type"] == "value_error" else ": "
    detail = f"{field}{separator}{problem['msg'].removeprefix('Value error, ')}."
    return Rejection(index=0, code="invalid_event", field=field, detail=detail)


# In place of a malformed event, the result has its Rejection, whose index is not set yet.
EventOrRejection = Annotated[NewEvent, WrapValidator(_event_or_rejection)]


def sift_events(events: Iterable[NewEvent | Rejection]) -> tuple[dict[int, NewEvent], list[Rejection]]:
    """Return the sound events by their positions, and a rejection for each of the others."""
    latest = now() + CLOCK_LEAD
    sound = {}
    rejected = []
    for index, event in enumerate(events):
        if isinstance(event, Rejection):
            rejected.append(event.model_copy(update={"index": index}))
        elif rejection := _rejection_of(event, index, latest):
            rejected.append(rejection)
        else:
            sound[index] = event
    return sound, rejected


def _rejection_of(event: NewEvent, index: int, latest: int) -> Rejection | None:
    """Return why an event cannot be stored, as far as that is known without the store."""
    for field, text in (("user_id", event.user_id), ("item_id", event.item_id)):
        if is_placeholder(text):
            detail = f"{field} is a placeholder, such as undefined, and not an id."
            return Rejection(index=index, code="placeholder_id", field=field, detail=detail)
    if event.timestamp is not None and event.timestamp > latest:
        return Rejection(index=index, code="in_future")
    return None


class EventsRequest(Body):
    """Events to store."""

    model_config = example(events=[{"user_id": "42", "item_id": "1001", "timestamp": "2026-03-01T08:00:00Z"}])

    events: Annotated[list[EventOrRejection], LIST_LIMIT]


class EventsReply(BaseModel):
    """What became of the events."""

    accepted: int
    duplicates: int
    rejected: list[Rejection]
    warnings: list[str] = omitted_if([], "About unknown time zones, and types that no model reads")


class OneUser(Body):
    """The user that a request is about."""

    user_id: Id


class AnyUser(Body):
    """A user, or a visitor without an id."""

    user_id: Id | None = None


class _ItemAndTime(BaseModel):
    """The fields that come first in a stored event's JSON."""

    item_id: str
    timestamp: Timestamp


class StoredEvent(EventFields, _ItemAndTime):
    """One event of a history. Its JSON leaves out the fields that it does not have."""

    model_config = ConfigDict(extra="ignore", strict=False)

    item_id: str
    type: str = DEFAULT_TYPE

    @field_validator(*EventFields.model_fields.keys() - {"item_id", "type"}, mode="plain")
    @classmethod
    def _as_stored(cls, value: Any) -> Any:
        """Skip the checks for input. They would drop a time zone that the server knows and the client does not."""
        return value


class HistoryReply(BaseModel):
    """A user's events, oldest first."""

    user_id: str
    events: list[StoredEvent]


class UsersReply(BaseModel):
    """A few users who have events."""

    user_ids: list[str]


class MergeRequest(Body):
    """A visitor, and the user that they logged in as."""

    model_config = example(from_user_id="visitor-7f3a", into_user_id="42")

    from_user_id: Id
    into_user_id: Id


class MergeReply(BaseModel):
    """How many of the visitor's events were new to the user."""

    moved: int
    dropped: int = omitted_if(0, "The visitor's oldest events, for which the user's history had no room")


class ErasedReply(BaseModel):
    """The user is erased."""

    erased: bool
