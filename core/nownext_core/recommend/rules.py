"""Turning a request's rules into a Selection, a simpler request, and the layout of its page."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pydantic_core import to_json

from nownext_core.api.options import RuleOptions, UserRules
from nownext_core.errors import FieldError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.conditions import no_such_attribute
from nownext_core.filters.selection import Criteria, Selection, Selector
from nownext_core.model.event_types import is_named
from nownext_core.recommend.cursor import MAX_PAGED_ITEMS, read_cursor
from nownext_core.recommend.history_reader import HistoryReader, for_stored_types
from nownext_core.recommend.request import Request
from nownext_core.recommend.scorer import Scorer

# A request that sets none of these goes straight to the scorer.
RULE_FIELDS = frozenset({*RuleOptions.model_fields, *UserRules.model_fields, "cursor"}) - {
    *("k", "exclude", "exclude_seen", "target_type"),
}
_DEPTH_FOR_MAX_PER = 3  # So many times k items are fetched at first.


class Layout(NamedTuple):
    """What is left to do when the best items are known."""

    asked: Request
    k: int
    pins: list[tuple[int, str]]  # (position on this page, item id) of the eligible ones
    shown: list[str] | None  # On the pages before. None if the caller does not page.


def criteria_of(options: RuleOptions, more_filters: Sequence[tuple[str, str]] = ()) -> Criteria:
    return Criteria(
        (*more_filters, *([("filter", options.filter)] if options.filter else ())),
        tuple((boost.filter, boost.factor) for boost in options.boost or ()),
        to_json(options.params or {}),
        None if options.categories is None else tuple(options.categories),
    )


def require_attributes(options: RuleOptions, catalogue: ColumnCatalogue) -> None:
    for field, names in (("max_per", options.max_per), ("fields", options.fields)):
        for name in names or ():
            if name not in catalogue.columns:
                raise FieldError(field, f"In {field}: {no_such_attribute(name, catalogue)}", "unknown_attribute")


def apply_rules(asked: Request, selector: Selector, scorer: Scorer) -> tuple[Request, Selection, Layout]:
    """The request that comes back says all that is left in `k`, `exclude`, `candidates` and `exclude_seen`."""
    options = asked.options
    criteria = criteria_of(options, asked.scenario_filters)._replace(has_candidates=options.candidates is not None)
    selection = selector.select(criteria)
    require_attributes(options, selection.catalogue)
    shown = None if options.cursor is None else read_cursor(options.cursor)
    k = min(options.k, MAX_PAGED_ITEMS - len(shown or ()))
    request = _with_history_rules(asked, scorer.reader)
    left_out, pins = [*(request.options.exclude or ()), *(shown or ())], list[tuple[int, str]]()
    if options.pin:
        # A pin beats the model's habit of leaving out seen items, but not a request that says so.
        for_pins = request.changed(exclude=left_out, exclude_seen=bool(request.options.exclude_seen))
        eligible = scorer.eligible([pin.item_id for pin in options.pin], for_pins, selection)
        for position, item_id in sorted((pin.position, pin.item_id) for pin in options.pin if pin.item_id in eligible):
            pins.append((max(position - len(shown or ()), pins[-1][0] + 1 if pins else 1), item_id))
        left_out += eligible
    depth = k * (_DEPTH_FOR_MAX_PER if options.max_per else 1) + (shown is not None)
    if depth != options.k or shown or pins:
        request = request.changed(k=depth, exclude=left_out)
    return request, selection, Layout(asked, k, pins, shown)


def _with_history_rules(request: Request, reader: HistoryReader) -> Request:
    options, history = request.options, request.history
    if not (options.only_seen or options.exclude_recent):
        return request
    types = options.seen_types
    is_meant = for_stored_types(partial(is_named, names=types or ()))

    def of_types(item_ids: list[bytes], kinds: list[bytes], _: list[bytes]) -> list[bytes]:
        return [item_id for item_id, kind in zip(item_ids, kinds, strict=True) if types is None or is_meant(kind)]

    if options.exclude_recent:
        recent = dict.fromkeys(of_types(*history.since(request.at - options.exclude_recent).fields()))
        request = request.changed(exclude=[*(options.exclude or ()), *map(bytes.decode, recent)])
    if options.only_seen:
        own = reader.item_ids(history) if types is None else of_types(*history.fields())
        newest_first = dict.fromkeys(map(bytes.decode, reversed(own)))
        candidates = (
            [*newest_first] if options.candidates is None else [i for i in options.candidates if i in newest_first]
        )
        request = request.changed(candidates=candidates, exclude_seen=False)
    return request
