"""Requests for a list of items, and their replies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from nownext_core.api.fields import Id, example
from nownext_core.api.options import ComplementsOptions, RecommendOptions, SimilarOptions
from nownext_core.api.replies import Extensible, Timestamp, omitted_if

Source = Literal["model", "popular", "sorted", "degraded", "external"]
Reason = Literal["had_before", "followed", "like", "popular"]
ForcedModel = Annotated[Id | None, Field(description="Force a model; no experiment counts such a request")]
StoredUser = Annotated[Id | None, Field(description="Whose stored history to use")]
Track = Annotated[bool | None, Field(description="Keep the list in the journal, and count it; true by default")]


class RecommendRequest(RecommendOptions):
    """A request for a user's next items."""

    model_config = example(user_id="42", k=5, at="2026-03-01T08:00:00Z")

    user_id: StoredUser = None
    model: ForcedModel = None
    track: bool | None = Field(default=None, description="Keep and count the list; true unless `at` is given")

    @model_validator(mode="after")
    def _says_for_whom(self) -> Self:
        if self.user_id is None and self.history is None:
            raise ValueError("needs user_id, history or both")
        return self


class SimilarRequest(SimilarOptions):
    """A request for the items that are like one item."""

    model_config = example(item_id="1001", k=5)

    user_id: StoredUser = None
    model: ForcedModel = None
    track: Track = None


class ComplementsRequest(ComplementsOptions):
    """A request for the items that go with a basket."""

    model_config = example(item_ids=["1001", "1002"], k=5)

    user_id: StoredUser = None
    model: ForcedModel = None
    track: Track = None


class ScoredItem(BaseModel):
    """One item of a list."""

    item_id: str
    score: float | None = Field(description="Compares only within one reply")
    title: str | None = None
    attributes: dict[str, Any] | None = omitted_if(None, "Those that `fields` named")
    because: list[str] | None = omitted_if(None, "With `explain`: ids from the history")
    reason: Extensible[Reason] | None = omitted_if(None, "With `explain`: what links it to the first of those")
    pinned: bool = omitted_if(False)


class SimilarReply(BaseModel):
    """A list, with the model and the arm that it came from."""

    request_id: str
    experiment: str | None = None
    arm: str | None = None
    model: str | None
    model_version: str | None
    source: Extensible[Source]
    items: list[ScoredItem]
    next_cursor: str | None = omitted_if(None, "If `cursor` was sent. null after the last page")
    warnings: list[str] = omitted_if([])


class RecommendReply(SimilarReply):
    """A user's next items."""

    at: Timestamp
