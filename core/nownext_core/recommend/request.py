"""What a caller can ask for. A field that is added here reaches HTTP and Python."""

from typing import Annotated, NamedTuple

from pydantic import Field

from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.recommend.fields import (
    LIST_LIMIT,
    MAX_K,
    MAX_TITLE_CHARACTERS,
    Body,
    Categories,
    Id,
    Ids,
    Time,
    Timezone,
    example,
)


class EventFields(Body):
    """An event as a caller sends it, without its user and time."""

    item_id: Id
    type: Id | None = None
    value: float | None = Field(default=None, description="Money, or any finite number. A refund is negative")
    timezone: Timezone | None = None

    def event_at(self, time: int) -> Event:
        return Event(self.item_id, time, self.type or DEFAULT_TYPE, self.value, self.timezone)


class HistoryEvent(EventFields):
    """An event of a history that comes with the request."""

    timestamp: Time


class NewEvent(EventFields):
    """An event to store."""

    user_id: Id
    timestamp: Time | None = None
    request_id: Id | None = Field(default=None, description="Not stored: events are attributed by user and time")


class ListOptions(Body):
    """The options of every kind of list."""

    k: int = Field(default=10, ge=1, le=MAX_K)
    exclude: Ids | None = Field(default=None, description="Item ids to leave out")
    categories: Categories | None = Field(default=None, description="Keep items that have any of these")


class RecommendOptions(ListOptions):
    """The options of a list for a user."""

    at: Time | None = None
    history: Annotated[list[HistoryEvent], LIST_LIMIT] | None = None
    exclude_seen: bool | None = Field(default=None, description="By default, the model's own setting")
    candidates: Ids | None = Field(default=None, description="Rank only these")
    target_type: Id | None = Field(
        default=None, description="The type of event to predict; by default the model's first"
    )
    timezone: Timezone | None = Field(default=None, description="By default, that of the user's newest event with one")


class SimilarOptions(ListOptions):
    """The options of a list of items that are like one item."""

    item_id: Id


class Request(NamedTuple):
    """A request for a user's list, with the history and the time that apply to it."""

    options: RecommendOptions
    history: History
    at: int
    live: bool = True  # Whether live counts may be used. They are not while the store is away.

    @classmethod
    def of(cls, options: RecommendOptions, stored: History | None) -> "Request":
        """`stored` is None if the store did not answer."""
        history = stored or History()
        if options.history:
            history, _ = history.merged(History.of(event.event_at(event.timestamp) for event in options.history))
        if options.at is not None:
            return cls(options, history.until(options.at), options.at, stored is not None)
        at = max(now(), history.newest_time)  # So a client's fast clock hides nothing.
        return cls(options, history, at, stored is not None)


class ItemChange(Body):
    """New values for one item. A field left out keeps its value."""

    item_id: Id
    title: str | None = Field(default=None, max_length=MAX_TITLE_CHARACTERS)
    categories: Categories | None = None
    available: bool | None = None


class ItemsRequest(Body):
    """Changes to the catalogue, applied in order."""

    model_config = example(items=[{"item_id": "1001", "title": "Espresso", "categories": ["coffee"]}])

    items: Annotated[list[ItemChange], LIST_LIMIT]

    def by_id(self) -> Catalogue:
        changes: Catalogue = {}
        for change in self.items:
            item = Item(**change.model_dump(exclude={"item_id"}))
            changes[change.item_id] = changes.get(change.item_id, Item()).changed_by(item)
        return changes
