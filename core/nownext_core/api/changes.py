"""Changes to the catalogue and to item sets, as a caller sends them."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PlainValidator, WithJsonSchema, field_validator, model_validator

from nownext_core.api.fields import LIST_LIMIT, MAX_TITLE_CHARACTERS, Body, Categories, Id, Name, example
from nownext_core.data.catalogue import MAX_ATTRIBUTES, OWN_FIELDS, Catalogue, Item, parse_attribute_value
from nownext_core.data.families import PARENT
from nownext_core.errors import FieldError, quoted

MAX_SETS = 2000
MAX_SET_SIZE = 1_000_000
MAX_IDS_A_CALL = 200_000

_VALUE_SCHEMA = {
    "anyOf": [
        *({"type": kind} for kind in ("string", "number", "boolean", "null")),
        {"type": "array", "items": {"type": "string"}},
    ]
}
_Value = Annotated[Any, PlainValidator(parse_attribute_value), WithJsonSchema(_VALUE_SCHEMA)]
_Members = Annotated[list[Id], Field(max_length=MAX_IDS_A_CALL, fail_fast=True)]


class ItemChange(Body):
    """New values for one item. A field left out keeps its value."""

    item_id: Id
    title: str | None = Field(default=None, max_length=MAX_TITLE_CHARACTERS)
    categories: Categories | None = None
    available: bool | None = None
    parent_id: Id | None = Field(default=None, description="Short for the attribute of this name")
    attributes: dict[Name, _Value] | None = Field(
        default=None, max_length=MAX_ATTRIBUTES, fail_fast=True, description="The named ones change; null removes one"
    )

    @field_validator("attributes")
    @classmethod
    def _has_no_own_field(cls, attributes: dict[str, Any] | None) -> dict[str, Any] | None:
        for name in OWN_FIELDS.keys() & (attributes or {}).keys():
            raise ValueError(f"cannot hold {quoted(name)}, which is a field of the item itself")
        return attributes


class ItemsRequest(Body):
    """Changes to the catalogue, applied in order."""

    model_config = example(
        items=[{"item_id": "1001", "title": "Espresso", "categories": ["coffee"], "attributes": {"price": 2.5}}]
    )

    items: Annotated[list[ItemChange], LIST_LIMIT]

    def by_id(self) -> Catalogue:
        changes: Catalogue = {}
        for new in self.items:
            attributes = new.attributes
            if "parent_id" in new.model_fields_set:
                attributes = {**(attributes or {}), PARENT: new.parent_id}
            item = Item(title=new.title, categories=new.categories, available=new.available, attributes=attributes)
            changes[new.item_id] = changes[new.item_id].changed_by(item) if new.item_id in changes else item
        return changes


class ItemsReply(BaseModel):
    """How many items were changed."""

    updated: int


class SetChange(Body):
    """An item set's new members, or members to add and then to remove. A set that does not exist is made."""

    model_config = example(name="berlin-mitte", add=["1001"], remove=["1002"])

    name: Id
    items: _Members | None = None
    add: _Members | None = None
    remove: _Members | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.items is None) == (self.add is None and self.remove is None):
            raise ValueError("needs either items, or add and remove")
        return self

    def steps(self) -> list[tuple[bool, list[bytes]]]:
        """Each says whether its items are members from now on."""
        lists = ((True, self.items), (True, self.add), (False, self.remove))
        return [(is_member, [item_id.encode() for item_id in ids]) for is_member, ids in lists if ids]


def too_many_sets() -> FieldError:
    return FieldError("name", f"There are {MAX_SETS:,} item sets already. Delete one.", "too_many_sets")


def set_too_large() -> FieldError:
    return FieldError("add", f"An item set has at most {MAX_SET_SIZE:,} items.", "set_too_large")
