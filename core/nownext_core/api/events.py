"""Events, as a caller sends them."""

from pydantic import Field

from nownext_core.api.fields import (
    UNKNOWN_TIMEZONE,
    Body,
    Id,
    Time,
    Timezone,
)
from nownext_core.data.events import DEFAULT_TYPE, Event, is_placeholder


class EventFields(Body):
    """An event as a caller sends it, without its user and time."""

    item_id: Id
    type: Id | None = None
    value: float | None = Field(default=None, description="Money, or any finite number. A refund is negative")
    timezone: Timezone | None = None
    event_id: Id | None = Field(default=None, description="Your key. A user's events with the same one are one event")

    @property
    def has_unknown_timezone(self) -> bool:
        return self.timezone == UNKNOWN_TIMEZONE

    def event_at(self, time: int) -> Event:
        # As a key, a placeholder would make one event of all that have it.
        event_id = None if self.event_id is None or is_placeholder(self.event_id) else self.event_id
        return Event(self.item_id, time, self.type or DEFAULT_TYPE, self.value, self.timezone or None, event_id)


class HistoryEvent(EventFields):
    """An event of a history that comes with the request."""

    timestamp: Time


class NewEvent(EventFields):
    """An event to store."""

    user_id: Id
    timestamp: Time | None = None
    request_id: Id | None = Field(default=None, description="The list that led to it. The journal keeps it")
