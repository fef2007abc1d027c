"""The client's calls, each written once for the sync and the async client.

Keywords are sent as they are, and the server checks them. So a mistake gets the same refusal as over plain HTTP.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

from httpx import Response

from nownext.exchange import Call, ServiceError, parse
from nownext.keywords import keywords_of
from nownext.stamps import Stamps
from nownext.values import Fields, Id, Ids, as_json
from nownext_core.api.arrivals import ArrivalsReply
from nownext_core.api.catalogue import (
    Attribute,
    AttributesReply,
    AttributeValuesReply,
    FoundItems,
    ItemSearch,
    ItemSetReply,
    ItemSetsReply,
    OneSet,
)
from nownext_core.api.changes import ItemsRequest, SetChange
from nownext_core.api.experiments import ExperimentsReply, ListedExperiment, Report, UserArm
from nownext_core.api.health import HealthReply, ReadyReply
from nownext_core.api.histories import EventsReply, EventsRequest, HistoryReply, MergeRequest, OneUser, UsersReply
from nownext_core.api.lists import ComplementsRequest, RecommendReply, RecommendRequest, SimilarReply, SimilarRequest
from nownext_core.api.models import (
    FROM_FLAG,
    BundlesReply,
    ListedBundle,
    ModelsReply,
    ModelStatus,
    SwapReply,
    SwapRequest,
)
from nownext_core.api.options import Scenario
from nownext_core.api.placements import PlacementsReply
from nownext_core.api.quality import Quality
from nownext_core.api.user_data import UserData

_STAMPS = Stamps()  # For all clients, as a caller may make a new one to try again.


class Tagged(NamedTuple):
    """A scenario's or an experiment's fields, and the ETag to pass as `if_match` when writing them back."""

    fields: dict[str, Any]  # Not a model, so that writing them back keeps those that only a newer server knows.
    etag: str


# Lists


@keywords_of(RecommendRequest)
def recommend(user_id: Id | None = None, **fields: Any) -> Call[RecommendReply]:
    """Return a user's likeliest next items."""
    return Call("POST", "/recommend", partial(parse, RecommendReply), {"user_id": user_id, **fields})


@keywords_of(SimilarRequest)
def similar(item_id: Id, **fields: Any) -> Call[SimilarReply]:
    """Return the items nearest to one item."""
    return Call("POST", "/similar", partial(parse, SimilarReply), {"item_id": item_id, **fields})


@keywords_of(ComplementsRequest)
def complements(item_ids: Ids, **fields: Any) -> Call[SimilarReply]:
    """Return what goes with a basket."""
    return Call("POST", "/complements", partial(parse, SimilarReply), {"item_ids": item_ids, **fields})


# Events and users


@keywords_of(EventsRequest)
def add_events(events: Iterable[Fields], **fields: Any) -> Call[EventsReply]:
    """Store events, each a dict. A bad event is rejected alone, and the reply lists it."""
    if isinstance(events, str | Mapping) or hasattr(events, "columns"):
        problem = f"events must be a list of dicts, not {type(events).__name__}."
        raise ServiceError(problem, 422, "invalid_request", "events")
    # Stamped here, so that a retry is the same event and not a second one.
    sent = list(events)
    places = [
        place for place, event in enumerate(sent) if isinstance(event, Mapping) and event.get("timestamp") is None
    ]
    unstamped = [as_json(sent[place]) for place in places]
    times = _STAMPS.take(unstamped)
    for place, time in zip(places, times, strict=True):
        sent[place] = {**sent[place], "timestamp": time}
    keep_times = partial(_STAMPS.keep, unstamped, times)
    return Call("POST", "/events", partial(parse, EventsReply), {"events": sent, **fields}, on_failure=keep_times)


def arrivals() -> Call[ArrivalsReply]:
    """Return how many events were accepted and rejected in the last seven days, and why."""
    return Call("GET", "/arrivals", partial(parse, ArrivalsReply))


@keywords_of(OneUser)
def history(user_id: Id, **fields: Any) -> Call[HistoryReply]:
    """Return a user's stored events, oldest first."""
    return Call("GET", "/history", partial(parse, HistoryReply), query={"user_id": user_id, **fields})


