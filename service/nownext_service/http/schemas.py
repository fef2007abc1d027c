"""The bodies of requests and replies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nownext_core.api.fields import Body, Id, example
from nownext_core.api.options import ComplementsOptions, RecommendOptions, Scenario, SimilarOptions
from nownext_core.data.catalogue import AttributeType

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


class ComplementsRequest(ComplementsOptions):
    """A request for the items that go with a basket."""

    model_config = example(item_ids=["1001", "1002"], k=5)

    model: ForcedModel = None


class ScoredItem(BaseModel):
    """One item of a list."""

    item_id: str
    score: float | None = Field(description="Compares only within one reply")
    title: str | None = None
    attributes: dict[str, Any] | None = Field(default=None, description="Those that `fields` named")
    because: list[str] | None = Field(default=None, description="With `explain`: ids from the history")
    pinned: bool = False


class SimilarReply(BaseModel):
    """A list, and the model that made it."""

    request_id: str
    model: str | None
    model_version: str | None
    source: Source
    items: list[ScoredItem]
    next_cursor: str | None = Field(default=None, description="If `cursor` was sent. null after the last page")
    warnings: list[str] = []


class RecommendReply(SimilarReply):
    """A user's list, and the arm that it came from."""

    experiment: str | None
    arm: str | None
    at: str


class UnloadedReply(BaseModel):
    """The model is unloaded."""

    unloaded: bool


class ItemsReply(BaseModel):
    """How many items were changed."""

    updated: int


class ItemSearch(Body):
    """Words to look for, or the ids of items to read."""

    model_config = example(text="green tea")

    text: str = Field(default="", max_length=200, description="Every word must be in the title or the id")
    start: int = Field(default=0, ge=0, le=2**31, description="The `next` of the page before")
    item_ids: list[Id] | None = Field(default=None, max_length=1000, fail_fast=True)


class ItemRecord(BaseModel):
    """What the catalogue has for an item."""

    item_id: str
    title: str | None
    categories: list[str]
    available: bool
    attributes: dict[str, Any]


class FoundItems(BaseModel):
    """Up to 25 items that match, or all that were named."""

    items: list[ItemRecord]
    next: int | None


class Attribute(BaseModel):
    """An attribute, and how many items have it."""

    name: str
    type: AttributeType
    items: int


class AttributesReply(BaseModel):
    """The attributes, by name."""

    attributes: list[Attribute]


class SetName(BaseModel):
    """An item set."""

    name: str


class ItemSetReply(SetName):
    """An item set, with its members."""

    items: list[str]


class ItemSetsReply(BaseModel):
    """Every item set."""

    item_sets: list[SetName]


class ScenariosReply(BaseModel):
    """Every scenario, by name."""

    scenarios: dict[str, Scenario]


class DeletedReply(BaseModel):
    """Whether it was there. It is gone either way."""

    deleted: bool


class HealthReply(BaseModel):
    """The process is alive."""

    status: str


class ReadyReply(HealthReply):
    """The models are loaded."""

    models: dict[str, str] = Field(description="The loaded version of each model")
    store: Literal["ok", "unavailable"]
    store_problem: str | None = Field(
        default=None, description="unreachable, shard_down, read_only, full or unwritable"
    )
    warnings: list[str] | None = None


class ErrorReply(BaseModel):
    """Why a request was refused."""

    detail: str
    code: str
    field: str | None = None
