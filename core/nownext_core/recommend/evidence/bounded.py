"""Keeping a live index within a bound, by replacing it with a smaller one that is built beside it."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nownext_core.recommend.evidence.changes import Changes
from nownext_core.recommend.evidence.index import CountedEvents, Counting, Events, LiveIndex
from nownext_core.recommend.evidence.trimming import events_to_keep
from nownext_core.util.memory import release_freed_memory

EVENTS_A_STEP = 20_000  # A compiled loop holds the GIL, so no step may be long.


class Size(NamedTuple):
    """How much an index holds."""

    events: int
    items: int


LARGEST = Size(events=3_000_000, items=1_500_000)
AFTER_TRIMMING = Size(events=2_000_000, items=1_000_000)

_Step = Callable[[LiveIndex], None]


class BoundedIndex:
    """Makes all changes to `index`. That becomes another object now and then, so read it anew after each call."""

    def __init__(self, counting: Counting, largest: Size = LARGEST, after_trimming: Size = AFTER_TRIMMING) -> None:
        self.index = LiveIndex(counting)
        self._largest = largest
        self._after_trimming = after_trimming
        self._next = LiveIndex(counting)
        self._steps: deque[_Step] = deque()  # What the next index still lacks, in order.

    @property
    def needs_trimming(self) -> bool:
        is_too_big = self.index.events_ever > self._largest.events or len(self.index.item_ids) > self._largest.items
        return is_too_big or bool(self._steps)

    def add(self, events: Events) -> None:
        for step in _steps_for(self.index.counting.counted(events)):
            self._change(step)

    def apply(self, changes: Changes) -> None:
        self.add(changes.events)
        if len(changes.erased) or len(changes.visitors):
            self._change(partial(_erase_and_merge, changes=changes))

    def trim(self) -> None:
        """Do all the trimming that is due."""
        while self.needs_trimming:
            self.trim_a_little()

    def trim_a_little(self) -> None:
        """Do one step of the trimming, if that is due. Meanwhile `index` stays whole and up to date."""
        if self._steps:
            self._steps.popleft()(self._next)
        elif self.needs_trimming:
            self._steps.extend(_steps_for(events_to_keep(self.index, *self._after_trimming)))
        else:
            return
        release_freed_memory()
        if not self._steps:
            self.index = self._next
            self._next = LiveIndex(self.index.counting)

    def _change(self, step: _Step) -> None:
        step(self.index)
        if self._steps:
            self._steps.append(step)
        for _ in range(4):  # So trimming outruns any flood of changes.
            self.trim_a_little()


def _steps_for(events: CountedEvents) -> list[_Step]:
    starts = range(0, len(events.times), EVENTS_A_STEP)
    return [partial(LiveIndex.add_counted, events=events.where(slice(at, at + EVENTS_A_STEP))) for at in starts]


def _erase_and_merge(index: LiveIndex, changes: Changes) -> None:
    """An erasure holds whether it came before or after a merge of the same records."""
    index.erase(changes.erased)
    if len(changes.visitors):
        index.merge(changes.visitors, changes.merged_into)
        index.erase(changes.erased)
