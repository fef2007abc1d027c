"""Taking in events, merges and erasures. Each goes to the store, and then to the journal."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pydantic_core import to_json

from nownext_core.api.events import NewEvent
from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import History, WriteStatus
from nownext_core.data.times import MINUTE, SECOND, now, now_in_microseconds
from nownext_service.erasing import erase_user
from nownext_service.journal.tables import EVENTS, MERGES, MICROSECONDS, SentEvent, event_rows, merge_row
from nownext_service.merging import Moved, add_events, finish_merges, merge_users
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.base import StoreError
from nownext_service.store.link import BULK_SECONDS, StoreLink
from nownext_service.turns import BODIES, aside
from nownext_service.worker.journaling import Journaling
from nownext_service.worker.recent_sync import RecentSync

_STATUSES = {status.value: status for status in WriteStatus}  # Far quicker than a call of the class.
_EVENTS_AT_ONCE = 250
_EVENTS_OF_A_USER_AT_ONCE = 1000  # More than a part holds, so no part has two runs of one user.
_MANY_EVENTS = 2000
_FAILED_CALLS_KEPT = 10_000
_FAILED_CALLS_KEPT_FOR = 10 * MINUTE
_TYPES_IN_METRICS = 20
_LABEL_CHARACTERS = 64
_USUAL_MERGE_TIME = 3 * SECOND  # After that, its own request has probably failed.


class _Part(NamedTuple):
    """Some users' events. Each has its position in the call."""

    by_user: dict[str, list[tuple[int, Event]]]
    histories: dict[str, History]


class Intake:
    """Writes what callers send about users."""

    def __init__(
        self, link: StoreLink, registry: ModelRegistry, recent: RecentSync, journaling: Journaling, metrics: Metrics
    ) -> None:
        self._journaling = journaling
        self._link = link
        self._registry = registry
        self._recent = recent
        self._metrics = metrics
        self._failed_calls: dict[bytes, int] = {}  # By a hash of the events, the time that they were given.
        self._labelled_types: set[str] = set()

    async def add(self, events: Sequence[NewEvent]) -> list[WriteStatus]:
        """Store the events, and return what became of each.

        A call that fails may still have been stored. So if the same call comes again, it gets the same time.
        """
        if all(event.timestamp is not None for event in events):
            return await self._add(events, None)
        arrival = self._earlier_arrival(events) or _arrival_time(events)
        try:
            return await self._add(events, arrival)
        except StoreError:
            self._failed_calls[_digest(events)] = arrival
            if len(self._failed_calls) > _FAILED_CALLS_KEPT:
                del self._failed_calls[next(iter(self._failed_calls))]
            raise

    def count_unread_types(self, events: Sequence[NewEvent]) -> list[str]:
        """Count the events whose type no loaded model reads, and return those types."""
        cards = [runner.card for runner in self._registry.runners.values()]
        counts = Counter(event.type or DEFAULT_TYPE for event in events)
        unread = [name for name in counts if not any(card.reads_type(name) for card in cards)]
        for name in unread:
            label = name[:_LABEL_CHARACTERS]
            if len(self._labelled_types) < _TYPES_IN_METRICS:
                self._labelled_types.add(label)
            self._metrics.unread_events.labels(label if label in self._labelled_types else "other").inc(counts[name])
        return unread

    async def merge(self, visitor: str, user_id: str) -> Moved:
        store = self._link.store
        async with self._journaling.writing():
            began = now_in_microseconds()
            moved = await self._link.call(partial(merge_users, store, visitor, user_id), BULK_SECONDS)
            if visitor != user_id:
                await self._journaling.add(MERGES, [merge_row(visitor, user_id, began)])
        return moved

    async def erase(self, user_id: str) -> None:
        """The store comes first, so that it is erased even if the journal fails."""
        erased = await self._link.call(partial(erase_user, self._link.store, user_id), BULK_SECONDS)
        await self._journaling.add_erasure(erased)

    async def finish_merges(self) -> None:
        finished = await self._link.call(partial(finish_merges, self._link.store, _USUAL_MERGE_TIME), BULK_SECONDS)
        await self._journaling.add(
            MERGES, [merge_row(visitor, user, began * MICROSECONDS) for visitor, user, began in finished]
        )

    def _earlier_arrival(self, events: Sequence[NewEvent]) -> int | None:
        calls = self._failed_calls
        if calls and now() - next(reversed(calls.values())) > _FAILED_CALLS_KEPT_FOR:
            calls.clear()
        arrival = calls.pop(_digest(events), None) if calls else None
        return arrival if arrival and 0 <= now() - arrival <= _FAILED_CALLS_KEPT_FOR else None

    async def _add(self, events: Sequence[NewEvent], arrival: int | None) -> list[WriteStatus]:
        """Store a long call in parts, between which other requests get their turns."""
        divide = partial(_parts, events, arrival)
        statuses: dict[int, WriteStatus] = {}
        for part in divide() if len(events) <= _EVENTS_AT_ONCE else await BODIES.run(divide):
            statuses |= await self._add_part(events, part, arrival)
        return [statuses[position] for position in range(len(events))]

    async def _add_part(self, events: Sequence[NewEvent], part: _Part, arrival: int | None) -> dict[int, WriteStatus]:
        by_user, histories = part
        write = partial(add_events, self._link.store, histories, arrival, are_live=True)
        statuses: dict[int, WriteStatus] = {}
        sent: list[SentEvent] = []
        async with self._journaling.writing():
            written = await self._link.call(write, users=histories)
            for user_id, numbered in by_user.items():
                owner = written.owners.get(user_id, user_id)
                own = written.statuses[user_id]
                statuses.update(zip((at for at, _ in numbered), map(_STATUSES.__getitem__, own), strict=True))
                counted = written.to_count(user_id)
                self._recent.note(owner, [event for at, event in numbered if statuses[at] in counted])
                if self._journaling.journals:
                    if WriteStatus.REPEATED in own:
                        numbered = await self._as_stored(owner, numbered, own)
                    sent += [
                        (user_id, event, events[at].request_id)
                        for at, event in numbered
                        if statuses[at] != WriteStatus.ERASED
                    ]
            make_rows = partial(event_rows, sent, posted=True)
            await self._journaling.add(EVENTS, make_rows() if len(sent) < _MANY_EVENTS else await aside(make_rows))
        return statuses

    async def _as_stored(self, owner: str, numbered: list[tuple[int, Event]], statuses: str) -> list[tuple[int, Event]]:
        """Put the stored event in the place of each that repeats it. Its first try may not have reached the journal."""
        (history,) = await self._link.call(partial(self._link.store.histories, [owner]), users=[owner])
        stored = {_identity(event): event for event in history.events()}
        return [
            (at, stored.get(_identity(event), event) if status == WriteStatus.REPEATED else event)
            for (at, event), status in zip(numbered, statuses, strict=True)
        ]


