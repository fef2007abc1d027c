"""The reply with all that is held about a user."""

from pydantic import BaseModel, Field

from nownext_core.api.histories import StoredEvent
from nownext_core.api.replies import Timestamp


class RecordedEvent(StoredEvent):
    """An event of the journal."""

    user_id: str = Field(description="The id that it came with")
    request_id: str | None = None


class RecordedList(BaseModel):
    """A list of the journal."""

    request_id: str
    timestamp: Timestamp
    user_id: str
    route: str
    scenario: str | None
    experiment: str | None
    arm: str | None
    model: str | None
    model_version: str | None
    source: str
    item_ids: list[str]


class Participation(BaseModel):
    """The user's record in one experiment."""

    experiment: str
    arm: str
    first_exposure: Timestamp
    converted: bool | None = Field(description="null while the horizon is open")
    value: float | None
    shown: list[str] = Field(description="Item ids, kept while the horizon is open")


class UserData(BaseModel):
    """All that the store and the journal hold about a user."""

    user_id: str
    merged_into: str | None
    visitors: list[str] = Field(description="The ids that were merged into this one")
    erased_until: Timestamp | None = Field(description="Events up to this time are refused")
    history: list[StoredEvent] = Field(description="In the store")
    experiments: list[Participation]
    events: list[RecordedEvent] = Field(default=[], description="In the journal")
    lists: list[RecordedList] = []
