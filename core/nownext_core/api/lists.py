"""Requests for a list of items, and their replies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nownext_core.api.fields import Id, example
from nownext_core.api.options import ComplementsOptions, RecommendOptions, SimilarOptions
from nownext_core.api.replies import Extensible, Timestamp, omitted_if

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
    attributes: dict[str, Any] | None = omitted_if(None, "Those that `fields` named")
    because: list[str] | None = omitted_if(None, "With `explain`: ids from the history")
    pinned: bool = omitted_if(False)


class SimilarReply(BaseModel):
    """A list, and the model that made it."""

    request_id: str
    model: str | None
    model_version: str | None
    source: Extensible[Source]
    items: list[ScoredItem]
    next_cursor: str | None = omitted_if(None, "If `cursor` was sent. null after the last page")
    warnings: list[str] = omitted_if([])


class RecommendReply(SimilarReply):
    """A user's list, and the arm that it came from."""

    experiment: str | None
    arm: str | None
    at: Timestamp
