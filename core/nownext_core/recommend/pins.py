"""Placing a request's pins, and saying why one cannot apply."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from nownext_core.api.options import RecommendOptions
from nownext_core.data.events import is_placeholder
from nownext_core.recommend.eligibility import Eligibility
from nownext_core.recommend.families import Members


class Pins(NamedTuple):
    placed: Sequence[tuple[int, str]] = ()  # (position on this page, item id) of the eligible ones. Positions rise.
    warnings: Sequence[str] = ()


def place_pins(
    options: RecommendOptions, eligibility: Eligibility, members: Members, subjects: Sequence[str], shown: Sequence[str]
) -> Pins:
    selection = eligibility.selection
    left_out = set(eligibility.complete().left_out)
    causes = cache(partial(_causes, options, eligibility, subjects, shown))
    placed = []
    pinned_heads = set()
    warnings = []
    position = 0
    for pin in sorted(options.pin or (), key=lambda pin: pin.position):
        item_id = pin.item_id
        head = selection.head_of(item_id.encode())
        meant = [item_id]
        if selection.is_stand_in(item_id) and item_id not in (options.candidates or ()):
            meant = selection.members_of(head.decode())
            item_id = members.chosen(head.decode(), lambda _: True)
        if not set(meant).isdisjoint(shown):
            continue
        if len(meant) > 1 and not selection.allows(item_id):
            warnings.append(pin_warning(pin.item_id, "no item of that family is available and passes the rules"))
        elif cause := _obstacle(item_id, options, eligibility, left_out, causes):
            warnings.append(pin_warning(pin.item_id, cause))
        elif head in pinned_heads:
            warnings.append(pin_warning(pin.item_id, "an earlier pin has its family"))
        else:
            pinned_heads.add(head)
            position = max(pin.position - len(shown), position + 1)
            placed.append((position, item_id))
    return Pins(placed, warnings)


def pin_warning(item_id: str, cause: str) -> str:
    return f'The pin of "{item_id}" does not apply: {cause}.'


def _obstacle(
    item_id: str,
    options: RecommendOptions,
    eligibility: Eligibility,
    left_out: set[bytes],
    causes: Callable[[], Mapping[bytes, str]],
) -> str | None:
    selection = eligibility.selection
    catalogue = selection.catalogue
    if is_placeholder(item_id):
        return "that is no item's id"
    if not selection.allows(item_id):
        if selection.lacks_record(item_id):
            has_spaces = item_id != item_id.strip()
            return "the catalogue has no such item" + ", and the id has a space at one end" * has_spaces
        if not catalogue.values(item_id, ["available"])["available"]:
            return "the item is not available"
        return "the item does not pass the filter or the categories"
    if options.candidates is not None and item_id not in options.candidates:
        return "the item is not one of the candidates"
    head = selection.head_of(item_id.encode())
    if eligibility.candidates is not None and head not in eligibility.candidates:
        return "the list holds only the user's own items"
    if head not in left_out:
        return None
    return causes().get(head, "the user has had or rejected the item, and the rules leave such items out")


def _causes(
    options: RecommendOptions, eligibility: Eligibility, subjects: Sequence[str], shown: Sequence[str]
) -> dict[bytes, str]:
    """Return why the request itself leaves out each family. A later cause wins."""
    return {
        eligibility.selection.head_of(item_id.encode()): cause
        for cause, item_ids in (
            ("an earlier page has its family", shown),
            ("the list is about that item", subjects),
            ("exclude leaves the item out", options.exclude or ()),
        )
        for item_id in item_ids
    }
