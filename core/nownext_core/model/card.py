"""The facts about a trained model that travel with it from run to bundle."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from nownext_core.data.events import RETURN_TYPE, type_key
from nownext_core.data.log import Log
from nownext_core.data.resolution import Resolution
from nownext_core.data.splits import Split, SplitKind, Ties, split_log
from nownext_core.logs.options import LogOptions
from nownext_core.model.event_types import EventTypes, is_named, with_one_spelling
from nownext_core.model.schema import InputSchema
from nownext_core.util.arrays import Bools

Stamp = Literal["request", "event"]


class RerankerCard(BaseModel):
    """Which signals a model's second stage reads, beside the network's scores."""

    trends: bool = False
    habits: bool = False
    attributes: bool = False
    timed: bool = True  # Whether it reads how long before the request the user's events were.
    untrained: bool = False  # Whether it was fitted with items that the network scores by their content alone.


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
