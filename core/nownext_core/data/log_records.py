"""A log's events in the form in which a store keeps them."""

import math
from collections.abc import Iterator
from itertools import repeat

from nownext_core.data.codec import pack_extension, pack_record, pack_type
from nownext_core.data.events import Labels
from nownext_core.data.log import Log


class LogRecords:
    """Packs parts of a log as records."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._item_ids = [item_id.encode() for item_id in log.item_ids]
        self._types = [pack_type(name) for name in log.type_names]

    def of(self, events: slice) -> list[bytes]:
        log = self._log
        item_ids = map(self._item_ids.__getitem__, log.items[events].tolist())
        types = map(self._types.__getitem__, log.types[events].tolist())
        return list(map(pack_record, item_ids, types, log.times[events].tolist(), _extensions(log, events)))


def _extensions(log: Log, events: slice) -> Iterator[bytes]:
    if log.given_values is None and log.given_timezones is None and log.given_event_ids is None:
        return repeat(b"")
    values = (None if math.isnan(value) else value for value in log.values[events].tolist())
    return map(pack_extension, values, _texts(log.given_timezones, events), _texts(log.given_event_ids, events))


def _texts(labels: Labels | None, events: slice) -> Iterator[str]:
    return repeat("") if labels is None else map(labels.names.__getitem__, labels.numbers[events].tolist())
