"""What the client and the Recommender return. Fields that a newer server adds are ignored."""

from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field


def _if_sent(default: Any) -> Any:
    """A field that `model_dump` leaves out when it is unused, as the service's JSON does."""
    return Field(default=default, exclude_if=lambda value: value == default)


class ScoredItem(BaseModel):
    """One item of a list. Scores compare only within that list."""

    item_id: str
    score: float | None
    title: str | None = None
    attributes: dict[str, Any] | None = _if_sent(None)
    because: list[str] | None = _if_sent(None)
    pinned: bool = _if_sent(False)


class SimilarItems(BaseModel):
    """A list of items, best first, and the model that made it."""

    request_id: str
    model: str | None
    model_version: str | None
    source: str
    items: list[ScoredItem]
    next_cursor: str | None = _if_sent(None)
    warnings: list[str] = _if_sent([])


class Attribute(BaseModel):
    """An attribute of the catalogue, and how many items have it."""

    name: str
    type: str
    items: int


class Recommendations(SimilarItems):
    """A user's list, with the request time and the experiment's arm."""

    experiment: str | None
    arm: str | None
    at: datetime


class Rejection(BaseModel):
    """An event that was not stored, by its position in the call."""

    index: int
    code: str
    field: str | None = _if_sent(None)
    detail: str | None = _if_sent(None)


class EventsResult(BaseModel):
    """What became of the events that were sent."""

    accepted: int
    duplicates: int
    rejected: list[Rejection]
    warnings: list[str] = _if_sent([])


class StoredEvent(BaseModel):
    """One event of a history."""

    item_id: str
    timestamp: datetime
    type: str
    value: float | None = None
    timezone: str | None = None
    event_id: str | None = _if_sent(None)


class History(BaseModel):
    """A user's stored events, oldest first."""

    user_id: str
    events: list[StoredEvent]


class BundleVersion(BaseModel):
    """A bundle: its folder in the server's --models-dir, or `--model`, and its version."""

    bundle: str
    version: str | None


class Swap(BundleVersion):
    """The bundle that the workers now load."""

    warnings: list[str] = []


class LoadedModel(BaseModel):
    """What the worker that answered serves. `bundle` is None if it came from --model."""

    bundle: str | None
    version: str


class ModelStatus(BaseModel):
    """One model, across all workers. `workers` counts them by version, and `earlier` is the rollback list."""

    wanted: BundleVersion | None
    loaded: LoadedModel | None
    workers: dict[str, int]
    error: str | None
    warnings: list[str]
    earlier: list[BundleVersion]


class Tagged(NamedTuple):
    """A scenario's or an experiment's fields, and the ETag to pass as `if_match` when writing them back."""

    fields: dict[str, Any]
    etag: str


class ServiceError(Exception):
    """The service refused, or did not answer. `status` is None where there was no answer."""

    def __init__(self, detail: str, status: int | None = None, code: str = "no_answer", field: str | None = None):
        super().__init__(detail)
        self.detail, self.status, self.code, self.field = detail, status, code, field
