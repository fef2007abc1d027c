"""The live index as one model reads it: in the rows of its catalogue, and as of each request's time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.resolution import Resolution
from nownext_core.data.times import DAY, SECOND
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.recommend.evidence.found import highest
from nownext_core.recommend.evidence.index import NEVER, POSITION_BITS, TIE_BITS, LiveIndex
from nownext_core.recommend.evidence.memo import Memo
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.compiled import compiled, inlined, scratch
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, Lists, first_from

DELAY = 2 * SECOND  # Newer events are not counted, because they may not have reached every worker.
_TICK = SECOND // 4  # Requests within one see the same events, and so can share work.
OLDEST = 1_000_000  # The greatest age.
_MARKS = 32
_MOST_MEMBERS = 64  # Of one family, so many with visits are read.
_MARKED_AGES = np.minimum(30 * (2 ** (np.arange(_MARKS) / 2) - 1), OLDEST).astype(np.int64)


def cutoff_at(time: int) -> int:
    """Return the time before which a request sees live events."""
    return (time - DELAY) // _TICK * _TICK


class Clock(NamedTuple):
    """What each request sees of the index.

    Age is counted in everyone's visits, not in hours, so the same weights suit a quiet night and a busy sale.
    """

    cutoffs: Ints  # It sees the events before this time.
    visits: Ints  # How many visits those are.
    times: Ints  # [requests, marks]: the times of some visits, newest first. Ages between them are interpolated.
    ages: Floats


class LiveArrays(NamedTuple):
    """The index, for compiled loops. It may be newer than the rows, so check each number."""

    visits: Lists
    events: Lists
    rows: Ints  # For each of the index's items, its row in the catalogue, or that of its family's head.
    numbers: Ints  # For each row, its number in the index, or -1.
    family_edges: Ints  # The head h has the rows members[family_edges[h] : family_edges[h + 1]].
    members: Ints


class LiveView:
    """Joins an index and a catalogue at one revision of each. Every item of the index gets a row."""

    def __init__(
        self,
        index: LiveIndex,
        catalogue: ColumnCatalogue,
        is_known: Bools,
        earlier: "LiveView | None" = None,
        *,
        lists_records: bool,
    ) -> None:
        """`is_known` marks the model's items. They need no users to be listed, and nor do records, if it lists them."""
        self.index = index
        self.catalogue = catalogue
        self.index_revision = index.revision
        is_same = earlier and earlier.index is index and earlier.catalogue is catalogue
        rows = earlier.rows if earlier and is_same else np.empty(0, dtype=np.int64)
        self.rows: Ints = np.append(rows, catalogue.add_rows(index.item_ids[len(rows) :]))
        with catalogue.lock:
            self.catalogue_revision = catalogue.revision
            is_recorded = catalogue.recorded() & lists_records
            self._families = catalogue.families()
        self.size = len(is_recorded)
        self.numbers = np.full(self.size, -1)
        self.numbers[self.rows] = np.arange(len(self.rows))
        # The time from which each row may be listed for anyone.
        self.listed_from = np.full(self.size, NEVER)
        self.listed_from[self.rows] = index.shared_from[: len(self.rows)] >> TIE_BITS
        self._heads = self._families.heads(self.rows)
        if self._families:
            np.minimum.at(self.listed_from, self._heads, self.listed_from[self.rows])
        self.listed_from[is_recorded] = -1
        self.listed_from[: len(is_known)][is_known] = -1
        self.memos: defaultdict[str, Memo] = defaultdict(Memo.empty)  # Each loop that keeps one has a name for it.
        # With no cycle through `self`, a view that is replaced frees its arrays and its index at once.
        self.commonest = lru_cache(maxsize=64)(partial(_commonest, index, self._heads, self.size))

    def arrays(self, *, targets: bool = False) -> LiveArrays:
        visits = self.index.target_visits if targets else self.index.visits
        families = self._families
        return LiveArrays(
            visits.lists, self.index.events.lists, self._heads, self.numbers, families.edges, families.rows
        )

    def visit_counts(self, rows: Ints) -> Ints:
        numbers = self.numbers[np.minimum(rows, self.size - 1)]
        spans = self.index.visits.lists.spans
        # Taking whole rows would let go of the GIL so briefly that a thread which waits for it never gets its turn.
        counts: Ints = (spans[:, END][numbers] - spans[:, START][numbers]) * ((numbers >= 0) & (rows < self.size))
        return counts

    def clock(self, cutoffs: Ints, resolution: Resolution) -> Clock:
        return Clock(*_read_timeline(self.index.timeline.lists, cutoffs, resolution.step, resolution.origin))

    def is_listed(self, rows: Ints, cutoffs: Ints | int) -> Bools:
        """Return whether each item may be listed for anyone."""
        return (self.listed_from.take(rows, mode="clip") < cutoffs) & (rows < self.size)

    def has_shared(self, item_ids: Sequence[bytes], cutoff: int) -> bool:
        """Return whether two users have had any of these items, or a member of their families."""
        if self._families:
            heads = [row for row in map(self.catalogue.row, item_ids) if row is not None]
            members = (row for head in heads for row in self._families.members(head))
            item_ids = [*item_ids, *(self.catalogue.ids[row].encode() for row in members)]
        numbers = [number for number in map(self.index.item_numbers.get, item_ids) if number is not None]
        return bool((self.index.shared_from[numbers] >> TIE_BITS < cutoff).any())

    def has_tokens(self, item_ids: Iterable[bytes]) -> bool:
        """Return whether the record of any of these items has something in common with another."""
        with self.catalogue.lock:
            return any(
                row is not None and self.catalogue.tokens.has_any(row) for row in map(self.catalogue.row, item_ids)
            )


