"""Keeping a live index equal to what a store holds: from its feed of changes, and at first from its histories."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from time import monotonic

from nownext_core.data.history import History
from nownext_core.data.recent import LOADED, RECENT_EVENTS
from nownext_core.recommend.evidence.bounded import EVENTS_A_STEP, BoundedIndex
from nownext_core.recommend.evidence.changes import changes_of, events_of_histories
from nownext_core.recommend.evidence.index import Counting, Events, LiveIndex
from nownext_service.logs import log
from nownext_service.store.base import Store
from nownext_service.store.catalogue_follower import Call
from nownext_service.store.recent import RECORDS_A_PAGE, Page

MOST_EVENTS_TO_READ = 10_000_000
MOST_USERS_TO_READ = 2_000_000
LONGEST_WAIT_SECONDS = 30.0  # For the histories. After that the index is used, while the rest of them are read.

Histories = dict[str, History]


class IndexFollower:
    """The one writer of a live index.

    A store removes an erased user's history before it says so in the feed. Histories are read and added under the
    same lock as the feed. So an erasure is either in the histories already, or it is applied after them.
    """

    def __init__(self, store: Store, counting: Counting, call: Call = lambda work: work()) -> None:
        self.counting = counting
        self._store = store
        self._call = call
        self._lock = asyncio.Lock()
        self._earlier: LiveIndex | None = None  # It serves until its replacement is ready.
        self._start()

    def _start(self) -> None:
        self._bounded = BoundedIndex(self.counting)
        self._losses = self._store.shards.losses
        self._after = 0
        self._first_newest: int | None = None  # The feed's newest number, when it was first read.
        self._scan: _Scan | None = _Scan(self._store)
        self._wait_ends = monotonic() + LONGEST_WAIT_SECONDS

    @property
    def is_ready(self) -> bool:
        """Whether the histories have been read, or have been waited for long enough."""
        return monotonic() >= self._wait_ends

    @property
    def index(self) -> LiveIndex:
        if self.is_ready:
            self._earlier = None
        return self._earlier or self._bounded.index

    async def as_writer(self, work: Callable[[], None]) -> None:
        """Run something in a thread, while nothing changes the index."""
        async with self._lock:
            await asyncio.to_thread(work)

    async def catch_up(self) -> None:
        """Apply the feed's new records."""
        has_more = True
        while has_more:
            async with self._lock:
                has_more = await self._apply_some_records()

    async def fill_a_little(self) -> bool:
        """Do one step of the slow work, which is trimming or reading histories. Returns False if none is due."""
        async with self._lock:
            if self._bounded.needs_trimming:
                await asyncio.to_thread(self._bounded.trim_a_little)
            elif self._scan and self._scan.is_due and self._first_newest is not None:
                await asyncio.to_thread(self._add_histories, await self._scan.read(self._call))
                if self._scan.is_done:
                    self._scan = None
                    self._wait_ends = monotonic()
            else:
                return False
        return True

    async def _apply_some_records(self) -> bool:
        """Return whether the feed may have more."""
        records: list[bytes] = []
        after = self._after
        has_more = True
        while has_more and len(records) < EVENTS_A_STEP:
            page = await self._call(partial(self._store.recent.read, after))
            if self._has_missed(page, after):  # An erasure may be among what was missed, so nothing can stay.
                self._earlier = self.index
                self._start()
                return True
            if self._first_newest is None:
                self._first_newest = page.newest
            records += page.records
            after = max(page.sequence, default=after)
            has_more = len(page.records) == RECORDS_A_PAGE
        if records:
            await asyncio.to_thread(lambda: self._bounded.apply(changes_of(records)))
            self._after = after
        if any(record.startswith(LOADED) for record in records):
            self._scan = _Scan(self._store)
        return has_more

    def _has_missed(self, page: Page, after: int) -> bool:
        """Return whether the store has lost records, or has dropped some that we have not read."""
        if self._first_newest is None:
            return False
        if self._losses != self._store.shards.losses or page.newest < after:
            return True
        if not after:  # The feed was empty, so its first number is not known.
            return page.newest - page.oldest > RECENT_EVENTS // 2 and not self._first_newest
        return page.newest - RECENT_EVENTS > max(after, self._first_newest)

    def _add_histories(self, histories: Histories) -> None:
        for some in _in_steps(histories):
            self._bounded.add(events_of_histories(some))


class _Scan:
    """One pass over a store's histories, up to a limit. After a failure it begins again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._due_at = 0.0
        self.is_done = False
        self._begin()

    def _begin(self) -> None:
        self._pages: AsyncIterator[Histories] = self._store.scan()
        self._users = 0
        self._events = 0
        self._seconds = 0.0

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due_at

    async def read(self, call: Call) -> Histories:
        """Return the next users, who have about one step's events."""
        started = monotonic()
        histories: Histories = {}
        enough = min(self._events + EVENTS_A_STEP, MOST_EVENTS_TO_READ)
        try:
            while self._events < enough and (page := await call(self._next_page)) is not None:
                histories |= page
                self._users += len(page)
                self._events += sum(history.count() for history in page.values())
        except BaseException:
            self._due_at = monotonic() + 10 * self._seconds  # A shard that stays down must not keep the others busy.
            self._begin()
            raise
        self._seconds += monotonic() - started
        is_at_limit = self._events >= MOST_EVENTS_TO_READ or self._users >= MOST_USERS_TO_READ
        if is_at_limit:
            log.info("The live index starts from the newest events and the histories of %d users", self._users)
        self.is_done = is_at_limit or self._events < enough
        return histories

    async def _next_page(self) -> Histories | None:
        return await anext(self._pages, None)


def _in_steps(histories: Histories) -> Iterator[Histories]:
    some: Histories = {}
    events = 0
    for user_id, history in histories.items():
        if events >= 2 * EVENTS_A_STEP:
            yield some
            some = {}
            events = 0
        some[user_id] = history
        events += history.count()
    yield some


async def read_index(store: Store, counting: Counting) -> LiveIndex:
    """Return the index that a worker would start with."""
    follower = IndexFollower(store, counting)
    await follower.catch_up()
    while await follower.fill_a_little():
        pass
    return follower.index


async def read_recent(store: Store) -> Events:
    """Return the events that are in the feed."""
    page = await store.recent.read(0)
    records = list(page.records)
    while len(page.records) == RECORDS_A_PAGE:
        page = await store.recent.read(page.sequence[-1])
        records += page.records
    return changes_of(records).events
