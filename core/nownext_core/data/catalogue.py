"""What is known about items, apart from their events."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, Literal

from pydantic import BaseModel

from nownext_core.data.events import MAX_ID_BYTES, parse_id
from nownext_core.errors import FieldError, quoted
from nownext_core.util.arrays import Bools, Floats

AttributeType = Literal["text", "number", "boolean", "list"]
OWN_FIELDS: dict[str, AttributeType] = {
    "item_id": "text",
    "title": "text",
    "categories": "list",
    "available": "boolean",
}
TYPE_OF: dict[type, AttributeType] = {str: "text", int: "number", float: "number", bool: "boolean", list: "list"}
TYPE_WORDS = {"text": "text", "number": "a number", "boolean": "true or false", "list": "a list of texts"}

MAX_ATTRIBUTES = 200
MAX_NAME_CHARACTERS = 64
MAX_TEXT_CHARACTERS = 2000
MAX_LIST_VALUES = 1000
MAX_EXACT_INTEGER = 2**53


class Item(BaseModel):
    """One item's catalogue record. A field that is None is unknown, and leaves an earlier value in place."""

    title: str | None = None
    categories: list[str] | None = None
    available: bool | None = None
    attributes: dict[str, Any] | None = None  # Here None removes a value, and a missing name leaves it in place.

    def changed_by(self, change: "Item") -> "Item":
        fields = {name: value for name, value in change if value is not None}
        if self.attributes and change.attributes is not None:
            fields["attributes"] = self.attributes | change.attributes
        return self.model_copy(update=fields)

    def without_nulls(self, or_names: Collection[str] = ()) -> "Item":
        kept = {n: value for n, value in (self.attributes or {}).items() if value is not None and n not in or_names}
        return self.model_copy(update={"attributes": kept or None})


Catalogue = dict[str, Item]


def merged(catalogue: Catalogue, changes: Catalogue) -> Catalogue:
    """An attribute whose type changes loses its earlier values."""
    before, after = attribute_types(catalogue), attribute_types(changes)
    if retyped := {name for name, kind in after.items() if before.get(name, kind) != kind}:
        catalogue = {item_id: item.without_nulls(retyped) for item_id, item in catalogue.items()}
    return catalogue | {i: catalogue[i].changed_by(new) if i in catalogue else new for i, new in changes.items()}


def in_pages(catalogue: Catalogue, size: int) -> Iterator[Catalogue]:
    remaining = iter(catalogue.items())
    while page := dict(islice(remaining, size)):
        yield page


def by_field(items: Sequence[Item]) -> dict[str, tuple[list[int], list[Any]]]:
    """Return, for each field and attribute, the places of the items that set it, and their values."""
    fields: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for name in ("title", "categories", "available"):
        values = list(map(attrgetter(name), items))
        if places := [place for place, value in enumerate(values) if value is not None]:
            fields[name] = places, [values[place] for place in places]
    attributes = [item.attributes or {} for item in items]
    by_names = defaultdict(list)  # Most records name the same attributes, so whole rows can be turned into columns.
    for place, own in enumerate(attributes):
        by_names[tuple(own)].append(place)
    for own_names, places in by_names.items():
        columns = zip(*(attributes[place].values() for place in places), strict=True)
        for name, column in zip(own_names, columns, strict=True):
            fields[name][0].extend(places)
            fields[name][1].extend(column)
    return fields


def parse_attribute_name(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise ValueError(f"must be a name of 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name


def parse_scalar(value: object) -> Any:
    """A JSON value that an item or a filter can hold, apart from a list."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT_CHARACTERS or value != value.encode(errors="replace").decode():
            raise ValueError(f"must be valid Unicode of at most {MAX_TEXT_CHARACTERS:,} characters")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("must be a finite number")
    elif isinstance(value, int):
        if abs(value) > MAX_EXACT_INTEGER:
            raise ValueError(f"is over {MAX_EXACT_INTEGER:,} in size, and so not exact as a number; send it as text")
    elif value is not None:
        raise ValueError("must be text, a number, true, false, null or a list")
    return value


def parse_attribute_value(value: object) -> Any:
    if not isinstance(value, list):
        return parse_scalar(value)
    try:
        if len(value) <= MAX_LIST_VALUES and all(isinstance(text, str) for text in value):
            return list(map(parse_id, value))
    except ValueError:
        pass
    raise ValueError(f"as a list must have at most {MAX_LIST_VALUES:,} texts, each of 1 to {MAX_ID_BYTES} bytes")


def attribute_types(catalogue: Catalogue) -> dict[str, AttributeType]:
    """Of the attributes that have a value. It refuses two types under one name."""
    found = {
        (name, type(value)): None
        for item in catalogue.values()
        for name, value in (item.attributes or {}).items()
        if value is not None
    }
    types: dict[str, AttributeType] = {}
    for name, kind in found:
        if types.setdefault(name, TYPE_OF[kind]) != TYPE_OF[kind]:
            raise wrong_type(name, types[name])
    return types


def require_fitting(new: Mapping[str, AttributeType], present: Mapping[str, tuple[AttributeType, int]]) -> None:
    """`present` has each attribute's type, and how many items have it. One that none has may change its type."""
    for name, kind in new.items():
        if name in present and present[name][1] and present[name][0] != kind:
            raise wrong_type(name, present[name][0])
    if len({*new, *(name for name, (_, count) in present.items() if count)}) > MAX_ATTRIBUTES:
        raise too_many_attributes()


def wrong_type(name: str, kind: str) -> FieldError:
    return FieldError(
        f"attributes.{name}",
        f"The attribute {quoted(name)} is {TYPE_WORDS[kind]} for other items, and an attribute has one type.",
        "wrong_type",
    )


def too_many_attributes() -> FieldError:
    return FieldError("attributes", f"A catalogue has at most {MAX_ATTRIBUTES} attributes.", "too_many_attributes")


def covers(has_record: Bools, popularity: Floats) -> bool:
    """Return whether the items with a record have half of the recent events. A file with less is a mistake."""
    return bool(has_record.any() and 2 * popularity[has_record].sum() >= popularity.sum())
