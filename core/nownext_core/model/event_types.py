"""What the types of events mean to one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from nownext_core.data.events import DEFAULT_TYPE, RETURN_TYPE, Labels, type_key
from nownext_core.data.log import Log, counts_of
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.disk import looked_up


class EventTypes(BaseModel):
    """Which types a model tells apart, predicts and avoids. By default, all events are alike to it.

    A type matches whatever its letter case.
    """

    model_config = ConfigDict(frozen=True)

    known: tuple[str, ...] = ()  # The commonest first, and negative ones last. If any, other types are skipped.
    targets: tuple[str, ...] = ()  # If there are none, every type that is not negative is a target.
    negative: tuple[str, ...] = ()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        # Of two known spellings of one type, the commoner counts.
        numbers = {type_key(name): number for number, name in reversed(list(enumerate(self.known, 1)))}
        return numbers and {DEFAULT_TYPE: 1, **numbers}

    @property
    def apart(self) -> bool:
        """Whether the targets are only some of the types that it tells apart."""
        return bool(self.known and self.targets)

    def number_of(self, name: str) -> int:
        """Return a type's number from 1, or 0 if it is not known. An event without a type counts as of the first."""
        tells_only_returns_apart = len(self.known) == 2 and type_key(self.known[1]) == RETURN_TYPE
        return self._numbers.get(type_key(name), int(tells_only_returns_apart))

    def number(self, labels: Labels) -> Ints:
        return np.array(list(map(self.number_of, labels.names)), dtype=np.int64)[labels.numbers]

    def is_negative(self, labels: Labels) -> Bools:
        return _is_among(labels, self.negative)

    def is_target(self, labels: Labels) -> Bools:
        return _is_among(labels, self.targets) if self.targets else ~self.is_negative(labels)

    def is_default(self, labels: Labels) -> Bools:
        """Return which events are of the type that is predicted for a request that names none."""
        default = self.number_of(self.to_predict(None))
        return np.array([self.number_of(name) == default for name in labels.names], dtype=bool)[labels.numbers]

    def can_predict(self, name: str) -> bool:
        return type_key(self.to_predict(name)) == type_key(name)

    def to_predict(self, asked: str | None) -> str:
        """The type that a request is about. One that the model cannot predict means its first."""
        if asked is not None and is_named(asked, self.known) and not is_named(asked, self.negative):
            return asked
        return next((name for name in (*self.targets, *self.known) if not is_named(name, self.negative)), DEFAULT_TYPE)


def is_named(name: str, names: Sequence[str]) -> bool:
    """Return whether a type is one of these, whatever its letter case."""
    return type_key(name) in map(type_key, names)


def with_one_spelling(log: Log) -> Log:
    """Return the log with each type in its commonest spelling."""
    counts = counts_of(log.types, len(log.type_names))
    spellings: dict[str, str] = {}
    for number in np.argsort(-counts, kind="stable").tolist():
        spellings.setdefault(type_key(log.type_names[number]), log.type_names[number])
    if len(spellings) == len(log.type_names):
        return log
    places = {key: place for place, key in enumerate(spellings)}
    numbers = np.array([places[type_key(name)] for name in log.type_names])
    return replace(log, type_names=list(spellings.values()), types=looked_up(numbers, log.types))


def _is_among(labels: Labels, names: Sequence[str]) -> Bools:
    return np.array([is_named(name, names) for name in labels.names], dtype=bool)[labels.numbers]
