"""The client's calls without their input and output, so that the sync and async forms share them."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone, tzinfo
from decimal import Decimal
from functools import partial
from operator import itemgetter
from typing import Any, Generic, NotRequired, TypedDict, TypeVar
from urllib.parse import quote
from zoneinfo import ZoneInfo

import httpx
from pydantic_core import to_json

from nownext.replies import (
    Attribute,
    EventsResult,
    History,
    ModelStatus,
    Recommendations,
    ServiceError,
    SimilarItems,
    Swap,
    Tagged,
)
from nownext.stamps import Stamps

Id = str | int
Time = datetime | str | int | float
Ids = Sequence[str] | Sequence[int]
Value = str | float | Decimal | bool | Sequence[str] | Sequence[float] | None
Reply = TypeVar("Reply")

_RETRIED = (429, 502, 503, 504)
_LONGEST_PAUSE = 5.0
_STAMPS = Stamps()  # For all clients, as a caller may make a new one to try again.


class _EventFields(TypedDict):
    item_id: Id
    event_id: NotRequired[Id]
    type: NotRequired[str]
    value: NotRequired[float | Decimal]
    timezone: NotRequired[str | tzinfo]


class PastEvent(_EventFields):
    """An event of a history that is sent with a request."""

    timestamp: Time


class Event(_EventFields):
    """An event to store."""

    user_id: Id
    timestamp: NotRequired[Time]
    request_id: NotRequired[str]


class Item(TypedDict):
    """New values for an item."""

    item_id: Id
    title: NotRequired[str]
    categories: NotRequired[Sequence[str]]
    available: NotRequired[bool]
    attributes: NotRequired[Mapping[str, Value]]


class Boost(TypedDict):
    """Multiplies the odds of the items that pass a filter."""

    filter: str
    factor: float


class Pin(TypedDict):
    """An item, and its place in the list, from 1."""

    item_id: Id
    position: int


class _Rules(TypedDict, total=False):
    k: int
    exclude: Ids
    categories: Sequence[str]
    filter: str
    params: Mapping[str, Value]
    boost: Sequence[Boost]
    pin: Sequence[Pin]
    max_per: Mapping[str, int]
    fields: Sequence[str]


class Scenario(_Rules, total=False):
    """The keywords that can be stored under a name."""

    exclude_seen: bool
    candidates: Ids
    target_type: str
    only_seen: bool
    exclude_recent: str
    seen_types: Sequence[str]
    explain: bool


class ListFilters(_Rules, total=False):
    """The keywords of every kind of list."""

    cursor: str
    scenario: str


class RecommendFilters(ListFilters, Scenario, total=False):
    """The keywords of a user's list that need no server."""

    at: Time
    timezone: str | tzinfo


class SetChange(TypedDict, total=False):
    """The keywords of `put_item_set`, in place of all of its items."""

    add: Ids
    remove: Ids


class Filters(ListFilters, total=False):
    """The keywords of the client's `similar` and `complements`."""

    model: str


class RecommendOptions(Filters, RecommendFilters, total=False):
    """The keywords of the client's `recommend`."""

    history: Sequence[PastEvent]
    track: bool


def as_json(body: Mapping[str, object]) -> bytes:
    fields = {name: _with_floats(value) if name == "params" else value for name, value in body.items()}
    for name, numeric in (("events", "value"), ("history", "value"), ("items", "attributes")):
        if isinstance(records := body.get(name), list | tuple):
            fields[name] = [
                {**record, numeric: _with_floats(record[numeric])}
                if isinstance(record, dict) and numeric in record
                else record
                for record in records
            ]
    return to_json(fields, fallback=plain)


def _with_floats(given: object) -> object:
    """A Decimal, the usual type for money, would be sent as text."""
    if isinstance(given, list | tuple):
        return list(map(_with_floats, given))
    if isinstance(given, Mapping):
        return {name: _with_floats(value) for name, value in given.items()}
    return float(given) if isinstance(given, Decimal) else given