@keywords_of(OneUser)
def erase(user_id: Id, **fields: Any) -> Call[None]:
    """Erase a user, and the visitors who were merged into them."""
    return Call("DELETE", "/history", _no_result, query={"user_id": user_id, **fields})


@keywords_of(MergeRequest)
def merge_users(from_user_id: Id, into_user_id: Id, **fields: Any) -> Call[None]:
    """Move a visitor's events to the user that they logged in as."""
    body = {"from_user_id": from_user_id, "into_user_id": into_user_id, **fields}
    return Call("POST", "/users/merge", _no_result, body)


@keywords_of(OneUser)
def user_data(user_id: Id, **fields: Any) -> Call[UserData]:
    """Return all that the store and the journal hold about a user."""
    return Call("GET", "/users/data", partial(parse, UserData), query={"user_id": user_id, **fields})


def users() -> Call[list[str]]:
    """Return the ids of a few users who have events."""
    return Call("GET", "/users", lambda response: parse(UsersReply, response).user_ids)


# The catalogue


@keywords_of(ItemsRequest)
def put_items(items: Iterable[Fields], **fields: Any) -> Call[None]:
    """Set titles, categories, availability or attributes. Each item is a dict, and a field left out keeps its value."""
    return Call("PUT", "/items", _no_result, {"items": list(items), **fields})


@keywords_of(ItemSearch)
def search_items(text: str = "", **fields: Any) -> Call[FoundItems]:
    """Return the records of the items that have these words, or of `item_ids`."""
    return Call("POST", "/items/search", partial(parse, FoundItems), {"text": text, **fields})


def attributes() -> Call[list[Attribute]]:
    """Return the attributes that rules can name."""
    return Call("GET", "/attributes", lambda response: parse(AttributesReply, response).attributes)


def attribute_values(name: str, text: str = "") -> Call[AttributeValuesReply]:
    """Return an attribute's commonest values that hold this text."""
    return Call("GET", "/attributes/values", partial(parse, AttributeValuesReply), query={"name": name, "text": text})


@keywords_of(SetChange)
def put_item_set(name: Id, items: Ids | None = None, **fields: Any) -> Call[None]:
    """Replace a set's members, or `add` and `remove` some."""
    return Call("PUT", "/item-sets", _no_result, {"name": name, "items": items, **fields})


@keywords_of(OneSet)
def item_set(name: Id, **fields: Any) -> Call[list[str]]:
    """Return a set's members."""
    query = {"name": name, **fields}
    return Call("GET", "/item-sets", lambda response: parse(ItemSetReply, response).items, query=query)


def item_sets() -> Call[list[str]]:
    """Return the names of all item sets."""
    return Call("GET", "/item-sets", lambda response: [one.name for one in parse(ItemSetsReply, response).item_sets])


@keywords_of(OneSet)
def delete_item_set(name: Id, **fields: Any) -> Call[None]:
    """Delete a set, unless a scenario names it."""
    return Call("DELETE", "/item-sets", _no_result, query={"name": name, **fields})


# Scenarios


@keywords_of(Scenario)
def put_scenario(name: str, *, if_match: str | None = None, if_absent: bool = False, **fields: Any) -> Call[None]:
    """Store request fields under a name."""
    return Call("PUT", _path("scenarios", name), _no_result, fields, headers=_conditions(if_match, if_absent=if_absent))


def scenario(name: str) -> Call[Tagged]:
    """Return a scenario's fields and ETag."""
    return Call("GET", _path("scenarios", name), _tagged)


def scenarios() -> Call[dict[str, dict[str, Any]]]:
    """Return the fields of every scenario, by name."""
    return Call("GET", "/scenarios", lambda response: response.json()["scenarios"])


def delete_scenario(name: str, *, if_match: str | None = None) -> Call[None]:
    """Delete a scenario, unless an arm of the running experiment names it."""
    return Call("DELETE", _path("scenarios", name), _no_result, headers=_conditions(if_match))


# Experiments


def put_experiment(plan: Fields, *, if_match: str | None = None, if_absent: bool = False) -> Call[None]:
    """Start an experiment, or a new phase of the running one. `plan` is a dict with the fields of a Plan."""
    return Call("PUT", "/experiment", _no_result, plan, headers=_conditions(if_match, if_absent=if_absent))


