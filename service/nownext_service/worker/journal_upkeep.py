"""A worker's background work on the journal: publishing, tidying, and keeping it and the store in agreement."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from time import monotonic

from nownext_core.api.health import JournalState
from nownext_core.data.times import MINUTE, SECOND, now
from nownext_service.deployment.leases import end_lease, take_lease
from nownext_service.journal.errors import JournalError
from nownext_service.journal.files import About, Journal
from nownext_service.journal.mending import Progress, ask_for_refill, change_progress, is_due, mend, read_progress
from nownext_service.journal.ownership import note_gap
from nownext_service.journal.segments import oldest_start
from nownext_service.journal.tables import ERASURES, EVENTS, MERGES
from nownext_service.journal.threads import in_thread
from nownext_service.journal.tidying import apply_erasures, tidy
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.base import StoreError, StoreFullError
from nownext_service.store.link import StoreLink
from nownext_service.worker.journaling import Journaling

_PUBLISH_SECONDS = 60
_SOONEST_SECONDS = 5  # After a failure or an erasure.
_LOOK_SECONDS = 10
_LEASE_SECONDS = 4
_SLACK = 2 * SECOND  # Between a write to the store and its record.
_CLOCK_SLACK = 15 * SECOND  # More than between two looks, and between two machines.
_VANISHED_AFTER = 10 * MINUTE


class JournalUpkeep:
    """Any worker can do this work. A lease keeps several from doing it at once."""

    def __init__(
        self, name: str, settings: ServeSettings, link: StoreLink, journaling: Journaling, metrics: Metrics
    ) -> None:
        self._name = name
        self._settings = settings
        self._link = link
        self._journaling = journaling
        self._metrics = metrics
        self._journal: Journal | None = None  # The one that `_about` describes.
        self._about: About | None = None
        self._progress = Progress()
        self._doubted_since: int | None = None
        self._is_new = True  # Until it has asked for what the store may have lost while no one watched.
        self._asked_at = -1
        self._asked_since = 0
        self._whole_until = 0
        self._looked_at = 0.0
        self._noted_at = float("-inf")
        self._mend_at = 0.0
        self._tried_at = float("-inf")  # To publish.
        self._closed_at = now()
        self._published_until = now()
        self._erasures_applied = -1  # A killed worker may have left some.

    @property
    def state(self) -> JournalState:
        journaling = self._journaling
        if not journaling.journals:
            return "off"
        if journaling.failure:
            return "unavailable"
        return "ok" if self._is_watching() and not self._is_due() else "catching_up"

    def _is_watching(self) -> bool:
        return not self._is_new and self._doubted_since is None and self._link.store.shards.doubted_since is None

    def _is_due(self) -> bool:
        claim = self._journaling.claim
        return bool(claim and self._about and is_due(claim, self._about, self._progress))

    async def watch(self) -> None:
        """Ask for a refill if the store may have lost writes, and see what is due."""
        try:
            if journal := self._journaling.journal:
                await self._watch(journal)
        finally:
            self._metrics.journal_catching_up.set(self.state == "catching_up")

    async def _watch(self, journal: Journal) -> None:
        store = self._link.store
        if monotonic() > self._looked_at + _LOOK_SECONDS or journal != self._journal or self._is_due():
            with self._journaling.watching("look"):
                about = await in_thread(self._look_at, journal)
            self._is_new |= about.copy_id != (self._about and self._about.copy_id)
            self._journal = journal
            self._about = about
            self._looked_at = monotonic()
        assert self._about
        if not self._is_watching():
            await self._ask_for_refill(journal, self._about)
        elif monotonic() > self._noted_at + _LOOK_SECONDS and not self._link.problem:
            self._noted_at = monotonic()
            await self._note_progress(self._about)
        self._progress = await self._link.call(partial(read_progress, store, self._about))

    def _look_at(self, journal: Journal) -> About:
        about = journal.about()
        if self._journaling.journals:
            self._journaling.journals.note_address(self._link.store.address, journal.folder.name)
        return about

    async def _ask_for_refill(self, journal: Journal, about: About) -> None:
        shards = self._link.store.shards
        if self._link.failure or (not shards.whole_until and not self._link.problem):
            return  # Until a heartbeat is in, a loss would go unseen.
        unpublished_since = await in_thread(oldest_start, journal.spool) if self._is_new else None
        times = [self._doubted_since, shards.doubted_since, unpublished_since]
        self._doubted_since = since = min((time for time in times if time is not None), default=None)
        shards.doubted_since = None
        await self._journaling.wait_for_writes()
        await self._journaling.share([ERASURES, MERGES, EVENTS])
        since = since and max(since - _SLACK, 0)
        if since is not None and since <= self._asked_at:  # The store may have lost that request too.
            since = min(since, self._asked_since)
        ask = partial(ask_for_refill, self._link.store, about, since, after_downtime=self._is_new)
        self._asked_since = await self._link.call(ask)
        self._asked_at = now()
        self._progress = Progress()
        self._doubted_since = None
        self._is_new = False
        self._whole_until = 0

    async def _note_progress(self, about: About) -> None:
        """Tell how far the store is whole. If a worker has vanished, its last records may have gone with its disk."""
        store = self._link.store
        whole_until = store.shards.whole_until - _CLOCK_SLACK
        vanished = {name for name, time in self._progress.writers.items() if now() - time > _VANISHED_AFTER}
        vanished.discard(self._name)

        def note(progress: Progress) -> None:
            if progress.whole_until >= self._whole_until:  # Otherwise the store has just gone back in time.
                progress.whole_until = max(progress.whole_until, whole_until)
            progress.writers = {name: time for name, time in progress.writers.items() if name not in vanished}
            progress.writers[self._name] = self._published_until

        if vanished:
            await self._link.call(partial(note_gap, store))
        noted = await self._link.call(partial(change_progress, store, about, note))
        self._whole_until = max(self._whole_until, noted.whole_until)

    async def mend_if_due(self) -> None:
        journal = self._journal
        claim = self._journaling.claim
        if not (journal and claim and self._is_due()):
            self._journaling.note_success("mend")  # Another worker may have done what failed here.
            return
        is_possible = self._is_watching() and journal == self._journaling.journal and not self._link.problem
        if not is_possible or monotonic() < self._mend_at:
            return
        async with self._leased("mend") as is_ours:
            if not is_ours:
                return
            started = monotonic()
            try:  # With its own connections, which have more patience than a request's.
                async with open_store(self._settings.store, create=False) as store:
                    with self._journaling.watching("mend"):
                        found = await mend(store, journal, claim, self._settings.expire_idle)
            finally:  # Work that keeps failing must not take the whole core.
                self._mend_at = monotonic() + min(monotonic() - started + 0.5, _LOOK_SECONDS)
        self._metrics.journal_refilled.inc(found.events)
        if any(found):
            log.warning("The journal has given the store back %s. It has no items, sets or scenarios", str(found))

    async def publish_if_due(self) -> None:
        journaling = self._journaling
        erasures = journaling.erasures_seen
        is_urgent = journaling.failure or erasures != self._erasures_applied
        if not self._journal or monotonic() < self._tried_at + (_SOONEST_SECONDS if is_urgent else _PUBLISH_SECONDS):
            return
        self._tried_at = monotonic()
        if not journaling.failure or abs(now() - self._closed_at) >= _PUBLISH_SECONDS * SECOND:
            self._closed_at = now()
            with suppress(JournalError):  # A write that fails ends its segment too.
                await journaling.close_segments()
        with suppress(JournalError):  # Tidying may make the room that this lacks.
            await journaling.publish()
            self._published_until = self._closed_at
        async with self._leased("tidy") as is_ours:
            if is_ours:
                with journaling.watching("tidy"):
                    await in_thread(tidy, self._journal, self._settings.keep_lists)
                self._erasures_applied = erasures

    async def stop(self) -> None:
        await self._journaling.stop()
        if self._journal:  # The files may hold an erasure that only a killed worker saw.
            await in_thread(partial(apply_erasures, self._journal, at_once=True))
        if self._about:
            leave = partial(change_progress, self._link.store, self._about, lambda p: p.writers.pop(self._name, None))
            await self._link.call(leave)

    @asynccontextmanager
    async def _leased(self, work: str) -> AsyncIterator[bool]:
        """Yield whether this worker is to do the work. If two do it, no harm is done."""
        assert self._about
        store = self._link.store
        name = f"journal-{work}-{self._about.copy_id}"

        async def take() -> bool:
            try:
                return (await self._link.call(partial(take_lease, store, name, self._name, _LEASE_SECONDS)))[0]
            except StoreFullError:
                return True

        async def renew() -> None:
            while True:
                await asyncio.sleep(1)
                with suppress(StoreError):
                    await take()

        if not await take():
            yield False
            return
        renewing = asyncio.create_task(renew())
        try:
            yield True
        finally:
            renewing.cancel()
            with suppress(StoreError):
                await self._link.call(partial(end_lease, store, name, self._name))
