"""An experiment as its owner states it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, StringConstraints, WithJsonSchema, model_validator

from nownext_core.api.fields import NAME_PATTERN, Body, Id, example
from nownext_core.api.replies import omitted_if
from nownext_core.data.events import type_key
from nownext_core.data.times import DAY, HOUR, SECOND, format_duration, parse_duration

MAX_ARMS = 16
MAX_HORIZON = 90 * DAY


def _parse_horizon(value: object) -> int:
    """A duration such as 24h, or a number of seconds."""
    try:
        horizon = parse_duration(value if isinstance(value, str) else f"{value}s")
    except ValueError:
        raise ValueError("must be a number of seconds, or a duration such as 30m, 24h or 7d") from None
    if not SECOND <= horizon <= MAX_HORIZON:
        raise ValueError(f"must be from 1s to {format_duration(MAX_HORIZON)}")
    return horizon


Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Horizon = Annotated[
    int,
    BeforeValidator(_parse_horizon),
    PlainSerializer(format_duration),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}], "examples": ["24h"]}),
]


class Goal(Body):
    """What the arms are judged by."""

    metric: Literal["hit", "event", "value"] = Field(
        default="hit", description="An event on a shown item, any event, or the sum of the events' values"
    )
    types: list[Id] | None = Field(
        default=None, min_length=1, max_length=100, fail_fast=True, description="By default, all"
    )
    horizon: Horizon = DAY
    cap: float | None = Field(
        default=None, gt=0, le=1e15, exclude_if=lambda cap: cap is None, description="The most value of one user"
    )

    @model_validator(mode="after")
    def _caps_a_value(self) -> Self:
        if self.cap and self.metric != "value":
            raise ValueError("can have a cap only if its metric is value")
        return self

    def counts(self, event_type: str) -> bool:
        return self.types is None or type_key(event_type) in map(type_key, self.types)

    def is_same_as(self, other: "Goal") -> bool:
        """Return whether both count the same, whatever the order and the letter case of their types."""
        return self._in_plain_form() == other._in_plain_form()

    def _in_plain_form(self) -> dict[str, object]:
        return {**dict(self), "types": set(map(type_key, self.types or ()))}

    @property
    def wait(self) -> int:
        """From a first exposure until its outcome is final: the horizon, and time for late events to arrive."""
        return self.horizon + min(max(self.horizon // 10, SECOND), HOUR)


class Arm(Body):
    """A share of the users, and the model that serves them."""

    weight: float = Field(ge=0, le=1e9)
    model: Name | None = Field(description="null is an external arm: the caller's own recommender")
    scenario: Name | None = omitted_if(None, "The arm's rules")

    @model_validator(mode="after")
    def _can_follow_rules(self) -> Self:
        if self.scenario and self.model is None:
            raise ValueError("is external, and so cannot have a scenario")
        return self


class Plan(Body):
    """An experiment: its arms, its goal and its shadows."""

    model_config = example(
        name="spring", arms={"a": {"weight": 1, "model": "order"}, "b": {"weight": 1, "model": "time"}}, control="a"
    )

    name: Name
    arms: dict[Name, Arm] = Field(min_length=1, max_length=MAX_ARMS, fail_fast=True)
    control: Name
    goal: Goal | None = Field(default=None, description="Fixed once the experiment has begun")
    shadow: list[Name] = Field(default=[], max_length=MAX_ARMS, fail_fast=True)
    revision: int | None = Field(default=None, description="From GET; if it is stale, the change is refused")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.control not in self.arms:
            raise ValueError("must have a control that is one of its arms")
        if not any(arm.weight for arm in self.arms.values()):
            raise ValueError("must have an arm with a weight above 0")
        return self

    def models(self) -> list[str]:
        named = [self.arms[self.control].model, *(arm.model for arm in self.arms.values()), *self.shadow]
        return [name for name in dict.fromkeys(named) if name is not None]


def shares(arms: dict[str, Arm]) -> dict[str, Any]:
    """What a phase holds fixed. Weights of 1 and 1 are the same as 50 and 50."""
    total = sum(arm.weight for arm in arms.values())
    return {name: (round(arm.weight / total, 12), arm.model, arm.scenario) for name, arm in arms.items() if arm.weight}