def experiment() -> Call[Tagged]:
    """Return the running experiment's plan and ETag."""
    return Call("GET", "/experiment", _tagged)


def arm(user_id: Id) -> Call[UserArm]:
    """Return the arm that a user's next list would come from."""
    return Call("GET", "/experiment/arm", partial(parse, UserArm), query={"user_id": user_id})


def experiments() -> Call[list[ListedExperiment]]:
    """Return the stored experiments, newest first."""
    return Call("GET", "/experiments", lambda response: parse(ExperimentsReply, response).experiments)


def report(name: str) -> Call[Report]:
    """Return an experiment's counts, lifts and verdict."""
    return Call("GET", f"{_path('experiments', name)}/report", partial(parse, Report))


def delete_experiment(name: str) -> Call[None]:
    """Delete an experiment that has ended, with its outcomes."""
    return Call("DELETE", _path("experiments", name), _no_result)


# Models


def models() -> Call[dict[str, ModelStatus]]:
    """Return each model's status, by name."""
    return Call("GET", "/models", lambda response: parse(ModelsReply, response).models)


def bundles() -> Call[list[ListedBundle]]:
    """Return the bundles in the server's --models-dir, newest first."""
    return Call("GET", "/bundles", lambda response: parse(BundlesReply, response).bundles)


@keywords_of(SwapRequest)
def put_model(
    name: str, bundle: str, *, if_match: str | None = None, if_absent: bool = False, **fields: Any
) -> Call[SwapReply]:
    """Have every worker load a bundle, and then serve it as this model. `models` shows how that went."""
    body = {"bundle": bundle, **fields}
    headers = _conditions(if_match, if_absent=if_absent)
    return Call("PUT", _path("models", name), partial(parse, SwapReply), body, headers=headers)


def rollback(name: str, from_version: str | None, statuses: Mapping[str, ModelStatus], fields: Fields) -> Call[None]:
    """Go back by one bundle. The request names the bundle to leave, so that a second attempt goes no further."""
    wanted = statuses[name].wanted if name in statuses else None
    if wanted is None:
        leaving = {"from_version": from_version, "from_bundle": FROM_FLAG}
    elif from_version in (None, wanted.version):
        leaving = {"from_version": wanted.version, "from_bundle": wanted.bundle}
    else:
        leaving = {"from_version": from_version}
    path = f"{_path('models', name)}/rollback"
    return Call("POST", path, _no_result, {**leaving, **fields}, done_code="already_rolled_back")


def delete_model(name: str, *, if_match: str | None = None) -> Call[None]:
    """Unload a model that the experiment does not use."""
    return Call("DELETE", _path("models", name), _no_result, headers=_conditions(if_match))


def quality() -> Call[Quality]:
    """Return the hits, coverage and fallbacks of each model and scenario, by day."""
    return Call("GET", "/quality", partial(parse, Quality))


def placements(days: int = 7) -> Call[PlacementsReply]:
    """Return the lists, clicks, orders and credited revenue of each route and scenario."""
    return Call("GET", "/placements", partial(parse, PlacementsReply), query={"days": days})


# The server


def health() -> Call[HealthReply]:
    """Return the reply of a server whose process is alive."""
    return Call("GET", "/healthz", partial(parse, HealthReply))


def readiness() -> Call[ReadyReply]:
    """Return the loaded versions and the store's state. A server that should get no traffic refuses, with 503."""
    return Call("GET", "/readyz", partial(parse, ReadyReply))


def _no_result(response: Response) -> None:
    response.json()  # A proxy's own page must not pass for success.


def _tagged(response: Response) -> Tagged:
    return Tagged(response.json(), response.headers["ETag"])


def _conditions(if_match: str | None, *, if_absent: bool = False) -> dict[str, str]:
    headers = {} if if_match is None else {"If-Match": if_match}
    return headers | {"If-None-Match": "*"} if if_absent else headers


def _path(collection: str, name: str) -> str:
    return f"/{collection}/" + quote(name, safe="").replace(".", "%2E")  # Two dots would lead to another route.
