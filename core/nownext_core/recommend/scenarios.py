"""Scenarios: stored request fields, so that a page's rules can change without a deploy."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from nownext_core.api.fields import NAME_PATTERN
from nownext_core.api.options import RECENT, ListOptions, RecommendOptions, Scenario
from nownext_core.errors import FieldError, quoted, suggestion

MAX_SCENARIOS = 200
Scenarios = tuple[tuple[str, Scenario], ...]  # Each with its name.
_FIELDS_WITHOUT_A_USER = {*ListOptions.model_fields, "candidates"}


def find_scenarios(stored: Mapping[str, Scenario], names: Iterable[str | None]) -> Scenarios:
    """Return the scenarios of these names. An unknown name raises FieldError."""
    found = {}
    for name in filter(None, names):
        if name not in stored:
            problem = f"There is no scenario {quoted(name)}.{suggestion(name, stored)}"
            raise FieldError("scenario", problem, "unknown_scenario")
        found[name] = stored[name]
    return tuple(found.items())


def options_in_force(own: ListOptions, scenarios: Scenarios) -> RecommendOptions:
    """Return a request's options together with those of its scenarios.

    The request's own fields win, and then an earlier scenario's. `params` are joined by name. `filter` stays the
    request's, because all filters apply. A list about items takes no rule about a user's history.
    """
    if not scenarios and isinstance(own, RecommendOptions):
        return own
    fields = _given(own)
    for _, scenario in scenarios:
        stored = _given(scenario)
        if fields.get("exclude_seen"):
            stored.pop("only_seen", None)
            if stored.get("sort") == RECENT:
                del stored["sort"]
        params = {**stored.get("params", {}), **fields.get("params", {})}
        fields = {**stored, **fields, "params": params, "filter": own.filter}
    if isinstance(own, RecommendOptions):
        return own.model_copy(update=fields)
    return RecommendOptions.model_construct(**{name: fields[name] for name in fields.keys() & _FIELDS_WITHOUT_A_USER})


def with_scenario(stored: Mapping[str, Scenario], name: str, scenario: Scenario) -> dict[str, Scenario]:
    """Return the stored scenarios with one more, or with a new form of one."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise FieldError("name", "A scenario's name has 1 to 64 letters, digits, dots, dashes and underscores.")
    if name not in stored and len(stored) >= MAX_SCENARIOS:
        raise FieldError("name", f"There are {MAX_SCENARIOS} scenarios already. Delete one.", "too_many_scenarios")
    return {**stored, name: scenario}


def _given(options: BaseModel) -> dict[str, Any]:
    return {name: value for name in options.model_fields_set if (value := getattr(options, name)) is not None}
