"""What a server says about its own state."""

from typing import Literal

from pydantic import BaseModel, Field

from nownext_core.api.replies import Extensible, Timestamp

JournalState = Literal["ok", "catching_up", "unavailable", "off"]


class HealthReply(BaseModel):
    """The process is alive."""

    status: str


class ReadyReply(HealthReply):
    """The models are loaded."""

    models: dict[str, str] = Field(description="The loaded version of each model")
    store: Extensible[Literal["ok", "unavailable"]]
    store_problem: str | None = Field(
        default=None, description="unreachable, shard_down, read_only, full or unwritable"
    )
    store_lost_writes: Timestamp | None = Field(default=None, description="When this worker last noticed that")
    journal: Extensible[JournalState] = "off"
    journal_problem: str | None = Field(default=None, description="full, unwritable, stalled or unreachable")
    warnings: list[str] | None = None
