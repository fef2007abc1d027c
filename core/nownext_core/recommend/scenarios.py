"""Scenarios: stored request fields, so that a page's rules can change without a deploy."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nownext_core.api.fields import NAME_PATTERN
from nownext_core.api.options import Scenario
from nownext_core.errors import FieldError, quoted, suggestion
from nownext_core.filters.selection import Selection, Selector
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import criteria_of, require_attributes

MAX_SCENARIOS = 200


def require_fitting(scenario: Scenario, selector: Selector) -> None:
    """Raise FieldError if a scenario's rules do not fit the catalogue."""
    selection_of(scenario, selector)
    require_attributes(scenario, selector.catalogue)


def selection_of(scenario: Scenario, selector: Selector) -> Selection:
    """Apply a scenario's filter and boosts. A parameter that is left for requests to fill counts as null."""
    return selector.make(criteria_of(scenario), defaultdict(lambda: None, scenario.params or {}))


def with_scenarios(request: Request, scenarios: Mapping[str, Scenario], names: Sequence[str | None]) -> Request:
    """The request's own fields beat those of the scenarios, and an earlier scenario's beat a later one's.

    All filters apply, and `params` are joined by name.
    """
    if not any(names):
        return request
    own, filters = request.options, {}
    fields = {name: value for name in own.model_fields_set if (value := getattr(own, name)) is not None}
    for name in filter(None, names):
        if (scenario := scenarios.get(name)) is None:
            problem = f"There is no scenario {quoted(name)}.{suggestion(name, scenarios)}"
            raise FieldError("scenario", problem, "unknown_scenario")
        if scenario.filter:
            filters[f"scenarios.{name}.filter"] = scenario.filter
        given = {field: value for field in scenario.model_fields_set if (value := getattr(scenario, field)) is not None}
        params = {**given.get("params", {}), **fields.get("params", {})}
        if fields.get("exclude_seen"):
            given.pop("only_seen", None)
        fields = {**given, **fields, "params": params, "filter": own.filter}
    return request.changed(**fields)._replace(scenario_filters=tuple(filters.items()))


def with_scenario(scenarios: Mapping[str, Scenario], name: str, scenario: Scenario) -> dict[str, Scenario]:
    if not re.fullmatch(NAME_PATTERN, name):
        raise FieldError("name", "A scenario's name has 1 to 64 letters, digits, dots, dashes and underscores.")
    if name not in scenarios and len(scenarios) >= MAX_SCENARIOS:
        raise FieldError("name", f"There are {MAX_SCENARIOS} scenarios already. Delete one.", "too_many_scenarios")
    return {**scenarios, name: scenario}
