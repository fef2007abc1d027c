"""What the client returns. Fields that a newer server adds are ignored."""

from datetime import datetime

from pydantic import BaseModel


class ScoredItem(BaseModel):
    item_id: str
    score: float | None
    title: str | None = None


class SimilarItems(BaseModel):
    request_id: str
    model: str | None
    model_version: str | None
    source: str
    items: list[ScoredItem]


class Recommendations(SimilarItems):
    experiment: str | None
    arm: str | None
    at: datetime


class Rejection(BaseModel):
    index: int
    code: str


class EventsResult(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


class StoredEvent(BaseModel):
    item_id: str
    timestamp: datetime
    type: str


class History(BaseModel):
    user_id: str
    events: list[StoredEvent]


class ServiceError(Exception):
    """The service refused, or did not answer. `status` is None where there was no answer."""

    def __init__(self, detail: str, status: int | None = None, code: str = "no_answer", field: str | None = None):
        super().__init__(detail)
        self.detail, self.status, self.code, self.field = detail, status, code, field
