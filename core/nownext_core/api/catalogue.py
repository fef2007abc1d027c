"""Requests and replies that read the catalogue and its item sets."""

from typing import Any

from pydantic import BaseModel, Field

from nownext_core.api.fields import Body, Id, Name, example
from nownext_core.api.replies import Extensible
from nownext_core.data.catalogue import AttributeType


class ItemSearch(Body):
    """Words to look for, or the ids of items to read."""

    model_config = example(text="green tea")

    text: str = Field(default="", max_length=200, description="Every word must be in the title, id or a category")
    start: int = Field(default=0, ge=0, le=2**31, description="The `next` of the page before")
    item_ids: list[Id] | None = Field(default=None, max_length=1000, fail_fast=True)


class ItemRecord(BaseModel):
    """What the catalogue has for an item."""

    item_id: str
    title: str | None
    categories: list[str]
    available: bool
    attributes: dict[str, Any]


class FoundItems(BaseModel):
    """Up to 25 items that match, or all that were named."""

    items: list[ItemRecord]
    next: int | None


class Attribute(BaseModel):
    """An attribute, and how many items have it."""

    name: str
    type: Extensible[AttributeType]
    items: int


class AttributesReply(BaseModel):
    """The attributes, by name."""

    attributes: list[Attribute]


class ValueSearch(Body):
    """The attribute whose values are wanted."""

    name: Name
    text: str = Field(default="", max_length=200, description="Only values that hold this, in any letter case")


class AttributeValue(BaseModel):
    """A value, and how many items have it. Each text of a list is one value."""

    value: Any
    items: int


class AttributeValuesReply(BaseModel):
    """The 200 commonest values, commonest first."""

    values: list[AttributeValue]
    total: int = Field(description="How many different values match")
    lowest: float | None = Field(description="Of an attribute that is a number")
    highest: float | None


class OneSet(Body):
    """The item set that a request is about."""

    name: Id


class AnySet(Body):
    """An item set, or all of them."""

    name: Id | None = None


class SetName(BaseModel):
    """An item set."""

    name: str


class ItemSetReply(SetName):
    """An item set, with its members."""

    items: list[str]


class ItemSetsReply(BaseModel):
    """Every item set."""

    item_sets: list[SetName]
