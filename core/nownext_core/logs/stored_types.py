"""Fitting an item file to the types that a store's attributes have."""

import re
from collections.abc import Collection
from typing import Any

from nownext_core.data.catalogue import AttributeType, Catalogue, Item, attribute_types
from nownext_core.data.families import PARENT

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


def correctable(stored: Catalogue, item_ids: Collection[str]) -> set[str]:
    """Return the attributes that are text only because of cells that a file with these items replaces."""
    replaced: set[str] = set()
    staying: set[str] = set()
    for item_id, item in stored.items():
        words = (
            n for n, value in (item.attributes or {}).items() if type(value) is str and not _NUMBER.fullmatch(value)
        )
        (replaced if item_id in item_ids else staying).update(words)
    return replaced - staying


def retyping(stored: Catalogue, new: Catalogue) -> list[Catalogue]:
    """Return the changes that give stored attributes the types of the new records, where that loses no value.

    The first change removes the old values, and the second puts back those that the new records do not replace.
    """
    before = attribute_types(stored)
    removed: dict[str, dict[str, Any]] = {}
    converted: dict[str, dict[str, Any]] = {}
    for name, kind in attribute_types(new).items():
        if before.get(name, kind) == kind:
            continue
        old = {i: value for i, item in stored.items() if (value := (item.attributes or {}).get(name)) is not None}
        staying = {item_id: _as(kind, value) for item_id, value in old.items() if item_id not in new}
        if ((before[name], kind) == ("text", "number") or name == PARENT) and None not in staying.values():
            for item_id in old:
                removed.setdefault(item_id, {})[name] = None
            for item_id, value in staying.items():
                converted.setdefault(item_id, {})[name] = value
    steps = filter(None, (removed, converted))
    return [{item_id: Item(attributes=values) for item_id, values in step.items()} for step in steps]


def _as(kind: AttributeType, value: Any) -> Any:
    if kind == "text":
        return f"{value:.15g}" if isinstance(value, int | float) else None
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else None
