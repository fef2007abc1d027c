"""The reply about the events that have arrived."""

from datetime import date

from pydantic import BaseModel, Field

from nownext_core.api.replies import Timestamp


class Problem(BaseModel):
    """One reason for which events were not stored."""

    code: str
    detail: str | None = None
    is_whole_call: bool = Field(default=False, description="Whether `count` is of refused calls, and not of events")
    count: int
    newest: Timestamp


class Arrivals(BaseModel):
    """What became of the events that callers sent."""

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    newest: Timestamp | None = Field(default=None, description="When the last one was accepted")
    types: dict[str, int] = Field(default={}, description="Accepted events, for the 20 commonest types")
    problems: list[Problem] = Field(default=[], description="The 20 newest reasons, newest first")


class ArrivalsReply(Arrivals):
    """The counts of all workers."""

    since: date
    has_events: bool = Field(description="Whether the store has any, sent or loaded")
