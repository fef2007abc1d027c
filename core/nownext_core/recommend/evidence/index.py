"""The live index: each item's users in order of event time, and those users' events.

The order of arrival makes no difference, and an event that arrives twice counts once. Every question is asked for a
time, and sees only what came before it. So training and evaluation can hold a whole log.

A *visit* is a user's first event on an item on a day. A user has no visits until they reach a second item, so cookies
with one event push nobody out. The visits to their first item get the time of that second one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import is_placeholder, type_key
from nownext_core.data.log import Log
from nownext_core.data.recent import EVENTS_A_DAY, user_mark
from nownext_core.data.times import DAY
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import is_named
from nownext_core.util.arrays import Bools, Ints, distinct, expand_ranges, starts_run
from nownext_core.util.compiled import compiled, inlined, scratch
from nownext_core.util.sorted_lists import END, KEY, START, VALUE, Lists, SortedLists, first_from

TIE_BITS = 16  # A visit's key is its time, and then so many bits of its user's mark, which settle ties.
POSITION_BITS = 32  # A visit's value is its user, and then the event's position among that user's.
REPEAT = 2**31  # It is added to the position if the user had the item on an earlier day.
NEVER = 2**63 - 1
_PERIOD = 30 * DAY  # Models whose logs begin in the same one count from the same time.
_LONGEST_TIE = 1000  # Of one user's events at one time, so many are searched for a duplicate.


class Events(NamedTuple):
    """Events of any users. Those of one user at one time are in the order of their history."""

    marks: Ints  # Each user's `mark_number`.
    items: Ints
    types: Ints
    times: Ints
    item_ids: Sequence[str]
    type_names: Sequence[str]

    @classmethod
    def of(cls, log: Log) -> "Events":
        marks = np.array([mark_number(user_mark(user_id)) for user_id in log.user_ids], dtype=np.int64)
        return cls(marks[log.users], log.items, log.types, log.times, log.item_ids, log.type_names)


class CountedEvents(NamedTuple):
    """Events as an index holds them: only those that count, and with no type."""

    marks: Ints
    times: Ints
    values: Ints  # 2 × item + whether it is a target.
    item_ids: Sequence[bytes]

    def where(self, chosen: Bools | slice) -> "CountedEvents":
        return CountedEvents(self.marks[chosen], self.times[chosen], self.values[chosen], self.item_ids)


def mark_number(mark: bytes) -> int:
    """Return a user's mark as a number that fits in an int64."""
    return int(mark, 16) >> 1


class Counting:
    """Which events a model counts. Models with equal ones can share an index.

    Events from well before its log do not count, because it never learned how little such old ones say.
    """

    def __init__(self, card: ModelCard) -> None:
        self._card = card
        types = card.event_types
        self.targets_apart = types.apart
        names = card.types or (), types.known, types.targets, types.negative
        self._since = (card.oldest_event // _PERIOD - 1) * _PERIOD
        self._key = self._since, *(frozenset(map(type_key, some)) for some in names)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Counting) and self._key == other._key

    def counts(self, type_name: str) -> bool:
        return self._card.reads_type(type_name) and not is_named(type_name, self._card.event_types.negative)

    def is_target(self, type_name: str) -> bool:
        return self.targets_apart and is_named(type_name, self._card.event_types.targets)

    def counted(self, events: Events) -> CountedEvents:
        is_counted = np.array(list(map(self.counts, events.type_names)), dtype=bool)[events.types]
        is_counted &= ~np.array(list(map(is_placeholder, events.item_ids)), dtype=bool)[events.items]
        is_counted &= events.times >= self._since
        is_target = np.array(list(map(self.is_target, events.type_names)), dtype=bool)[events.types]
        item_ids = [item_id.encode() for item_id in events.item_ids]
        return CountedEvents(events.marks, events.times, 2 * events.items + is_target, item_ids).where(is_counted)


