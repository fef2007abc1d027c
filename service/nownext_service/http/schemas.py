"""The bodies of requests and replies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator

from nownext_core.data.events import DEFAULT_TYPE, MAX_ID_BYTES, parse_id
from nownext_core.data.times import parse_time
from nownext_service import limits

_ID_SCHEMA = {"anyOf": [{"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}, {"type": "integer"}]}
_TIME_SCHEMA = {
    "anyOf": [{"type": "string", "format": "date-time"}, {"type": "number", "minimum": 0}],
    "description": "ISO 8601 with an offset, or a Unix number in any unit",
}

Id = Annotated[str, PlainValidator(parse_id), WithJsonSchema(_ID_SCHEMA)]
Time = Annotated[int, PlainValidator(parse_time), WithJsonSchema(_TIME_SCHEMA)]
Ids = Annotated[list[Id], Field(max_length=limits.LIST_LENGTH, fail_fast=True)]
Categories = Annotated[list[Id], Field(max_length=limits.CATEGORIES, fail_fast=True)]
Source = Literal["model", "popular", "degraded", "external"]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Filters(Body):
    k: int = Field(default=10, ge=1, le=limits.K)
    exclude: Ids | None = Field(default=None, description="Item ids to leave out")
    categories: Categories | None = Field(default=None, description="Keep items that have any of these")
    model: Id | None = Field(default=None, description="Force a model; such a request is never counted")


class HistoryEvent(Body):
    item_id: Id
    timestamp: Time
    type: Id | None = None


class RecommendRequest(Filters):
    model_config = example(user_id="42", k=5, at="2026-03-01T08:00:00Z")

    user_id: Id | None = Field(default=None, description="Whose stored history to use")
    at: Time | None = None
    history: Annotated[list[HistoryEvent], Field(max_length=limits.LIST_LENGTH, fail_fast=True)] | None = None
    exclude_seen: bool | None = Field(default=None, description="By default, the model's own setting")
    candidates: Ids | None = Field(default=None, description="Rank only these")
    track: bool | None = Field(default=None, description="Count in the experiment; true unless `at` is given")

    @model_validator(mode="after")
    def _says_for_whom(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("needs user_id, history or both")
        return self


class SimilarRequest(Filters):
    model_config = example(item_id="1001", k=5)

    item_id: Id


class NewEvent(Body):
    user_id: Id
    item_id: Id
    timestamp: Time | None = None
    type: Id | None = None
    request_id: Id | None = Field(default=None, description="Not stored: events are attributed by user and time")


class EventsRequest(Body):
    model_config = example(events=[{"user_id": "42", "item_id": "1001", "timestamp": "2026-03-01T08:00:00Z"}])

    events: list[NewEvent] = Field(max_length=limits.LIST_LENGTH, fail_fast=True)


class ItemChange(Body):
    item_id: Id
    title: str | None = Field(default=None, max_length=limits.TITLE_CHARACTERS)
    categories: Categories | None = None
    available: bool | None = None


class ItemsRequest(Body):
    model_config = example(items=[{"item_id": "1001", "title": "Espresso", "categories": ["coffee"]}])

    items: list[ItemChange] = Field(max_length=limits.LIST_LENGTH, fail_fast=True)


class ScoredItem(BaseModel):
    item_id: str
    score: float | None = Field(description="Compares only within one reply")
    title: str | None = None


class SimilarReply(BaseModel):
    request_id: str
    model: str | None
    model_version: str | None
    source: Source
    items: list[ScoredItem]


class RecommendReply(SimilarReply):
    experiment: str | None
    arm: str | None
    at: str


class Rejection(BaseModel):
    index: int
    code: Literal["in_future", "too_old", "erased"]


class EventsReply(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


class StoredEvent(BaseModel):
    item_id: str
    timestamp: str
    type: str = DEFAULT_TYPE


class HistoryReply(BaseModel):
    user_id: str
    events: list[StoredEvent]


class ErasedReply(BaseModel):
    erased: bool


class UnloadedReply(BaseModel):
    unloaded: bool


class ItemsReply(BaseModel):
    updated: int


class HealthReply(BaseModel):
    status: str


class ReadyReply(HealthReply):
    models: dict[str, str] = Field(description="The loaded version of each model")
    store: Literal["ok", "unavailable"]


class ErrorReply(BaseModel):
    detail: str
    code: str
    field: str | None = None
