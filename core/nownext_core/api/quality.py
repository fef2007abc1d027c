"""The reply about live quality."""

from datetime import date

from pydantic import BaseModel, Field


class Day(BaseModel):
    """One model and scenario on one day, in UTC."""

    day: date
    model: str
    scenario: str | None
    users: int = Field(description="Served")
    sampled_users: int = Field(description="The users that `hit_share` comes from, which is all of them")
    hit_share: float | None = Field(description="Of users: an event on a shown item within an hour")
    coverage: float = Field(description="Different items shown, as a share of the model's")
    replies: int
    fallback_share: float = Field(description="Of replies: popular or degraded")
    final: bool = False


class Quality(BaseModel):
    """Each model and scenario by day, oldest first."""

    days: list[Day] = []