def _parts(events: Sequence[NewEvent], arrival: int | None) -> list[_Part]:
    """Group the events by user, in parts that are quick to store."""
    by_user: dict[str, list[tuple[int, Event]]] = defaultdict(list)
    for position, new in enumerate(events):
        time = arrival if new.timestamp is None else new.timestamp
        assert time is not None
        by_user[new.user_id].append((position, new.event_at(time)))
    parts = [_Part({}, {})]
    size = 0
    for user_id, numbered in by_user.items():
        numbered.sort(key=lambda pair: pair[1].time)  # The order of the store's statuses.
        for run in _runs(numbered) if arrival is None else [numbered]:
            if size >= _EVENTS_AT_ONCE:
                parts.append(_Part({}, {}))
                size = 0
            parts[-1].by_user[user_id] = run
            parts[-1].histories[user_id] = History.of(event for _, event in run)
            size += len(run)
    return parts


def _runs(numbered: list[tuple[int, Event]]) -> Iterator[list[tuple[int, Event]]]:
    """Cut one user's events where their time changes. Redis does nothing else while it stores a run."""
    start = 0
    for end in range(_EVENTS_OF_A_USER_AT_ONCE, len(numbered)):
        if end - start >= _EVENTS_OF_A_USER_AT_ONCE and numbered[end][1].time != numbered[end - 1][1].time:
            yield numbered[start:end]
            start = end
    yield numbered[start:]


def _identity(event: Event) -> object:
    return event.event_id or (event.item_id, event.type, event.value)


def _arrival_time(events: Sequence[NewEvent]) -> int:
    """Return the present time, but never one that an event names: the store tells the two kinds apart by it."""
    named = {event.timestamp for event in events}
    time = now()
    while time in named:
        time += 1
    return time


def _digest(events: Sequence[NewEvent]) -> bytes:
    return hashlib.sha256(to_json([list(event) for event in events])).digest()
