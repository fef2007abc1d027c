"""What a caller can ask for. A field that is added here reaches HTTP, the client and Python."""

from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from nownext_core.api.events import HistoryEvent
from nownext_core.api.fields import (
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
    example,
    timezone_warning,
)
from nownext_core.data.catalogue import MAX_ATTRIBUTES, MAX_NAME_CHARACTERS, parse_scalar
from nownext_core.data.times import format_duration, parse_duration
from nownext_core.filters.budget import MAX_TOTAL_VALUES
from nownext_core.filters.syntax import MAX_CHARACTERS

MAX_SCENARIO_BYTES = 32_768
SCORE, TRENDING, RECENT = SORTS = "score", "trending", "recent"  # Any other `sort` names an attribute.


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

    @field_validator("params")
    @classmethod
    def _has_few_values(cls, params: dict[str, Any] | None) -> dict[str, Any] | None:
        if params and sum(len(value) for value in params.values() if isinstance(value, list)) > MAX_TOTAL_VALUES:
            raise ValueError(f"must have at most {MAX_TOTAL_VALUES:,} values in all its lists; use an item set")
        return params

    @field_validator("pin")
    @classmethod
    def _pins_differ(cls, pins: list[Pin] | None) -> list[Pin] | None:
        if pins and not len({pin.item_id for pin in pins}) == len({pin.position for pin in pins}) == len(pins):
            raise ValueError("must not name an item or a position twice")
        return pins


class SeenRules(Body):
    """The rules about the items of a user's history."""

    exclude_seen: bool | None = Field(default=None, description="By default, the model's own setting")
    only_seen: bool | None = Field(default=None, description="List only the user's own items")
    exclude_recent: _Period | None = Field(default=None, description="Leave out the user's items of this period")
    seen_types: Categories | None = Field(default=None, description="The types of event that those two go by")

    @field_validator("only_seen")
    @classmethod
    def _leaves_items(cls, only_seen: bool | None, info: ValidationInfo) -> bool | None:
        if only_seen and info.data.get("exclude_seen"):
            raise ValueError("cannot go with exclude_seen")
        return only_seen


class UserRules(SeenRules):
    """The rules of a list of a user's next items."""

    candidates: Ids | None = Field(default=None, description="Rank only these")
    target_type: Id | None = Field(
        default=None, description="The type of event to predict; by default the model's first"
    )
    explain: bool | None = Field(default=None, description="Give each item up to three items of the history")
    sort: str | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_NAME_CHARACTERS + 1,
        description="score, trending, recent, or an attribute, with - for descending",
    )
    min_new: int | None = Field(
        default=None, ge=0, le=MAX_K, description="At least so many items of a page are new to the user"
    )

    @field_validator("sort")
    @classmethod
    def _leaves_own_items(cls, sort: str | None, info: ValidationInfo) -> str | None:
        if sort == RECENT and info.data.get("exclude_seen"):
            raise ValueError("cannot be recent together with exclude_seen")
        return sort

    @field_validator("min_new")
    @classmethod
    def _leaves_new_items(cls, min_new: int | None, info: ValidationInfo) -> int | None:
        if min_new and (info.data.get("only_seen") or info.data.get("sort") == RECENT):
            raise ValueError("cannot go with only_seen, or with the sort recent")
        return min_new

    @property
    def lists_only_own(self) -> bool:
        return bool(self.only_seen) or self.sort == RECENT


class Scenario(UserRules, RuleOptions):
    """Request fields that are stored under a name."""

    model_config = example(k=12, filter="price < 3 and in_set(:shop)", max_per={"brand": 2})

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(self.model_dump_json(exclude_none=True)) > MAX_SCENARIO_BYTES:
            raise ValueError(f"must have at most {MAX_SCENARIO_BYTES:,} characters; put long lists in an item set")
        return self

    def as_json(self) -> dict[str, Any]:
        """Only the fields that were given."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


class ScenariosReply(BaseModel):
    """Every scenario, by name."""

    scenarios: dict[str, Scenario]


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


class RelatedOptions(SeenRules, ListOptions):
    """The options of a list that is about items. The rules about a history apply only if it is for a user."""

    history: Annotated[list[HistoryEvent], LIST_LIMIT] | None = None


class SimilarOptions(RelatedOptions):
    """The options of a list of items that are like one item."""

    item_id: Id


class ComplementsOptions(RelatedOptions):
    """The options of a list of items that go with a basket."""

    item_ids: Annotated[list[Id], Field(max_length=MAX_K, fail_fast=True)]
