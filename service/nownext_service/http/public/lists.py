"""What a page may ask of a list, and what it may see of the reply. A field that is not named here is closed to it."""

from collections.abc import Iterator, Mapping
from typing import Any

from nownext_core.api.lists import ComplementsRequest, RecommendRequest, SimilarRequest
from nownext_core.api.options import SORTS, Scenario
from nownext_core.filters.syntax import Node, Test, parse
from nownext_core.recommend.scenarios import find_scenarios
from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.http.public.access import PUBLIC_FIELDS, PublicAccess
from nownext_service.worker.worker import Worker

ListRequest = RecommendRequest | SimilarRequest | ComplementsRequest

REQUEST_FIELDS = frozenset(
    {"user_id", "item_id", "item_ids", "scenario", "params", "k", "cursor", "fields", "timezone"}
    | {"exclude", "categories", "exclude_seen", "only_seen", "sort", "min_new"}
)
_OWN_FIELDS = ("item_id", "title", "categories")
# No scores and no warnings: they tell how much an item sells, how it is boosted, and what a scenario says.
_REPLY_FIELDS = ("request_id", "experiment", "arm", "source", "next_cursor")
_ITEM_FIELDS = ("item_id", "title", "because", "reason", "pinned")


async def require_harmless(body: ListRequest, worker: Worker, access: PublicAccess) -> None:
    """Refuse values that would cost too much, or tell something about an attribute that pages may not see."""
    if body.k > limits.PUBLIC_K:
        raise ApiError(403, "forbidden_field", f"With the public key, k is at most {limits.PUBLIC_K}.", "k")
    if getattr(body, "sort", None) not in (None, *SORTS):
        raise ApiError(403, "forbidden_field", "With the public key, only a scenario can sort by an attribute.", "sort")
    if not all(map(access.shows, body.fields or ())):
        raise ApiError(403, "forbidden_field", f"A page gets only the attributes in {PUBLIC_FIELDS}.", "fields")

    async def check_params() -> None:
        names = [body.scenario, *(arm.scenario for arm in worker.deployment.routing.plan.arms.values())]
        for _, scenario in find_scenarios(worker.catalogue.scenarios, names):
            if not _hidden_params(scenario, access).isdisjoint(body.params or ()):
                detail = f"A page cannot set a parameter that is compared with an attribute outside {PUBLIC_FIELDS}."
                raise ApiError(403, "forbidden_field", detail, "params")

    if body.params:
        await worker.catalogue.with_newest_names(check_params)


def visible_part(reply: Mapping[str, Any], access: PublicAccess) -> dict[str, Any]:
    items = []
    for item in reply["items"]:
        shown = {name: item[name] for name in _ITEM_FIELDS if name in item}
        if "attributes" in item:
            shown["attributes"] = {name: value for name, value in item["attributes"].items() if access.shows(name)}
        items.append(shown)
    return {**{name: reply[name] for name in _REPLY_FIELDS if name in reply}, "items": items}


def _hidden_params(scenario: Scenario, access: PublicAccess) -> set[str]:
    """Return the parameters with which a page could find a hidden attribute's values, by trying."""
    hidden: set[str] = set()
    for text in filter(None, [scenario.filter, *(boost.filter for boost in scenario.boost or ())]):
        for test in _tests(parse(text)):
            attributes = [operand.content for operand in test.operands if operand.kind == "attribute"]
            if not all(name in _OWN_FIELDS or access.shows(name) for name in attributes):
                hidden.update(operand.content for operand in test.operands if operand.kind == "parameter")
    return hidden


def _tests(node: Node) -> Iterator[Test]:
    if node.kind == "test":
        yield node.parts
    else:
        for part in [node.parts] if node.kind == "not" else node.parts:
            yield from _tests(part)
