"""Telling from a request alone whether it may take long. A server gives such work to a thread."""

from nownext_core.api.options import ComplementsOptions, RecommendOptions, RuleOptions
from nownext_core.filters.selection import Selector
from nownext_core.recommend.plan import DEPTH_FOR_QUOTAS
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import criteria_of
from nownext_core.recommend.scenarios import options_in_force

# Rough costs, in microseconds.
_LONG = 10_000
_A_LISTED_ITEM = 30
_A_FIELD_OF_AN_ITEM = 1
_A_CANDIDATE = 10
_A_SENT_EVENT = 5
_A_VALUE = 1
_A_CHARACTER_OF_A_CURSOR = 1
_A_CHARACTER_OF_A_FILTER = 5
_ROWS_IN_A_MICROSECOND = 1000  # For each character of a filter.
_CHARACTERS_OF_A_CLAUSE = 12
_BYTES_OF_AN_EVENT = 25
_LONG_FOR_A_PLAN = 4000
_LONG_HISTORY_BYTES = 2000 * _BYTES_OF_AN_EVENT
_COSTLY = frozenset([*RecommendOptions.model_fields, "item_ids"]) - {"k", "at", "timezone", "exclude_seen"}


def is_long(request: Request, *, reads_whole_history: bool = False) -> bool:
    """Return whether a request would hold up the others of a batch."""
    if reads_whole_history and len(request.history.packed) > _LONG_HISTORY_BYTES:
        return True
    own = request.options
    if own.model_fields_set.isdisjoint(_COSTLY) and not request.scenarios:
        return own.k * _A_LISTED_ITEM > _LONG
    options = options_in_force(own, request.scenarios)
    for_an_item = _A_LISTED_ITEM * (DEPTH_FOR_QUOTAS if options.max_per or options.min_new else 1)
    left_out = len(options.exclude or ()) * _A_VALUE + len(options.cursor or "") * _A_CHARACTER_OF_A_CURSOR
    microseconds = (
        options.k * (for_an_item + len(options.fields or ()) * _A_FIELD_OF_AN_ITEM)
        + len(options.candidates or ()) * _A_CANDIDATE
        + len(own.history or ()) * _A_SENT_EVENT
        + len(own.item_ids if isinstance(own, ComplementsOptions) else ()) * _A_CANDIDATE
        + (len(request.history.packed) // _BYTES_OF_AN_EVENT if options.lists_only_own else 0) * _A_CANDIDATE
        + left_out
        + _values_in(options) * _A_VALUE
        + _characters_in(options) * _A_CHARACTER_OF_A_FILTER
    )
    return bool(options.explain) or microseconds > _LONG


def is_long_to_plan(request: Request, selector: Selector) -> bool:
    """Return whether its filters and boosts would take long to apply, and have not been applied lately."""
    own = request.options
    if not (request.scenarios or own.filter or own.boost or own.categories):
        return False
    options = options_in_force(own, request.scenarios)
    characters = _characters_in(options) + sum(len(scenario.filter or "") for _, scenario in request.scenarios)
    for_a_character = _A_CHARACTER_OF_A_FILTER + len(selector.catalogue) / _ROWS_IN_A_MICROSECOND
    # Each clause may name the same list.
    values = _values_in(options) * (1 + characters // _CHARACTERS_OF_A_CLAUSE)
    with selector.catalogue.lock:  # A warning about a category looks for the nearest name.
        may_warn = not all(map(selector.catalogue.categories.has, options.categories or ()))
    if characters * for_a_character + values * _A_VALUE <= _LONG_FOR_A_PLAN and not may_warn:
        return False
    return not selector.has(criteria_of(options, request.scenarios, has_candidates=options.candidates is not None))


def _characters_in(options: RuleOptions) -> int:
    return len(options.filter or "") + sum(len(boost.filter) + _CHARACTERS_OF_A_CLAUSE for boost in options.boost or ())


def _values_in(options: RuleOptions) -> int:
    lists = (value for value in (options.params or {}).values() if isinstance(value, list))
    return len(options.categories or ()) + sum(map(len, lists))
