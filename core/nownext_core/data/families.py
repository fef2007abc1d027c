"""Families: the sizes or colours of one product, which share a `parent_id`. A model learns a family as one item."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.events import is_placeholder, parse_id
from nownext_core.data.log import Log
from nownext_core.util.disk import looked_up

PARENT = "parent_id"
MOST_MEMBERS = 2500  # More share a category, or a stand-in for no parent.


def parse_parent(value: object) -> str | None:
    """Return the id that a value of `parent_id` names. Shops write 0 for an item without a parent."""
    try:
        parent = parse_id(int(value) if isinstance(value, float) and value.is_integer() else value)
    except ValueError:
        return None
    return None if parent == "0" or is_placeholder(parent) else parent


def parents_in(pages: Iterable[Catalogue]) -> dict[str, str]:
    """Return each member's parent. A parent has none itself."""
    members: dict[str, list[str]] = {}
    for page in pages:
        for item_id, item in page.items():
            if item.attributes and (parent := parse_parent(item.attributes.get(PARENT))) and parent != item_id:
                members.setdefault(parent, []).append(item_id)
    return {
        item_id: parent
        for parent, own in members.items()
        for item_id in own
        if len(own) <= MOST_MEMBERS and item_id not in members
    }


def by_family(log: Log, parents: Mapping[str, str]) -> Log:
    """Return the log with each member's events under its parent's id."""
    if parents.keys().isdisjoint(log.item_ids):
        return log
    ids = [parents.get(item_id, item_id) for item_id in log.item_ids]
    numbers = {item_id: number for number, item_id in enumerate(sorted(set(ids)))}
    items = looked_up(np.array([numbers[item_id] for item_id in ids]), log.items)
    return replace(log, item_ids=list(numbers), items=items)
