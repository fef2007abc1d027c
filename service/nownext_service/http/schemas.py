"""The bodies of requests and replies."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nownext_core.data.events import DEFAULT_TYPE
from nownext_core.recommend.fields import LIST_LIMIT, Body, Id, example
from nownext_core.recommend.request import NewEvent, RecommendOptions, SimilarOptions

Source = Literal["model", "popular", "degraded", "external"]
ForcedModel = Annotated[Id | None, Field(description="Force a model; such a request is never counted")]


class RecommendRequest(RecommendOptions):
    """A request for a user's next items."""

    model_config = example(user_id="42", k=5, at="2026-03-01T08:00:00Z")

    user_id: Id | None = Field(default=None, description="Whose stored history to use")
    model: ForcedModel = None
    track: bool | None = Field(default=None, description="Count in the experiment; true unless `at` is given")

    @model_validator(mode="after")
    def _says_for_whom(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("needs user_id, history or both")
        return self


class SimilarRequest(SimilarOptions):
    """A request for the items that are like one item."""

    model_config = example(item_id="1001", k=5)

    model: ForcedModel = None


class EventsRequest(Body):
    """Events to store."""

    model_config = example(events=[{"user_id": "42", "item_id": "1001", "timestamp": "2026-03-01T08:00:00Z"}])

    events: Annotated[list[NewEvent], LIST_LIMIT]


class ScoredItem(BaseModel):
    """One item of a list."""

    item_id: str
    score: float | None = Field(description="Compares only within one reply")
    title: str | None = None


class SimilarReply(BaseModel):
    """A list, and the model that made it."""

    request_id: str
    model: str | None
    model_version: str | None
    source: Source
    items: list[ScoredItem]


class RecommendReply(SimilarReply):
    """A user's list, and the arm that it came from."""

    experiment: str | None
    arm: str | None
    at: str


class Rejection(BaseModel):
    """An event that was not stored, by its position in the request."""

    index: int
    code: Literal["in_future", "too_old", "erased"]


class EventsReply(BaseModel):
    """What became of the events."""

    accepted: int
    duplicates: int
    rejected: list[Rejection]


class StoredEvent(BaseModel):
    """One event of a history."""

    item_id: str
    timestamp: str
    type: str = DEFAULT_TYPE
    value: float | None = Field(default=None, description="Left out if the event has none")
    timezone: str | None = Field(default=None, description="Left out if the event has none")


class HistoryReply(BaseModel):
    """A user's events, oldest first."""

    user_id: str
    events: list[StoredEvent]


class ErasedReply(BaseModel):
    """The user is erased."""

    erased: bool


class UnloadedReply(BaseModel):
    """The model is unloaded."""

    unloaded: bool


class ItemsReply(BaseModel):
    """How many items were changed."""

    updated: int


class HealthReply(BaseModel):
    """The process is alive."""

    status: str


class ReadyReply(HealthReply):
    """The models are loaded."""

    models: dict[str, str] = Field(description="The loaded version of each model")
    store: Literal["ok", "unavailable"]


class ErrorReply(BaseModel):
    """Why a request was refused."""

    detail: str
    code: str
    field: str | None = None
