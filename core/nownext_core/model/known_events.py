"""A log as one model sees it."""

import copy
from collections.abc import Container, Sequence

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.model.schema import REQUEST, REQUEST_TIMES, TIMES, TYPES, InputSchema
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.util.arrays import Bools, Ints, expand_ranges


class KnownEvents:
    """A log's events in a model's input columns, without those on items that the model does not know."""

    def __init__(
        self,
        log: Log,
        item_ids: Sequence[str],
        schema: InputSchema,
        hidden: Bools | None = None,
        catalogue_ids: Container[str] | None = None,
    ) -> None:
        """`hidden` marks items of the model that are to count as unknown. Lists hold only the `catalogue_ids`."""
        self.hidden = hidden = np.zeros(len(item_ids), dtype=bool) if hidden is None else hidden
        self.blocked = hidden | _outside(item_ids, catalogue_ids)  # For each of the model's items.
        self.unlisted = _outside(log.item_ids, catalogue_ids)  # For each of the log's.
        known = {item_id: number for number, item_id in enumerate(item_ids) if not hidden[number]}
        self.log = log = log.with_timezones_filled()
        self.item_count = len(item_ids)
        self.numbers: Ints = np.array([known.get(item_id, -1) for item_id in log.item_ids])[log.items]
        kept = self.numbers >= 0
        self._events = {name: column[kept] for name, column in schema.event_columns(self.numbers, log).items()}
        self._as_requests = schema.request_columns(log)
        self._kept_before = np.concatenate([[0], np.cumsum(kept)])

    @property
    def request_types(self) -> Ints:
        """The type that the request for each event names."""
        return self._as_requests.get(REQUEST + TYPES, np.zeros(len(self.log), dtype=np.int64))

    def asking_for(self, type_number: int, chosen: Bools | bool = True) -> "KnownEvents":
        """Return the same events, where the request for each chosen one names this type and not the event's own."""
        changed = copy.copy(self)
        changed._as_requests = self._as_requests | {REQUEST + TYPES: np.where(chosen, type_number, self.request_types)}
        return changed

    def history_lengths(self, cases: Cases) -> Ints:
        lengths: Ints = self._kept_before[cases.ends] - self._kept_before[cases.starts]
        return lengths

    def windows(self, cases: Cases, size: int, lead: int = 0, step: int = 1) -> Windows:
        """Each is asked for `lead` milliseconds before its target, though never before its last event."""
        starts, ends = self._kept_before[cases.starts], self._kept_before[cases.ends]
        requests = {name: column[cases.targets] for name, column in self._as_requests.items()}
        requests[REQUEST_TIMES] = np.maximum(requests[REQUEST_TIMES] - lead, self._events[TIMES][ends - 1])
        return cut_windows(self._events, starts, ends, requests, size, step)

    def seen(self, cases: Cases, chosen: Bools | None = None) -> tuple[Ints, Ints]:
        """(case, item number) for every event of every history, or for the chosen events of the log."""
        rows, positions = expand_ranges(cases.starts, cases.ends - cases.starts)
        kept = (self.numbers[positions] >= 0) & (chosen is None or chosen[positions])
        return rows[kept], self.numbers[positions[kept]]


def _outside(item_ids: Sequence[str], catalogue_ids: Container[str] | None) -> Bools:
    if catalogue_ids is None:
        return np.zeros(len(item_ids), dtype=bool)
    return np.array([item_id not in catalogue_ids for item_id in item_ids], dtype=bool)
