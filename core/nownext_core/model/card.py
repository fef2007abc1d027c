"""The facts about a trained model that travel with it from run to bundle."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, model_validator

from nownext_core.data.events import RETURN_TYPE, type_key
from nownext_core.data.log import Log
from nownext_core.data.resolution import Resolution
from nownext_core.data.splits import Split, SplitKind, Ties, split_log
from nownext_core.logs.options import LogOptions
from nownext_core.model.event_types import EventTypes, is_named, with_one_spelling
from nownext_core.model.schema import InputSchema
from nownext_core.util.arrays import Bools

Stamp = Literal["request", "event"]


class RankerCard(BaseModel):
    """What a model's ranker reads of each step of a history, of each candidate, and of each pair of the two."""

    steps: tuple[str, ...]
    features: tuple[str, ...]
    pairs: tuple[str, ...]


class RerankerCard(BaseModel):
    """The candidate sources and the features of a model's second stage. Its layers read the features in this order.

    Each signal is known by one source or feature that it always has.
    """

    sources: tuple[str, ...]
    features: tuple[str, ...]
    ranker: RankerCard | None = None  # With one, the layers correct its score, and not the network's.
    untrained: bool = False  # Whether it was fitted with items that the network scores by their content alone.

    @property
    def live_counts(self) -> bool:
        return "trending" in self.sources

    @property
    def habits(self) -> bool:
        return "own" in self.sources

    @property
    def attributes(self) -> bool:
        return self.stores_attributes or self.ranks_records

    @property
    def stores_attributes(self) -> bool:
        """Whether it compares items by arrays from its training."""
        return "likeness" in self.features

    @property
    def ranks_records(self) -> bool:
        """Whether it compares items by their present records, and so can score one that has nothing else."""
        return "like_items" in self.sources


class ModelCard(BaseModel):
    """What a model reads, how it was judged, and which log it learned from."""

    encoding: str
    inputs: InputSchema = InputSchema()
    window: int = Field(ge=1)
    window_step: int = Field(default=1, ge=1)  # Above 1, a full window's start moves in jumps. See cut_windows.
    resolution: Resolution
    stamp: Stamp
    context: bool
    types: list[str] | None  # None reads every type of event.
    event_types: EventTypes = EventTypes()
    exclude_seen: bool
    split: SplitKind
    ties: Ties
    log_options: LogOptions
    log_fingerprint: str
    oldest_event: int = 0  # Formats 1 and 2 do not say.
    newest_event: int
    refit: bool  # Whether it went on to learn the held-out events, after `metrics` were taken.
    late_items: bool = True  # Whether it has the items that first appear in the held-out events.
    has_item_file: bool = True  # Whether its records, if it has any, are the shop's whole range.
    had_timezones: bool | None = None  # Whether its log gave time zones. Formats 1 and 2 do not say.
    learned_until: int = 0  # Up to this time, an earlier run that it started from may have learned any event.
    tested_from: int | None = None  # Where nothing from this time on has shaped the model.
    reranker: RerankerCard | None = None
    too_few_users: bool = False  # Whether that is why it has no second stage.
    still_improving: bool = False  # Whether its last epoch was its best.
    metrics: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_sources_and_features(cls, fields: Any) -> Any:
        stage = fields.get("reranker") if isinstance(fields, dict) else None
        if not isinstance(stage, dict) or "features" in stage:
            return fields
        types = EventTypes.model_validate(fields.get("event_types", {}))
        return {**fields, "reranker": {**stage, **_names_of_format_2(stage, has_types=bool(types.known))}}

    @property
    def fitted_on_until(self) -> int:
        """The time of the newest event that may have shaped the model."""
        return self.newest_event if self.tested_from is None else max(self.tested_from - 1, self.learned_until)

    def is_read(self, log: Log) -> Bools:
        return np.array(list(map(self.reads_type, log.type_names)), dtype=bool)[log.types]

    def reads_type(self, name: str) -> bool:
        """Return whether the model reads events of a type. A return never passes for an event of another type."""
        types = self.event_types
        if self.types is not None and not is_named(name, self.types):
            return False
        if types.known:
            return types.number_of(name) > 0
        return type_key(name) != RETURN_TYPE or is_named(name, (*types.targets, *(self.types or ())))

    def readable(self, log: Log) -> Log:
        """The events that the model reads."""
        log = with_one_spelling(log.of_types(self.types))
        read = self.is_read(log)
        return log if read.all() else log.where(read)

    def usual_type(self) -> str:
        """A type of event that the model reads, and its first target if it has one."""
        served = self.event_types.to_predict(None)
        return next(filter(self.reads_type, (served, *sorted(self.types or ()))), served)

    def split_log(self, log: Log) -> Split:
        return split_log(log, self.split, self.ties, self.event_types.is_target(log.type_labels), self.learned_until)


def _names_of_format_2(stage: dict[str, Any], *, has_types: bool) -> dict[str, list[str]]:
    """Return the sources and features that format 2 means by its four booleans."""
    live = stage.get("trends")
    habits = stage.get("habits")
    attributes = stage.get("attributes")
    timed = stage.get("timed", True)
    sources = {"network": True, "own": habits, "neighbours": live, "trending": live, "new_items": live}
    features = {
        "base_score": True,
        "item_priors": True,
        "live_popularity": live,
        "live_links": live,
        "habit_counts": habits,
        "habit_times": habits and timed,
        "habit_types": habits and has_types,
        "likeness": attributes,
        "group_habits": attributes and habits,
        "history": True,
        "time_since_last_event": timed,
        "live_evidence": live,
        "request_type": has_types,
    }
    return {
        "sources": [name for name, is_used in sources.items() if is_used],
        "features": [name for name, is_used in features.items() if is_used],
    }
