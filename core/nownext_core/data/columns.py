"""A request's events as columns, so that a model's inputs are made from them exactly as from a log."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.codec import EXTENSION, TIME_DIGITS, timezone_of, unpack_event
from nownext_core.data.events import DEFAULT_TYPE, Event, Labels
from nownext_core.data.history import Fields
from nownext_core.data.timezones import filled_timezones
from nownext_core.util.arrays import Ints


class ListedColumns:
    """The EventColumns of a list of events. A column is made only when a model reads it."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._listed = events

    def _events(self) -> Iterable[Event]:
        return self._listed

    @property
    def times(self) -> Ints:
        return np.array([event.time for event in self._events()])

    @property
    def type_labels(self) -> Labels:
        return _labels(event.type for event in self._events())

    @property
    def timezone_labels(self) -> Labels:
        return _labels(event.timezone or "" for event in self._events())

    @property
    def values(self) -> NDArray[np.float64]:
        return np.array([event.value for event in self._events()], dtype=np.float64)


class StoredColumns(ListedColumns):
    """The same for stored records. A column is found without decoding the rest."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._timezones: Labels | None = None

    def fill_timezones(self, lengths: Ints, of_requests: Labels) -> None:
        """As a log's are filled. The request stands for one more event at the end of each history."""
        zones, ends = [timezone_of(ending) or "" for ending in self._fields.endings], lengths.cumsum()
        for end, number in zip(ends[::-1].tolist(), of_requests.numbers[::-1].tolist(), strict=True):
            zones.insert(end, of_requests.names[number])
        names, numbers = filled_timezones(_labels(zones), np.repeat(np.arange(len(ends)), lengths + 1))
        self._timezones = Labels(names, np.delete(numbers, ends + np.arange(len(ends))))

    @property
    def timezone_labels(self) -> Labels:
        return self._timezones or super().timezone_labels

    @property
    def type_labels(self) -> Labels:
        places = {kind: place for place, kind in enumerate(set(self._fields.types))}
        numbers = np.fromiter(map(places.__getitem__, self._fields.types), np.int64, len(self._fields.types))
        return Labels([kind.decode() or DEFAULT_TYPE for kind in places], numbers)

    def _events(self) -> Iterable[Event]:
        return map(unpack_event, *self._fields)

    @property
    def times(self) -> Ints:
        # Four more zeros make each time sixteen hex digits, which is one int64.
        endings = self._fields.endings
        digits = b"0000".join([b"", *endings])
        if EXTENSION in digits:
            digits = b"0000".join([b"", *[ending[:TIME_DIGITS] for ending in endings]])
        return np.frombuffer(bytes.fromhex(digits.decode()), ">i8").astype(np.int64)


def _labels(texts: Iterable[str]) -> Labels:
    positions: dict[str, int] = {}
    numbers = np.array([positions.setdefault(text, len(positions)) for text in texts], dtype=np.int64)
    return Labels(list(positions), numbers)
