"""A log's events in the form in which a store keeps them."""

from collections.abc import Iterable
from itertools import repeat
from math import isnan
from typing import Any

import numpy as np

from nownext_core.data.codec import EXTENSION, pack_numbers, pack_record, pack_texts, pack_type
from nownext_core.data.events import Event, Labels
from nownext_core.data.fields import OPTIONAL_FIELDS, OptionalField
from nownext_core.data.history import History
from nownext_core.data.log import Column, Log
from nownext_core.util.arrays import Ints


class LogRecords:
    """Packs parts of a log as records."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._item_ids = [item_id.encode() for item_id in log.item_ids]
        self._types = [pack_type(name) for name in log.type_names]
        self._optional = [(field, log.optional[field]) for field in OPTIONAL_FIELDS if field in log.optional]

    def of(self, events: slice) -> list[bytes]:
        log = self._log
        item_ids = map(self._item_ids.__getitem__, log.items[events].tolist())
        types = map(self._types.__getitem__, log.types[events].tolist())
        return list(map(pack_record, item_ids, types, log.times[events].tolist(), self._extensions(events)))

    def _extensions(self, events: slice) -> Iterable[bytes]:
        if not self._optional:
            return repeat(b"")
        columns = [_packed(field, column, events) for field, column in self._optional]
        joined = columns[0] if len(columns) == 1 else map(b"".join, zip(*columns, strict=True))
        return [fields and fields + EXTENSION for fields in joined]


def events_of(log: Log) -> list[Event]:
    def contents(column: Column | None) -> Iterable[Any]:
        if column is None:
            return repeat(None)
        if isinstance(column, Labels):
            return [column.names[number] or None for number in column.numbers.tolist()]
        return [None if isnan(number) else number for number in column.tolist()]

    item_ids = contents(Labels(log.item_ids, log.items))
    optional = (contents(log.optional.get(field)) for field in OPTIONAL_FIELDS)
    return list(map(Event, item_ids, log.times.tolist(), contents(log.type_labels), *optional))


class PackedLog:
    """A log's histories, as a store would hold them, with time zones filled in. A user is packed when first read."""

    def __init__(self, log: Log) -> None:
        self.log = log.with_timezones_filled()
        self._records = LogRecords(self.log)
        self._users: dict[int, tuple[bytes, Ints]] = {}  # The records end to end, and where each starts.

    def history(self, user: int, start: int, end: int) -> History:
        """Return a user's events from the log's position `start` up to `end`."""
        first = self.log.offsets[user]
        if user not in self._users:
            records = self._records.of(slice(first, self.log.offsets[user + 1]))
            self._users[user] = b"".join(records), np.cumsum([0, *map(len, records)])
        packed, offsets = self._users[user]
        return History(packed[offsets[start - first] : offsets[end - first]])


def _packed(field: OptionalField, column: Column, events: slice) -> list[bytes]:
    if isinstance(column, Labels):
        return pack_texts(field, map(column.names.__getitem__, column.numbers[events].tolist()))
    return pack_numbers(field, column[events].tolist())