class LiveIndex:
    """One thread may change it while others read it. Items and users have numbers of its own."""

    def __init__(self, counting: Counting) -> None:
        self.counting = counting
        self.revision = 0
        self.erasures = 0  # How often one has removed something.
        self.event_count = 0
        self.events_ever = 0  # Erased ones too, whose users and items keep their numbers.
        self.item_ids: list[bytes] = []
        self.item_numbers: dict[bytes, int] = {}
        self.events = SortedLists()  # For each user: (time, 2 × item + whether it is a target).
        self.visits = SortedLists()  # For each item.
        self.target_visits = SortedLists()  # The same for events of the target types, if those are only some.
        self.timeline = SortedLists()  # One list of all visits, with the item as the value.
        self.shared_from = np.empty(0, dtype=np.int64)  # For each item, the key of its second user's first visit.
        self.marks = np.empty(0, dtype=np.int64)  # By user.
        self._by_mark = np.empty(0, dtype=np.int64)  # The users, in the order of their marks.

    def add(self, events: Events) -> None:
        self.add_counted(self.counting.counted(events))

    def add_counted(self, events: CountedEvents) -> None:
        if not len(events.times):
            return
        values = 2 * self._number_items(events.values >> 1, events.item_ids) + (events.values & 1)
        users = self._number_users(events.marks)
        times = events.times
        order = np.lexsort((times, users))
        order = order[_are_new(self.events.lists, users[order], times[order], values[order])]
        if not len(order):
            return
        firsts = order[starts_run(users[order])]
        self._change_visits(users[firsts], times[firsts], remove=True)
        self.events.insert(users[order], times[order], values[order])
        self._change_visits(users[firsts], times[firsts], remove=False)
        self.event_count += len(order)
        self.events_ever += len(order)
        self.revision += 1

    def erase(self, marks: Ints) -> None:
        """Forget these users' events."""
        users = self._find_users(np.unique(marks))
        if len(users := users[users >= 0]):
            self._clear(users)
            self.erasures += 1

    def merge(self, visitors: Ints, into: Ints) -> None:
        """Give each visitor's events to the user at the same place. Both are marks, and no visitor comes twice."""
        users = self._find_users(visitors)
        is_known = users >= 0
        if is_known.any():
            events = self.events_of(users[is_known], into[is_known])
            self._clear(users[is_known])
            self.add_counted(events)

    def events_of(self, users: Ints, marks: Ints) -> CountedEvents:
        """Return a copy of these users' events, under these marks."""
        spans, rows = self.events.lists
        owners, places = expand_ranges(spans[users, START], spans[users, END] - spans[users, START])
        return CountedEvents(marks[owners], rows[places, KEY], rows[places, VALUE], self.item_ids)

    def timeline_until(self, time: int) -> Ints:
        """Return the timeline's rows up to this time. They are valid until the index changes."""
        spans, rows = self.timeline.lists
        return rows[spans[0, START] : first_from(rows, spans[0, START], spans[0, END], time + 1 << TIE_BITS)]

    def _clear(self, users: Ints) -> None:
        self._change_visits(users, np.zeros_like(users), remove=True)
        spans = self.events.lists.spans[users]
        self.event_count -= int((spans[:, END] - spans[:, START]).sum())
        self.events.clear(users)
        self.revision += 1

    def _change_visits(self, users: Ints, since: Ints, *, remove: bool) -> None:
        """Remove or insert the visits that follow from these users' events, each user's from a time on."""
        change = SortedLists.remove if remove else SortedLists.insert
        has_had = scratch(len(self.item_ids))
        items, keys, values = _visits(self.events.lists, users, since, self.marks, False, has_had)
        change(self.visits, items, keys, values)
        change(self.timeline, np.zeros_like(items), keys, items)
        _find_second_users(self.visits.lists, distinct(items)[0], self.shared_from)
        if self.counting.targets_apart:
            change(self.target_visits, *_visits(self.events.lists, users, since, self.marks, True, has_had))

    def _number_items(self, items: Ints, item_ids: Sequence[bytes]) -> Ints:
        used, places = distinct(items)
        ids = [item_ids[item] for item in used.tolist()]
        if new := [item_id for item_id in ids if item_id not in self.item_numbers]:
            first = len(self.item_ids)
            self.visits.extend_to(first + len(new))
            self.target_visits.extend_to(first + len(new))
            self.shared_from = np.append(self.shared_from, np.full(len(new), NEVER))
            self.item_ids += new
            self.item_numbers.update(zip(new, range(first, first + len(new)), strict=True))
        numbers: Ints = np.array([self.item_numbers[item_id] for item_id in ids], dtype=np.int64)[places]
        return numbers

    def _number_users(self, marks: Ints) -> Ints:
        own, places = np.unique(marks, return_inverse=True)
        users = self._find_users(own)
        if len(new := own[users < 0]):
            users[users < 0] = numbers = len(self.marks) + np.arange(len(new))
            self._by_mark = np.insert(self._by_mark, self.marks.searchsorted(new, sorter=self._by_mark), numbers)
            self.marks = np.append(self.marks, new)
            self.events.extend_to(len(self.marks))
        return users[places]

    def _find_users(self, marks: Ints) -> Ints:
        """Return each mark's user, or -1."""
        if not len(self.marks):
            return np.full(len(marks), -1)
        nearest = self._by_mark.take(self.marks.searchsorted(marks, sorter=self._by_mark), mode="clip")
        return np.where(self.marks[nearest] == marks, nearest, -1)


