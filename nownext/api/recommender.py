"""Recommending from Python, with no server and no PyTorch."""

import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError

from nownext import workflows
from nownext.api.arguments import PathLike, as_location, python_errors, require_known
from nownext.api.training import as_data, as_options
from nownext.keywords import keywords_of
from nownext.values import Fields, Id, Ids, as_json
from nownext_core.api.catalogue import Attribute
from nownext_core.api.changes import ItemsRequest, SetChange
from nownext_core.api.events import NewEvent
from nownext_core.api.fields import Body
from nownext_core.api.histories import EventOrRejection, EventsReply, Rejection, sift_events
from nownext_core.api.lists import RecommendReply, SimilarReply
from nownext_core.api.options import ComplementsOptions, RecommendOptions, Scenario, SimilarOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.transfer import local_bundle
from nownext_core.data.catalogue import attribute_types
from nownext_core.data.history import History
from nownext_core.data.times import format_time, now
from nownext_core.errors import NownextError, describe_invalid
from nownext_core.logs.frames import Frame
from nownext_core.logs.options import LogOptions
from nownext_core.model.runtime import Device
from nownext_core.recommend import recommender as core
from nownext_core.recommend.evidence.bounded import BoundedIndex
from nownext_core.recommend.evidence.changes import events_of_histories
from nownext_core.recommend.evidence.index import Events
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import require_fitting
from nownext_core.recommend.scenarios import Scenarios, find_scenarios, with_scenario
from nownext_core.util.progress import counted, warn

Parsed = TypeVar("Parsed", bound=BaseModel)
_NEED_A_SERVER = ("user_id", "model", "track")


class _Events(Body):
    events: list[EventOrRejection]


