"""A log as one model sees it."""

from collections.abc import Sequence

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.util.arrays import Ints, expand_ranges


class KnownEvents:
    """Events in the model's item numbers, without the items that it does not know."""

    def __init__(self, log: Log, item_ids: Sequence[str]) -> None:
        known = {item_id: number for number, item_id in enumerate(item_ids)}
        self.log = log
        self.item_count = len(item_ids)
        self.numbers: Ints = np.array([known.get(item_id, -1) for item_id in log.item_ids])[log.items]
        kept = self.numbers >= 0
        self._items, self._times = self.numbers[kept], log.times[kept]
        self._kept_before = np.concatenate([[0], np.cumsum(kept)])

    def history_lengths(self, cases: Cases) -> Ints:
        lengths: Ints = self._kept_before[cases.ends] - self._kept_before[cases.starts]
        return lengths

    def windows(self, cases: Cases, size: int, lead: int = 0, step: int = 1) -> Windows:
        """Each is asked for `lead` milliseconds before its target, though never before its last event."""
        starts, ends = self._kept_before[cases.starts], self._kept_before[cases.ends]
        request_times = np.maximum(self.log.times[cases.targets] - lead, self._times[ends - 1])
        return cut_windows(self._items, self._times, starts, ends, request_times, size, step)

    def seen(self, cases: Cases) -> tuple[Ints, Ints]:
        """(case, item number) for every event of every history."""
        rows, positions = expand_ranges(self._kept_before[cases.starts], self.history_lengths(cases))
        return rows, self._items[positions]
