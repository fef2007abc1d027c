"""What a caller can ask for. A field that is added here reaches HTTP and Python."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema, field_validator

from nownext_core.data.catalogue import MAX_ATTRIBUTES, parse_scalar
from nownext_core.data.events import DEFAULT_TYPE, Event, is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD, format_duration, now, parse_duration
from nownext_core.recommend.fields import (
    LIST_LIMIT,
    MAX_K,
    MAX_LIST_LENGTH,
    UNKNOWN_TIMEZONE,
    Body,
    Categories,
    Id,
    Ids,
    Name,
    Time,
    Timezone,
    timezone_warning,
)
from nownext_core.rules.syntax import MAX_CHARACTERS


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
    request_id: Id | None = Field(default=None, description="Not stored: events are attributed by user and time")


def _parse_parameter(value: object) -> Any:
    if not isinstance(value, list):
        return parse_scalar(value)
    if len(value) > MAX_LIST_LENGTH or any(isinstance(part, list) for part in value):
        raise ValueError(f"as a list must have at most {MAX_LIST_LENGTH:,} values, and no list inside")
    return list(map(parse_scalar, value))


def _parse_period(value: object) -> int:
    try:
        if isinstance(value, str):
            return parse_duration(value)
    except ValueError:
        pass
    raise ValueError("must be a duration, such as 30m, 12h or 2d")


_Filter = Annotated[str, Field(max_length=MAX_CHARACTERS)]
_Parameter = Annotated[Any, PlainValidator(_parse_parameter), WithJsonSchema({})]
_Period = Annotated[
    int,
    PlainValidator(_parse_period),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "examples": ["2d"]}),
]


class Boost(Body):
    """Multiplies the odds of the items that pass a filter."""

    filter: _Filter
    factor: float = Field(ge=1e-12, le=1e12)


class Pin(Body):
    """An item, and its place in the list."""

    item_id: Id
    position: int = Field(ge=1, le=MAX_LIST_LENGTH, description="From 1, and counted across pages")


class RuleOptions(Body):
    """The rules of every kind of list."""

    k: int = Field(default=10, ge=1, le=MAX_K)
    exclude: Ids | None = Field(default=None, description="Item ids to leave out")
    categories: Categories | None = Field(default=None, description="Keep items that have any of these")
    filter: _Filter | None = Field(default=None, examples=["price < 3 and 'Yogurt' in categories and in_set(:shop)"])
    params: dict[Name, _Parameter] | None = Field(
        default=None, max_length=100, fail_fast=True, description="Values for :name"
    )
    boost: list[Boost] | None = Field(default=None, max_length=20, fail_fast=True)
    pin: list[Pin] | None = Field(default=None, max_length=100, fail_fast=True)
    max_per: dict[Name, Annotated[int, Field(ge=1)]] | None = Field(
        default=None, max_length=10, fail_fast=True, description="At most so many items share a value of the attribute"
    )
    fields: list[Name] | None = Field(
        default=None, max_length=MAX_ATTRIBUTES, fail_fast=True, description="Attributes to return"
    )

    @field_validator("pin")
    @classmethod
    def _pins_differ(cls, pins: list[Pin] | None) -> list[Pin] | None:
        if pins and not len({pin.item_id for pin in pins}) == len({pin.position for pin in pins}) == len(pins):
            raise ValueError("must not name an item or a position twice")
        return pins


class UserRules(Body):
    """The rules that only a user's list has."""

    exclude_seen: bool | None = Field(default=None, description="By default, the model's own setting")
    candidates: Ids | None = Field(default=None, description="Rank only these")
    target_type: Id | None = Field(
        default=None, description="The type of event to predict; by default the model's first"
    )
    only_seen: bool | None = Field(default=None, description="List only the user's own items")
    exclude_recent: _Period | None = Field(default=None, description="Leave out the user's items of this period")
    seen_types: Categories | None = Field(default=None, description="The types of event that those two go by")
    explain: bool | None = Field(default=None, description="Give each item up to three items of the history")

    @field_validator("only_seen")
    @classmethod
    def _leaves_items(cls, only_seen: bool | None, info: ValidationInfo) -> bool | None:
        if only_seen and info.data.get("exclude_seen"):
            raise ValueError("cannot go with exclude_seen")
        return only_seen


class ListOptions(RuleOptions):
    """The options of every kind of list."""

    cursor: str | None = Field(default=None, description='The next_cursor of the page before, or "" for the first')
    scenario: Id | None = Field(default=None, description="The name of a stored set of these fields")


class RecommendOptions(UserRules, ListOptions):
    """The options of a list for a user."""

    at: Time | None = None
    history: Annotated[list[HistoryEvent], LIST_LIMIT] | None = None
    timezone: Timezone | None = Field(default=None, description="By default, that of the user's newest event with one")

    def warnings(self) -> tuple[str, ...]:
        """Return what the reply should say about fields that are ignored."""
        fields = ["timezone"] if self.timezone == UNKNOWN_TIMEZONE else []
        if self.history:
            fields += [f"history.{at}.timezone" for at, event in enumerate(self.history) if event.has_unknown_timezone]
        return (timezone_warning(fields[0], len(fields)),) if fields else ()


class SimilarOptions(ListOptions):
    """The options of a list of items that are like one item."""

    item_id: Id


class ComplementsOptions(ListOptions):
    """The options of a list of items that go with a basket."""

    item_ids: Annotated[list[Id], Field(max_length=MAX_K, fail_fast=True)]


class Request(NamedTuple):
    """A request for a user's list, with the history and the time that apply to it."""

    options: RecommendOptions
    history: History
    at: int
    live: bool = True  # Whether live counts may be used. They are not while the store is away.
    scenario_filters: tuple[tuple[str, str], ...] = ()  # Each is a name for messages, and its text.
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: RecommendOptions, stored: History | None) -> "Request":
        """`stored` is None if the store did not answer."""
        history, time = stored or History(), now()
        if options.at is None:  # An event from next year must not hold the user's clock there.
            history = history.until(time + CLOCK_LEAD)
        if options.history:
            sent = (event.event_at(event.timestamp) for event in options.history if not is_placeholder(event.item_id))
            history, _ = history.merged(History.of(sent))
        if options.at is not None:
            return cls(options, history.until(options.at), options.at, stored is not None, warnings=options.warnings())
        at = max(time, history.newest_time)  # So a client's fast clock hides nothing.
        return cls(options, history, at, stored is not None, warnings=options.warnings())

    @classmethod
    def without_user(cls, options: ListOptions) -> "Request":
        given = {name: getattr(options, name) for name in options.model_fields_set & ListOptions.model_fields.keys()}
        return cls(RecommendOptions.model_construct(**given), History(), now())

    def changed(self, **fields: Any) -> "Request":
        return self._replace(options=self.options.model_copy(update=fields))

    def for_items(self, item_ids: Sequence[str]) -> "Request":
        """For a list about these items, and without them. A scenario's rules about a user's history are dropped."""
        of_a_user = dict.fromkeys(UserRules.model_fields.keys() & self.options.model_fields_set - {"candidates"})
        return self.changed(**of_a_user, exclude=[*item_ids, *(self.options.exclude or ())])
