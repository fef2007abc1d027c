"""Checking a request's or a scenario's rules against the catalogue. A mistake raises FieldError."""

from collections import defaultdict

from pydantic_core import to_json

from nownext_core.api.options import SORTS, RecommendOptions, RuleOptions, Scenario
from nownext_core.errors import FieldError, quoted
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.conditions import no_such_attribute
from nownext_core.filters.selection import Criteria, Selection, Selector
from nownext_core.recommend.scenarios import Scenarios

MAX_FIELD_VALUES = 50_000  # k times the number of fields.


def select(selector: Selector, options: RecommendOptions, scenarios: Scenarios) -> Selection:
    """Apply a request's filters and boosts, and the filters of its scenarios."""
    has_candidates = options.candidates is not None
    if scenarios or has_candidates or options.filter or options.boost or options.categories is not None:
        selection = selector.select(criteria_of(options, scenarios, has_candidates=has_candidates))
    else:
        selection = selector.available()
    if options.max_per or options.fields or options.sort:
        _require_attributes(options, selection.catalogue)
    return selection


def selection_of(scenario: Scenario, selector: Selector) -> Selection:
    """Apply a scenario's filter and boosts. A parameter that is left for requests to fill counts as null."""
    return selector.make(criteria_of(scenario), defaultdict(lambda: None, scenario.params or {}))


def require_fitting(scenario: Scenario, selector: Selector) -> None:
    """Raise FieldError if a scenario's rules do not fit the catalogue."""
    _require_attributes(scenario, selection_of(scenario, selector).catalogue)


def criteria_of(options: RuleOptions, scenarios: Scenarios = (), *, has_candidates: bool = False) -> Criteria:
    filters = [(f"scenarios.{name}.filter", scenario.filter) for name, scenario in scenarios if scenario.filter]
    if options.filter:
        filters.append(("filter", options.filter))
    return Criteria(
        filters=tuple(filters),
        boosts=tuple((boost.filter, boost.factor) for boost in options.boost or ()),
        params=to_json(options.params or {}),
        categories=None if options.categories is None else tuple(options.categories),
        has_candidates=has_candidates,
    )


def _require_attributes(options: RecommendOptions | Scenario, catalogue: ColumnCatalogue) -> None:
    if options.k * len(options.fields or ()) > MAX_FIELD_VALUES:
        problem = f"A reply has at most {MAX_FIELD_VALUES:,} values of fields. Ask for fewer fields, or a lower k."
        raise FieldError("fields", problem, "too_much_work")
    for field, names in (("max_per", options.max_per), ("fields", options.fields)):
        for name in names or ():
            if name not in catalogue.columns:
                raise FieldError(field, f"In {field}: {no_such_attribute(name, catalogue)}", "unknown_attribute")
    if options.sort and options.sort not in SORTS:
        name = options.sort.removeprefix("-")
        if name not in catalogue.columns:
            problem = f"In sort: {no_such_attribute(name, catalogue)} The other values are {', '.join(SORTS)}."
            raise FieldError("sort", problem, "unknown_attribute")
        if catalogue.columns[name].type == "list":
            raise FieldError("sort", f"In sort: {quoted(name)} is a list, and lists have no order.", "wrong_type")