class Recommender:
    """A bundle, loaded in this process. It gives the lists that a server with the same events and items gives.

    Threads may share one. A mistake raises NownextError.
    """

    def __init__(self, bundle: PathLike, *, device: Device = "cpu", threads: int = 1) -> None:
        """`bundle` is the folder or URL that `export` wrote. `threads` is for each run of the model."""
        with python_errors(), local_bundle(as_location("bundle", bundle)) as folder:
            if (folder / "run.json").exists():
                raise NownextError(f"{folder} is a run. Export it, and pass the bundle's folder.")
            if device not in get_args(Device) or type(threads) is not int or threads < 1:
                raise NownextError("device must be 'cpu', 'cuda' or 'cuda-fp16', and threads a whole number from 1.")
            self._core = core.Recommender(Bundle(folder, device, threads))
        self._about = {"model": folder.resolve().name, "model_version": self._core.card.version}
        self._live = BoundedIndex(self._core.counting)
        self._scenarios: dict[str, Scenario] = {}
        stage = self._core.card.reranker
        self._lacks_counts = bool(stage and stage.live_counts and not stage.ranker)  # A ranker comes with counts.
        self._lock = threading.Lock()  # A model's key/value cache is for one thread at a time.

    @keywords_of(RecommendOptions)
    def recommend(self, history: Iterable[Fields] | None = None, **options: Any) -> RecommendReply:
        """The likeliest next items after a history, or popular items if it is empty.

        An event is a dict with `item_id` and `timestamp`. The keywords are the fields of POST /recommend.
        """
        parsed = _parse(RecommendOptions, {"history": _dicts("history", history), **options})
        if parsed.history is None:
            raise NownextError("recommend needs history=[...]. For a user without events, pass an empty list.")
        with self._lock:
            if self._lacks_counts:
                self._lacks_counts = False
                warn("this model ranks better with live counts. Give it your newest events, with add_events.")
            request = Request.for_user(parsed, History(), self._scenario_named(parsed.scenario))
            result = self._answer(request)
        return RecommendReply.model_validate({**self._reply(result), "at": format_time(request.at)})

    @keywords_of(SimilarOptions)
    def similar(self, item_id: Id, **options: Any) -> SimilarReply:
        """The items nearest to one item, or popular items if nothing is known of it."""
        return self._for_items(_parse(SimilarOptions, {"item_id": item_id, **options}))

    @keywords_of(ComplementsOptions)
    def complements(self, item_ids: Ids, **options: Any) -> SimilarReply:
        """What goes with a basket, or popular items if nothing is known of it."""
        return self._for_items(_parse(ComplementsOptions, {"item_ids": item_ids, **options}))

    @keywords_of(LogOptions)
    def add_events(self, events: PathLike | Frame | Iterable[Fields], **log_flags: Any) -> EventsReply:
        """Count what everyone has done, for the live index and popular items, as `load` and POST /events do.

        `events` is a log's path, a table, or dicts with `user_id`, `item_id` and `timestamp`. A bad dict is
        rejected alone. No history is kept, so no event counts as a duplicate.
        """
        rejected: list[Rejection] = []
        with python_errors(), self._lock:
            require_known(log_flags, LogOptions.model_fields)
            if isinstance(events, str | os.PathLike) or hasattr(events, "__arrow_c_stream__"):
                options, recorded = as_options(LogOptions, log_flags), self._core.card.log_options
                log = workflows.open_log(as_data("events", events), options, recorded=recorded)
                self._live.add(Events.of(log))
                accepted = len(log)
            else:
                sound, rejected = sift_events(_parse(_Events, {"events": _dicts("events", events)}).events)
                self._live.add(events_of_histories(_histories(sound.values())))
                accepted = len(sound)
            self._live.trim()
            self._lacks_counts = False
        if rejected:
            cause = rejected[0].detail or rejected[0].code
            warn(f"rejected {counted(len(rejected), 'event')}, such as number {rejected[0].index}: {cause}")
        return EventsReply(accepted=accepted, duplicates=0, rejected=rejected)

    def put_items(self, items: Iterable[Fields]) -> None:
        """Set titles, categories, availability or attributes, as PUT /items does. The bundle's files do not change."""
        changes = _parse(ItemsRequest, {"items": _dicts("items", items)}).by_id()
        with self._lock:
            self._core.catalogue.require_fitting(attribute_types(changes))
            self._core.catalogue.update(changes)

    def attributes(self) -> list[Attribute]:
        """The attributes that rules can name."""
        return [
            Attribute(name=name, type=kind, items=n) for name, (kind, n) in self._core.catalogue.attributes().items()
        ]

    @keywords_of(SetChange)
    def put_item_set(self, name: Id, items: Ids | None = None, **change: Any) -> None:
        """Replace a set's members, or `add` and `remove` some, as PUT /item-sets does."""
        parsed = _parse(SetChange, {"name": name, "items": items, **change})
        with self._lock:
            self._core.catalogue.change_set(parsed.name, parsed.steps(), replace=parsed.items is not None)

    @keywords_of(Scenario)
    def put_scenario(self, name: str, **fields: Any) -> None:
        """Keep request fields under a name, as PUT /scenarios/NAME does."""
        scenario = _parse(Scenario, fields)
        with self._lock:
            require_fitting(scenario, self._core.model.selector)
            self._scenarios = with_scenario(self._scenarios, str(name), scenario)

    def _for_items(self, options: SimilarOptions | ComplementsOptions) -> SimilarReply:
        with self._lock:
            result = self._answer(Request.for_items(options, self._scenario_named(options.scenario)))
        return SimilarReply.model_validate(self._reply(result))

    def _answer(self, request: Request) -> core.Result:
        self._core.follow(self._live.index)
        return self._core.recommend([request])[0]

    def _scenario_named(self, name: str | None) -> Scenarios:
        return find_scenarios(self._scenarios, [name])

    def _reply(self, result: core.Result) -> dict[str, Any]:
        return {"request_id": secrets.token_hex(12), **self._about, **result}


def _histories(events: Iterable[NewEvent]) -> dict[str, History]:
    by_user = defaultdict(list)
    for new in events:
        by_user[new.user_id].append(new.event_at(now() if new.timestamp is None else new.timestamp))
    return {user_id: History.of(own) for user_id, own in by_user.items()}


def _dicts(name: str, given: object) -> list[object] | None:
    if given is None:
        return None
    if isinstance(given, str | Mapping) or hasattr(given, "columns") or not isinstance(given, Iterable):
        way = (
            "to_dicts()" if hasattr(given, "to_dicts") else 'to_dict("records")' if hasattr(given, "to_dict") else None
        )
        fix = f" Select the columns that are fields, such as item_id and timestamp, and call {way}." if way else ""
        raise NownextError(f"{name} must be a list of dicts, not {type(given).__name__}.{fix}")
    return list(given)


def _parse(schema: type[Parsed], fields: Mapping[str, object]) -> Parsed:
    """Through JSON, so that the same values are accepted as by the client and a server."""
    if given := [name for name in _NEED_A_SERVER if name in fields]:
        raise NownextError(f"{given[0]} needs a server: a Recommender has one model and no store. Use nownext.client.")
    require_known(fields, schema.model_fields)
    try:
        return schema.model_validate_json(as_json(fields))
    except ValidationError as error:
        raise NownextError(f"{describe_invalid(error)}.") from None
    except (PydanticSerializationError, TypeError, ValueError) as error:
        raise NownextError(f"An argument cannot be used: {error}.") from None
