"""Everyone's newest events, which live counts and the popular list are made from.

A store keeps them as records: sixteen hex digits of a hash of the user's id, and then the event as `codec` writes
it, without an extension. The sixteen digits alone say that the user was erased. Two users' digits with
`<` between them say that the second was merged into the first, so that erasing the first finds the second's events.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from nownext_core.data.codec import FIELD, RECORD, pack_record, pack_type
from nownext_core.data.columns import StoredColumns
from nownext_core.data.events import DEFAULT_TYPE, Event, is_placeholder
from nownext_core.data.history import Fields
from nownext_core.data.log import Log, Reading, without_unused
from nownext_core.data.times import DAY, now
from nownext_core.util.arrays import Bools, Ints, places_in_runs, stable_order, starts_run

RECENT_EVENTS = 250_000
EVENTS_A_DAY = 200  # Of one user. Further ones are not counted.
POPULAR_DAYS = 7
MARK_BYTES = 16
_POPULAR_ITEMS = 5000


def user_mark(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode()).hexdigest()[:MARK_BYTES].encode()


def pack_recent(mark: bytes, event: Event) -> bytes:
    return mark + pack_record(event.item_id.encode(), pack_type(event.type), event.time)


def pack_merge(into: bytes, visitor: bytes) -> bytes:
    return into + b"<" + visitor


def within_daily_limit(log: Log) -> Bools:
    return places_in_runs(starts_run(log.users, log.times // DAY)) < EVENTS_A_DAY


def newest_records(log: Log, chosen: Bools, present: Ints) -> Iterator[bytes]:
    """Those of the chosen events that belong among the newest, oldest first. `present` has the others' times."""
    events = np.flatnonzero(chosen & within_daily_limit(log))
    events = events[np.argsort(log.times[events], kind="stable")][-RECENT_EVENTS:]
    # Events that are present already must not count twice, and most of those have a time of the log's.
    times = np.sort(np.concatenate([log.times[events], present[~np.isin(present, log.times[events])]]))
    events = events[log.times[events] >= times[-RECENT_EVENTS:][:1].sum()]
    marks = {user: user_mark(log.user_ids[user]) for user in np.unique(log.users[events]).tolist()}
    columns = (column[events].tolist() for column in (log.users, log.items, log.times, log.types))
    for user, item, time, kind in zip(*columns, strict=True):
        yield pack_recent(marks[user], Event(log.item_ids[item], time, log.type_names[kind]))


def in_order_of_arrival(log: Log) -> Log:
    """Return a log's events with its users in the order of their first events, as RecentLog has them after `load`.

    The order of users settles which of the events at one time are the newest.
    """
    users = np.argsort(np.argsort(log.times[log.offsets[:-1]], kind="stable"))[log.users]
    order = stable_order(users)
    columns = users[order], log.items[order], log.times[order], log.types[order]
    return Log([""] * len(log.user_ids), log.item_ids, log.type_names, *columns, log.reading)


class RecentLog:
    """A copy of a store's recent records, in columns."""

    def __init__(self) -> None:
        self._names: list[dict[bytes, int]] = [{}, {}, {}]  # Of users, items and types.
        self._columns = np.empty((5, 0), dtype=np.int64)  # The same three, then times, and sequence numbers.

    def __len__(self) -> int:
        return self._columns.shape[1]

    @property
    def times(self) -> Ints:
        times: Ints = self._columns[3]
        return times

    def add(self, records: Sequence[bytes], sequence: Sequence[int], oldest: int) -> None:
        """`sequence` numbers the records in their order of arrival. Those before `oldest` are dropped."""
        events = [place for place, record in enumerate(records) if RECORD in record]
        parts = FIELD.join([records[place] for place in events]).replace(RECORD, FIELD).split(FIELD) if events else []
        labels = [[names.setdefault(n, len(names)) for n in parts[at::4]] for at, names in enumerate(self._names)]
        times = StoredColumns(Fields([], [], parts[3::4])).times
        new = np.array([*labels, times, [sequence[place] for place in events]], dtype=np.int64)
        columns = np.concatenate([self._columns[:, np.searchsorted(self._columns[4], oldest) :], new], axis=1)
        erased = [self._names[0].get(record, -1) for record in records if len(record) == MARK_BYTES]
        self._columns = columns[:, ~np.isin(columns[0], erased)] if erased else columns
        for at, names in enumerate(self._names):
            if len(names) > 2 * len(self) or (erased and at < 2):
                used, self._columns[at] = np.unique(self._columns[at], return_inverse=True)
                listed = list(names)
                self._names[at] = {listed[number]: place for place, number in enumerate(used.tolist())}

    def log(self) -> Log:
        """Its users have no ids."""
        order = np.argsort(self.times, kind="stable")
        users, items, types, times = self._columns[:4, order[stable_order(self._columns[0, order])]]
        item_ids, items = without_unused([name.decode() for name in self._names[1]], items)
        type_names = [name.decode() or DEFAULT_TYPE for name in self._names[2]]
        return Log([""] * len(self._names[0]), item_ids, type_names, users, items, times, types, Reading({}, {}, []))


class RecentInMemory:
    """Stands in for a store's recent records, where there is no store."""

    def __init__(self) -> None:
        self._records: dict[bytes, None] = {}
        self._events, self._count = RecentLog(), 0

    def add(self, events: Iterable[tuple[str, Event]]) -> None:
        """Count events, each given as (user id, event). Those with a placeholder for an id are left out."""
        self._add(
            pack_recent(user_mark(user_id), event)
            for user_id, event in events
            if not (is_placeholder(user_id) or is_placeholder(event.item_id))
        )

    def add_log(self, log: Log) -> None:
        self._add(newest_records(log, np.ones(len(log), dtype=bool), self._events.times))

    def log(self) -> Log:
        return self._events.log()

    def _add(self, records: Iterable[bytes]) -> None:
        new = [record for record in dict.fromkeys(records) if record not in self._records][-RECENT_EVENTS:]
        self._count += len(new)
        self._events.add(new, range(self._count - len(new), self._count), self._count - RECENT_EVENTS)
        self._records.update(dict.fromkeys(new))
        for record in list(islice(self._records, max(len(self._records) - RECENT_EVENTS, 0))):
            del self._records[record]


def popular_lately(log: Log, counted: Bools) -> dict[str, float]:
    """Each item's users in the last week, with each day counting half as much as the next. One user is too few."""
    days_ago = now() // DAY - log.times // DAY
    events = np.flatnonzero(counted & (days_ago < POPULAR_DAYS) & within_daily_limit(log))
    events = events[stable_order(log.items[events])]
    items, users, days_ago, size = log.items[events], log.users[events], days_ago[events], len(log.item_ids)
    daily = starts_run(items, users, days_ago)
    scores = np.bincount(items[daily], 0.5 ** days_ago[daily].clip(min=0), size)
    shared = np.flatnonzero(np.bincount(items[starts_run(items, users)], minlength=size) > 1)
    best = shared[np.argsort(-scores[shared], kind="stable")[:_POPULAR_ITEMS]]
    return {log.item_ids[item]: score for item, score in zip(best.tolist(), scores[best].tolist(), strict=True)}