def _commonest(index: LiveIndex, rows: Ints, size: int, end: int, span: int, count: int) -> Ints:
    """Return the `count` commonest items of the `span` visits before `end`. Of equal counts, the newest wins."""
    spans, visits = index.timeline.lists
    visited = visits[spans[0, START] : spans[0, END], VALUE][max(end - span, 0) : end]
    return _most_frequent(np.ascontiguousarray(visited[::-1]), rows, count, scratch(size))


@inlined
def age_at(clock: Clock, request: int, time: int) -> float:
    """Return about how many visits came after a time."""
    high = 0
    for step in (16, 8, 4, 2, 1, 1):  # A binary search among the marks, without a branch.
        high += step * (clock.times[request, high + step - 1] > time)
    if high in (0, _MARKS):
        return float(clock.ages[request, max(high - 1, 0)])
    low = high - 1
    share = (clock.times[request, low] - time) / (clock.times[request, low] - clock.times[request, high])
    return float(clock.ages[request, low] + share * (clock.ages[request, high] - clock.ages[request, low]))


@inlined
def visible_visits(live: LiveArrays, item: int, cutoff: int) -> tuple[int, int]:
    """Return where the visits to an item before a time start and end. The item is a row, or has none."""
    number = live.numbers[item] if item < len(live.numbers) else -1
    if number < 0:
        return 0, 0
    start = live.visits.spans[number, START]
    return start, first_from(live.visits.rows, start, live.visits.spans[number, END], cutoff << TIE_BITS)


@inlined
def row_of(live: LiveArrays, event: int) -> int:
    """Return the row of an event's item, or -1 if the item is newer than the rows."""
    number = live.events.rows[event, VALUE] >> 1
    return int(live.rows[number]) if number < len(live.rows) else -1


@inlined
def has_family(live: LiveArrays, item: int) -> bool:
    return bool(item + 1 < len(live.family_edges) and live.family_edges[item] < live.family_edges[item + 1])


@compiled
def room_for_members() -> Ints:
    return np.empty((2, _MOST_MEMBERS), dtype=np.int64)


@inlined
def newest_visits(live: LiveArrays, item: int, cutoff: int, places: Ints, members: Ints) -> tuple[int, int]:
    """Fill `places` with those of the newest visits to an item or its family before a time, newest first.

    Return their count, and the time of the oldest visit of all, or NEVER. `members` is from `room_for_members`.
    """
    rows = live.visits.rows
    if not has_family(live, item):
        start, end = visible_visits(live, item, cutoff)
        count = min(end - start, len(places))
        for place in range(count):
            places[place] = end - 1 - place
        return count, rows[start, KEY] >> TIE_BITS if start < end else NEVER
    size = 0
    oldest = NEVER
    for at in range(live.family_edges[item], live.family_edges[item + 1]):
        start, end = visible_visits(live, live.members[at], cutoff)
        if start < end and size < _MOST_MEMBERS:
            members[START, size] = start
            members[END, size] = end
            size += 1
            oldest = min(oldest, rows[start, KEY] >> TIE_BITS)
    count = 0
    last_key = NEVER
    last_user = -1
    while size and count < len(places):
        newest = 0
        for member in range(1, size):
            if rows[members[END, member] - 1, KEY] > rows[members[END, newest] - 1, KEY]:
                newest = member
        members[END, newest] -= 1
        visit = members[END, newest]
        # A user who looks at three sizes in a row makes one visit.
        user = rows[visit, VALUE] >> POSITION_BITS
        is_same = user == last_user and (last_key >> TIE_BITS) // DAY == (rows[visit, KEY] >> TIE_BITS) // DAY
        places[count - is_same] = visit
        count += not is_same
        last_key = rows[visit, KEY]
        last_user = user
        if members[START, newest] == visit:
            size -= 1
            members[START, newest] = members[START, size]
            members[END, newest] = members[END, size]
    return count, oldest


@compiled
def _read_timeline(timeline: Lists, asked: Ints, step: int, origin: int) -> tuple[Ints, Ints, Ints, Floats]:
    start = timeline.spans[0, START]
    cutoffs = np.empty(len(asked), dtype=np.int64)
    visits = np.empty(len(asked), dtype=np.int64)
    times = np.empty((len(asked), _MARKS), dtype=np.int64)
    ages = np.empty(times.shape, dtype=np.float32)
    for request, cutoff in enumerate(asked):
        cutoffs[request] = cutoff
        end = first_from(timeline.rows, start, timeline.spans[0, END], cutoff << TIE_BITS)
        # In a log of whole days, today's events are stamped at midnight, and may have come after the request.
        midnight = cutoff + DELAY - (cutoff + DELAY - origin) % step
        if step > DELAY and end > start and timeline.rows[end - 1, KEY] >> TIE_BITS == midnight:
            cutoffs[request] = midnight
            end = first_from(timeline.rows, start, end, midnight << TIE_BITS)
        visits[request] = end - start
        for mark in range(_MARKS):
            at = max(end - 1 - _MARKED_AGES[mark], start)
            times[request, mark] = timeline.rows[at, KEY] >> TIE_BITS if end > start else 0
            ages[request, mark] = max(end - 1 - at, 0)
    return cutoffs, visits, times, ages


@compiled
def _most_frequent(items: Ints, rows: Ints, count: int, counts: NDArray[np.int32]) -> Ints:
    distinct = np.empty(len(items), dtype=np.int64)
    size = 0
    for item in items:
        if item < len(rows):
            row = rows[item]
            distinct[size] = row
            size += counts[row] == 0
            counts[row] += 1
    totals = np.empty(size, dtype=np.float32)
    for place in range(size):
        totals[place] = counts[distinct[place]]
        counts[distinct[place]] = 0
    best = highest(totals, count)
    for place in range(len(best)):
        best[place] = distinct[best[place]]
    return best
