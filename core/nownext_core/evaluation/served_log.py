"""A log as a server would have held it: histories in a store, and a live index of bounded size.

A server's index takes up to three million events, and is then trimmed after every further million. So a longer log is
divided into periods of a million events. Each has an index with its own events, and with what trimming keeps of those
before it.
"""

from functools import lru_cache, partial

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.log_records import PackedLog
from nownext_core.recommend.evidence.bounded import AFTER_TRIMMING, LARGEST
from nownext_core.recommend.evidence.index import Counting, Events, LiveIndex
from nownext_core.recommend.evidence.trimming import events_to_keep
from nownext_core.util.arrays import Ints
from nownext_core.util.memory import release_freed_memory

EVENTS_TO_LOOK_BACK = 2 * LARGEST.events  # Trimming chooses from so many.


class ServedLog(PackedLog):
    """What all replays of one log share."""

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        step = LARGEST.events - AFTER_TRIMMING.events
        # They are counted from the end, as a split by time is, so that its test lies in one period.
        firsts = np.arange(len(log) - step, AFTER_TRIMMING.events, -step)
        self.trimmed_at: Ints = np.unique(log.sorted_times[firsts])
        self.index = lru_cache(2)(partial(_index, log, self.trimmed_at))

    def periods(self, times: Ints) -> Ints:
        return self.trimmed_at.searchsorted(times, side="right")


def _index(log: Log, trimmed_at: Ints, counting: Counting, period: int) -> LiveIndex:
    index = LiveIndex(counting)
    is_own = np.ones(len(log), dtype=bool) if period == len(trimmed_at) else log.times < trimmed_at[period]
    if period:
        is_past = log.times < trimmed_at[period - 1]
        is_own &= ~is_past
        index.add(Events.of(log.where(log.newest(is_past, EVENTS_TO_LOOK_BACK))))
    if index.event_count > AFTER_TRIMMING.events:
        kept = events_to_keep(index, *AFTER_TRIMMING)
        index = LiveIndex(counting)
        index.add_counted(kept)
    index.add(Events.of(log.where(is_own)))
    release_freed_memory()
    return index
