"""The order of items for a user of whom nothing is known."""

from collections import defaultdict
from collections.abc import Mapping
from time import monotonic, thread_time
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.recent import POPULAR_DAYS
from nownext_core.data.times import CLOCK_LEAD, DAY, now
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selection
from nownext_core.recommend.evidence.index import LiveIndex, is_visit
from nownext_core.recommend.items import ItemTable
from nownext_core.util.arrays import Floats
from nownext_core.util.compiled import compiled_without_gil
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, Lists, first_from

_WEIGHT_OF_TRAINING = 100  # The training log's popularity counts as much as this many recent events.
_POPULAR_ITEMS = 5000
COUNT_OF_A_RECORD = 1e-6
_SMALL_INDEX = 100_000  # Events. Counting them anew takes a few milliseconds.
_PAUSE_FOR_A_SECOND_OF_WORK = 20
_LONGEST_PAUSE_SECONDS = 2.0


class Popularity:
    """Recent event counts, added to the training log's. They can bring in items that the model does not know."""

    def __init__(
        self, known: ItemTable, trained: Floats, recent: Mapping[str, float], selection: Selection | None = None
    ) -> None:
        """With a selection, each head of a family has the counts of all its members."""
        of_known: Floats = trained * (_WEIGHT_OF_TRAINING / trained.sum())
        if selection and selection.families:
            heads = selection.families.heads(np.arange(len(trained)))
            of_known = np.bincount(heads, of_known, len(trained)).astype(np.float32)
            by_head: defaultdict[str, float] = defaultdict(float)
            for item_id, count in recent.items():
                by_head[selection.head_of(item_id.encode()).decode()] += count
            recent = by_head
        new_ids = []
        for item_id, count in recent.items():
            if (number := known.numbers.get(item_id.encode())) is None:
                new_ids.append(item_id)
            else:
                of_known[number] += count
        self.tables = [(known, of_known)]  # Each with its items' counts.
        if new_ids:
            new = ItemTable(sorted(new_ids))
            self.tables.append((new, np.array([recent[item_id] for item_id in new.ids])))
        self.highest = max(float(counts.max()) for _, counts in self.tables)
        self.average = float(of_known.sum() / np.count_nonzero(of_known))
        if len(known.ids) == 1:  # A starter knows no item.
            self.average = sum(recent.values()) / max(len(recent), 1)


def with_catalogue(recent: Mapping[str, float], catalogue: ColumnCatalogue) -> Mapping[str, float]:
    """Add items that have only a record, with a count of almost nothing. A trained model knows those already."""
    recorded = np.flatnonzero(catalogue.recorded())[:_POPULAR_ITEMS].tolist()
    return {**{catalogue.ids[row]: COUNT_OF_A_RECORD for row in recorded}, **recent}


class _Count(NamedTuple):
    """What is popular, and the state of the index that it was counted from."""

    scores: Mapping[str, float]
    day: int
    revision: int
    erasures: int
    event_count: int
    pause_ends: float

    def will_do_for(self, index: LiveIndex) -> bool:
        if self.day != now() // DAY or self.erasures != index.erasures:
            return False
        is_small_change = _SMALL_INDEX < index.event_count < 1.1 * self.event_count
        return self.revision == index.revision or (is_small_change and monotonic() < self.pause_ends)


_counts: WeakKeyDictionary[LiveIndex, dict[bool, _Count]] = WeakKeyDictionary()


def popular_lately(index: LiveIndex, *, with_past: bool = False) -> Mapping[str, float]:
    """Return each item's users in the last week, with each day counting half as much as the next. One is too few.

    Only the index's writer may call it. The result is the same object until it is counted anew, and in a big index
    that waits for up to two seconds. `with_past` adds all earlier events, in place of a training log.
    """
    counts = _counts.setdefault(index, {})
    count = counts.get(with_past)
    if count is None or not count.will_do_for(index):
        count = counts[with_past] = _count(index, with_past=with_past)
    return count.scores


def _count(index: LiveIndex, *, with_past: bool) -> _Count:
    started = thread_time()
    time = now()
    scores = _scores(index.events.lists, len(index.item_ids), time, False)
    if with_past and (past := _scores(index.events.lists, len(index.item_ids), time, True)).any():
        scores += past * (_WEIGHT_OF_TRAINING / past.sum())
    best = np.flatnonzero(scores)
    best = best[np.argsort(-scores[best], kind="stable")[:_POPULAR_ITEMS]]
    ids = [index.item_ids[item].decode() for item in best.tolist()]
    by_id = dict(zip(ids, scores[best].tolist(), strict=True))
    pause = min(_PAUSE_FOR_A_SECOND_OF_WORK * (thread_time() - started), _LONGEST_PAUSE_SECONDS)
    return _Count(by_id, time // DAY, index.revision, index.erasures, index.event_count, monotonic() + pause)


@compiled_without_gil
def _scores(events: Lists, item_count: int, time: int, of_all_time: bool) -> NDArray[np.float64]:
    spans, rows = events
    today = time // DAY
    scores = np.zeros(item_count)
    user_counts = np.zeros(item_count, dtype=np.int64)
    last_users = np.full(item_count, -1)
    for user in range(len(spans)):
        start = spans[user, START]
        end = spans[user, END]
        first = start if of_all_time else first_from(rows, start, end, (today - POPULAR_DAYS + 1) * DAY)
        for at in range(first, end):
            if rows[at, KEY] > time + CLOCK_LEAD:
                break
            if is_visit(rows, start, at, False):
                item = rows[at, VALUE] >> 1
                scores[item] += 1.0 if of_all_time else 1 / (1 << max(today - rows[at, KEY] // DAY, 0))
                user_counts[item] += last_users[item] != user
                last_users[item] = user
    for item in range(item_count):
        if user_counts[item] < 2:
            scores[item] = 0
    return scores