@compiled
def _are_new(events: Lists, users: Ints, times: Ints, values: Ints) -> Bools:
    """Return which of some events are not in the lists, and not repeated. They are sorted by user and time."""
    spans, rows = events
    is_new = np.empty(len(users), dtype=np.bool_)
    for event, user in enumerate(users):
        is_new[event] = True
        first = first_from(rows, spans[user, START], spans[user, END], times[event])
        for at in range(first, min(spans[user, END], first + _LONGEST_TIE)):
            if rows[at, KEY] > times[event]:
                break
            is_new[event] &= rows[at, VALUE] != values[event]
        for other in range(event - 1, max(event - _LONGEST_TIE, -1), -1):
            if users[other] != user or times[other] != times[event]:
                break
            is_new[event] &= values[other] != values[event]
    return is_new


@compiled
def _visits(
    events: Lists, users: Ints, since: Ints, marks: Ints, only_targets: bool, has_had: NDArray[np.int32]
) -> tuple[Ints, Ints, Ints]:
    """Return the items, keys and values of these users' visits, each user's from a time on."""
    spans, rows = events
    most = 0
    for user in users:
        most += spans[user, END] - spans[user, START]
    found = np.empty((3, most), dtype=np.int64)
    count = 0
    for place, user in enumerate(users):
        start = spans[user, START]
        end = spans[user, END]
        second = start
        while second < end and rows[second, VALUE] >> 1 == rows[start, VALUE] >> 1:
            second += 1
        if second == end:
            continue
        first = start if rows[second, KEY] >= since[place] else first_from(rows, start, end, since[place])
        for at in range(start, end):
            item = rows[at, VALUE] >> 1
            if at >= first and is_visit(rows, start, at, only_targets):
                found[0, count] = item
                found[1, count] = max(rows[at, KEY], rows[second, KEY]) << TIE_BITS | marks[user] % 2**TIE_BITS
                found[2, count] = user << POSITION_BITS | REPEAT * has_had[item] | at - start
                count += 1
            has_had[item] |= not only_targets or rows[at, VALUE] & 1 == 1
        for at in range(start, end):
            has_had[rows[at, VALUE] >> 1] = 0
    return found[0, :count], found[1, :count], found[2, :count]


@inlined
def is_visit(rows: Ints, start: int, at: int, only_targets: bool) -> bool:
    """Return whether an event is its user's first on its item that day, and within the daily limit."""
    if only_targets and not rows[at, VALUE] & 1:
        return False
    ignored_bits = 0 if only_targets else 1
    midnight = rows[at, KEY] - rows[at, KEY] % DAY
    if at - EVENTS_A_DAY >= start and rows[at - EVENTS_A_DAY, KEY] >= midnight:
        return False
    for earlier in range(at - 1, start - 1, -1):
        if rows[earlier, KEY] < midnight:
            break
        if rows[earlier, VALUE] >> ignored_bits == rows[at, VALUE] >> ignored_bits:
            return False
    return True


@compiled
def _find_second_users(visits: Lists, items: Ints, shared_from: Ints) -> None:
    spans, rows = visits
    for item in items:
        shared_from[item] = NEVER
        for at in range(spans[item, START], spans[item, END]):
            if rows[at, VALUE] >> POSITION_BITS != rows[spans[item, START], VALUE] >> POSITION_BITS:
                shared_from[item] = rows[at, KEY]
                break
