"""Scenarios: stored request fields, so that a page's rules can change without a deploy."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from nownext_core.errors import FieldError, quoted, suggestion
from nownext_core.recommend.fields import NAME_PATTERN, example
from nownext_core.recommend.request import Request, RuleOptions, UserRules
from nownext_core.recommend.rules import criteria_of, require_attributes
from nownext_core.rules.selection import Selection, Selector

MAX_SCENARIOS = 200
MAX_SCENARIO_BYTES = 32_768


class Scenario(UserRules, RuleOptions):
    """Request fields that are stored under a name."""

    model_config = example(k=12, filter="price < 3 and in_set(:shop)", max_per={"brand": 2})

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(self.model_dump_json(exclude_none=True)) > MAX_SCENARIO_BYTES:
            raise ValueError(f"must have at most {MAX_SCENARIO_BYTES:,} characters; put long lists in an item set")
        return self

    def as_json(self) -> dict[str, Any]:
        """Only the fields that were given."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def require_fitting(self, selector: Selector) -> None:
        self.selection(selector)
        require_attributes(self, selector.catalogue)

    def selection(self, selector: Selector) -> Selection:
        """A parameter that is left for requests to fill counts as null."""
        return selector.make(criteria_of(self), defaultdict(lambda: None, self.params or {}))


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
