"""What the types of events mean to one model."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from nownext_core.data.events import DEFAULT_TYPE, Labels
from nownext_core.data.log import Log
from nownext_core.util.arrays import Bools, Ints


class EventTypes(BaseModel):
    """Which types a model tells apart, predicts and avoids. By default, all events are alike to it."""

    model_config = ConfigDict(frozen=True)

    known: tuple[str, ...] = ()  # The commonest first, and negative ones last. If any, other types are skipped.
    targets: tuple[str, ...] = ()  # If there are none, every type that is not negative is a target.
    negative: tuple[str, ...] = ()

    @cached_property
    def numbers(self) -> dict[str, int]:
        """From 1. An event that was sent without a type counts as one of the first type."""
        numbers = {name: number for number, name in enumerate(self.known, 1)}
        return numbers and {DEFAULT_TYPE: 1, **numbers}

    @property
    def apart(self) -> bool:
        """Whether the targets are only some of the types that it tells apart."""
        return bool(self.known and self.targets)

    def number(self, labels: Labels) -> Ints:
        """Each event's type, or 0 for one that is not known."""
        return np.array([self.numbers.get(name, 0) for name in labels.names], dtype=np.int64)[labels.numbers]

    def is_negative(self, labels: Labels) -> Bools:
        return _is_among(labels, self.negative)

    def is_target(self, labels: Labels) -> Bools:
        return _is_among(labels, self.targets) if self.targets else ~self.is_negative(labels)

    def to_predict(self, asked: str | None) -> str:
        """The type that a request is about. One that the model cannot predict means its first."""
        if asked is not None and asked in self.known and asked not in self.negative:
            return asked
        return next((name for name in (*self.targets, *self.known) if name not in self.negative), DEFAULT_TYPE)

    def readable(self, log: Log) -> Log:
        """Without the events of types that are not known."""
        if not self.known or self.numbers.keys() >= set(log.type_names):
            return log
        return log.where(self.number(log.type_labels) > 0)


def _is_among(labels: Labels, names: Sequence[str]) -> Bools:
    return np.array([name in names for name in labels.names], dtype=bool)[labels.numbers]