def plain(value: Any) -> Any:
    """NumPy's, pandas's and Polars's numbers and arrays, and time zones."""
    if isinstance(value, ZoneInfo):
        return value.key
    if isinstance(value, timezone):
        return datetime.now(value).isoformat()[-6:]
    for method in ("tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"{type(value).__name__} has no JSON form")


@dataclass(frozen=True)
class Call(Generic[Reply]):
    """One request to the service, and how to read its reply. Every call is safe to send twice."""

    method: str
    path: str
    parse: Callable[[Any], Reply]
    body: Mapping[str, object] | None = None
    query: Mapping[str, Id] | None = None
    headers: Mapping[str, str] | None = None
    reads_etag: bool = False  # Whether `parse` gets the content and the ETag, as a pair.
    done_code: str | None = None  # The refusal which says that an earlier attempt has worked.
    on_failure: Callable[[], None] = lambda: None

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        return http.build_request(
            self.method,
            self.path,
            params=self.query,
            content=None if self.body is None else as_json(self.body),
            headers={"Content-Type": "application/json", **(self.headers or {})},
        )

    def reply(self, outcome: httpx.Response | httpx.TransportError) -> Reply:
        try:
            return self._read(outcome)
        except ServiceError:
            self.on_failure()
            raise

    def _read(self, outcome: httpx.Response | httpx.TransportError) -> Reply:
        if isinstance(outcome, httpx.TransportError):
            raise ServiceError(f"The service did not answer ({type(outcome).__name__}).") from outcome
        try:
            content = outcome.json()
            if outcome.is_success or content["code"] == self.done_code:
                return self.parse((content, outcome.headers["ETag"]) if self.reads_etag else content)
            raise ServiceError(content["detail"], outcome.status_code, content["code"], content.get("field"))
        except (ValueError, KeyError, TypeError):
            status = outcome.status_code
            raise ServiceError(f"The reply, with status {status}, is not nownext's.", status, "bad_reply") from None


def pause_before_retry(outcome: httpx.Response | httpx.TransportError, attempt: int, retries: int) -> float | None:
    """None if there is to be no retry."""
    if attempt >= retries or (isinstance(outcome, httpx.Response) and outcome.status_code not in _RETRIED):
        return None
    asked = outcome.headers.get("Retry-After", "") if isinstance(outcome, httpx.Response) else ""
    # The jitter keeps callers that failed together from coming back together.
    return min((float(asked) if asked.isdecimal() else 0) + random.uniform(0.05, 0.1) * 2**attempt, _LONGEST_PAUSE)


def recommend(user_id: Id | None, options: RecommendOptions) -> Call[Recommendations]:
    return Call("POST", "/recommend", Recommendations.model_validate, {"user_id": user_id, **options})


def similar(item_id: Id, options: Filters) -> Call[SimilarItems]:
    return Call("POST", "/similar", SimilarItems.model_validate, {"item_id": item_id, **options})


def complements(item_ids: Ids, options: Filters) -> Call[SimilarItems]:
    return Call("POST", "/complements", SimilarItems.model_validate, {"item_ids": item_ids, **options})


def add_events(events: Iterable[Event]) -> Call[EventsResult]:
    # Stamped here, so that a retry is the same event and not a second one.
    sent = list(events)
    places = [place for place, event in enumerate(sent) if event.get("timestamp") is None]
    unstamped = [as_json(sent[place]) for place in places]
    times = _STAMPS.take(unstamped)
    for place, time in zip(places, times, strict=True):
        sent[place] = {**sent[place], "timestamp": time}
    keep_times = partial(_STAMPS.keep, unstamped, times)
    return Call("POST", "/events", EventsResult.model_validate, {"events": sent}, on_failure=keep_times)


def history(user_id: Id) -> Call[History]:
    return Call("GET", "/history", History.model_validate, query={"user_id": user_id})


def erase(user_id: Id) -> Call[None]:
    return Call("DELETE", "/history", lambda _: None, query={"user_id": user_id})


def put_items(items: Iterable[Item]) -> Call[None]:
    return Call("PUT", "/items", lambda _: None, {"items": list(items)})


def merge_users(from_user_id: Id, into_user_id: Id) -> Call[None]:
    return Call("POST", "/users/merge", lambda _: None, {"from_user_id": from_user_id, "into_user_id": into_user_id})


def attributes() -> Call[list[Attribute]]:
    return Call("GET", "/attributes", lambda reply: list(map(Attribute.model_validate, reply["attributes"])))


def put_item_set(name: Id, items: Ids | None, change: SetChange) -> Call[None]:
    return Call("PUT", "/item-sets", lambda _: None, {"name": name, "items": items, **change})


def item_set(name: Id) -> Call[list[str]]:
    return Call("GET", "/item-sets", itemgetter("items"), query={"name": name})


def delete_item_set(name: Id) -> Call[None]:
    return Call("DELETE", "/item-sets", lambda _: None, query={"name": name})


def put_scenario(name: str, fields: Scenario, if_match: str | None, *, if_absent: bool) -> Call[None]:
    return Call("PUT", _path("scenarios", name), lambda _: None, fields, headers=_conditions(if_match, if_absent))


def scenario(name: str) -> Call[Tagged]:
    return Call("GET", _path("scenarios", name), Tagged._make, reads_etag=True)


def scenarios() -> Call[dict[str, Scenario]]:
    return Call("GET", "/scenarios", itemgetter("scenarios"))


def delete_scenario(name: str, if_match: str | None) -> Call[None]:
    return Call("DELETE", _path("scenarios", name), lambda _: None, headers=_conditions(if_match))


def experiment() -> Call[Tagged]:
    return Call("GET", "/experiment", Tagged._make, reads_etag=True)


def put_experiment(plan: Mapping[str, object], if_match: str | None, *, if_absent: bool) -> Call[None]:
    return Call("PUT", "/experiment", lambda _: None, plan, headers=_conditions(if_match, if_absent))


def delete_experiment(name: str) -> Call[None]:
    return Call("DELETE", _path("experiments", name), lambda _: None)


def models() -> Call[dict[str, ModelStatus]]:
    def parse(reply: Any) -> dict[str, ModelStatus]:
        return {name: ModelStatus.model_validate(status) for name, status in reply["models"].items()}

    return Call("GET", "/models", parse)


def put_model(name: str, bundle: str) -> Call[Swap]:
    return Call("PUT", _path("models", name), Swap.model_validate, {"bundle": bundle})


def rollback(name: str, from_version: str | None, statuses: Mapping[str, ModelStatus]) -> Call[None]:
    """Name the bundle to leave, so that a second attempt does not go further back."""
    wanted = statuses[name].wanted if name in statuses else None
    if wanted is None:
        leaving = {"from_version": from_version, "from_bundle": "--model"}
    elif from_version in (None, wanted.version):
        leaving = {"from_version": wanted.version, "from_bundle": wanted.bundle}
    else:
        leaving = {"from_version": from_version}
    return Call("POST", f"{_path('models', name)}/rollback", lambda _: None, leaving, done_code="already_rolled_back")


def _conditions(if_match: str | None, if_absent: bool = False) -> dict[str, str]:
    headers = {} if if_match is None else {"If-Match": if_match}
    return headers | {"If-None-Match": "*"} if if_absent else headers


def _path(collection: str, name: str) -> str:
    return f"/{collection}/" + quote(name, safe="").replace(".", "%2E")  # Two dots would lead to another route.
