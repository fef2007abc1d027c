"""Sharing everyone's recent events between workers, for live counts and the popular list."""

import asyncio
from collections import Counter, deque
from functools import partial
from itertools import islice
from time import monotonic

from nownext_core.data.events import Event
from nownext_core.data.recent import EVENTS_A_DAY, RECENT_EVENTS, pack_recent, user_mark
from nownext_core.data.times import DAY, now
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.following import Follower, Watch
from nownext_service.store.link import StoreLink
from nownext_service.store.recent import RECORDS_A_PAGE

_SENT_A_DAY = 5 * EVENTS_A_DAY  # For one user, whatever times the events claim. So no user can push the others out.
_USERS_REMEMBERED = 200_000
_PAUSE_FOR_A_SECOND_OF_WORK, _LONGEST_PAUSE = 20, 30.0


class RecentSync:
    """Sends this worker's events to the store, and gives everyone's to the loaded models."""

    def __init__(self, link: StoreLink, registry: ModelRegistry, watch: Watch) -> None:
        self._link, self._registry = link, registry
        self._follower = Follower(lambda after: link.call(lambda: link.store.recent.read(after)), watch)
        self._unsent: deque[bytes] = deque()
        self._sent: Counter[bytes] = Counter()
        self._losses = 0
        self._day = now() // DAY
        self._next_refresh = 0.0

    def note(self, user_id: str, events: list[Event]) -> None:
        mark = user_mark(user_id)
        events = events[: min(_SENT_A_DAY - self._sent[mark], RECENT_EVENTS - len(self._unsent))]
        self._sent[mark] += len(events)
        self._unsent.extend(pack_recent(mark, event) for event in events)
        if len(self._sent) > _USERS_REMEMBERED:
            self._sent = Counter(dict(self._sent.most_common(_USERS_REMEMBERED // 100)))

    async def send(self) -> None:
        """After a failure they are sent again, which is harmless."""
        for _ in range(0, len(self._unsent), RECORDS_A_PAGE):
            page = list(islice(self._unsent, RECORDS_A_PAGE))
            await self._link.call(partial(self._link.store.recent.add, page))
            for _ in page:
                self._unsent.popleft()

    async def refresh(self) -> None:
        """The counts are made anew, so the pause grows with their cost. It keeps that to a twentieth of a core."""
        if monotonic() < self._next_refresh:
            return
        follower, losses = self._follower, self._link.store.shards.losses
        if self._losses != losses:
            self._losses = losses
            follower.restart()
        await follower.catch_up()
        if self._day != now() // DAY:
            self._day, self._sent, follower.changed = now() // DAY, Counter(), True
        if follower.changed:
            follower.changed = False
            seconds = await asyncio.to_thread(self._registry.set_recent, follower.events)
            self._next_refresh = monotonic() + min(_PAUSE_FOR_A_SECOND_OF_WORK * seconds, _LONGEST_PAUSE)
