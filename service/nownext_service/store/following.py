"""Keeping a copy of a store's recent events."""

import asyncio
from collections.abc import Awaitable, Callable

from nownext_core.data.recent import RecentLog
from nownext_service.store.base import Store
from nownext_service.store.recent import RECORDS_A_PAGE, Page

_RECORDS_AT_ONCE = 10 * RECORDS_A_PAGE

Watch = Callable[[list[bytes]], None]


class Follower:
    """Reads the records that are new in the store into `events`."""

    def __init__(self, read: Callable[[int], Awaitable[Page]], watch: Watch = lambda _: None) -> None:
        """`watch` gets each page of records too."""
        self._read, self._watch, self._after = read, watch, 0
        self.events, self.changed = RecentLog(), False

    def restart(self) -> None:
        self.events, self._after, self.changed = RecentLog(), 0, True

    async def catch_up(self) -> None:
        """It sets `changed` if there was anything."""
        more = True
        while more:
            records: list[bytes] = []
            sequence = [self._after]
            while more and len(records) < _RECORDS_AT_ONCE:
                page = await self._read(sequence[-1])
                if page.newest < sequence[-1]:  # The store was emptied or restored.
                    self.restart()
                    records, sequence = [], [0]
                    continue
                self._watch(page.records)
                records += page.records
                sequence += page.sequence
                more = len(page.records) == RECORDS_A_PAGE
            if records:
                await asyncio.to_thread(self.events.add, records, sequence[1:], page.oldest)
                self._after, self.changed = sequence[-1], True


async def read_recent(store: Store) -> RecentLog:
    follower = Follower(store.recent.read)
    await follower.catch_up()
    return follower.events
