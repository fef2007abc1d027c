"""A log as a network sees it."""

from collections.abc import Sequence

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.model.schema import InputSchema
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.util.arrays import Bools, Ints


def item_numbers(log: Log, item_ids: Sequence[str], hidden: Bools | None = None) -> Ints:
    """Return the number of each of the log's items, or -1. `hidden` marks items that are to count as unknown."""
    known = {item_id: number for number, item_id in enumerate(item_ids) if hidden is None or not hidden[number]}
    return np.array([known.get(item_id, -1) for item_id in log.item_ids])


class KnownEvents:
    """A log's events in a network's input columns, without those on items that it does not know."""

    def __init__(self, log: Log, item_ids: Sequence[str], schema: InputSchema, hidden: Bools | None = None) -> None:
        self.log = log = log.with_timezones_filled()
        self.numbers = item_numbers(log, item_ids, hidden)[log.items]
        kept = self.numbers >= 0
        self._events = {name: column[kept] for name, column in schema.event_columns(self.numbers, log).items()}
        self._as_requests = schema.request_columns(log)
        self._kept_before = np.concatenate([[0], np.cumsum(kept)])

    def history_lengths(self, cases: Cases) -> Ints:
        lengths: Ints = self._kept_before[cases.ends] - self._kept_before[cases.starts]
        return lengths

    def windows(self, cases: Cases, size: int) -> Windows:
        requests = {name: column[cases.targets] for name, column in self._as_requests.items()}
        return cut_windows(self._events, self._kept_before[cases.starts], self._kept_before[cases.ends], requests, size)
