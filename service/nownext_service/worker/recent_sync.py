"""Sending a worker's events to the store's feed, from which every worker updates its live index."""

from collections import Counter, deque
from functools import partial
from itertools import islice

from nownext_core.data.events import Event
from nownext_core.data.recent import EVENTS_A_DAY, RECENT_EVENTS, pack_recent, user_mark
from nownext_core.data.times import DAY, now
from nownext_service.store.link import StoreLink
from nownext_service.store.recent import RECORDS_A_PAGE

_SENT_A_DAY = 5 * EVENTS_A_DAY  # For one user, whatever times the events claim. So no user can push the others out.
_USERS_REMEMBERED = 200_000


class RecentSync:
    """Collects events, and sends them in the background."""

    def __init__(self, link: StoreLink) -> None:
        self._link = link
        self._unsent: deque[bytes] = deque()
        self._sent: Counter[bytes] = Counter()
        self._day = now() // DAY

    def note(self, user_id: str, events: list[Event]) -> None:
        mark = user_mark(user_id)
        events = events[: min(_SENT_A_DAY - self._sent[mark], RECENT_EVENTS - len(self._unsent))]
        self._sent[mark] += len(events)
        self._unsent.extend(pack_recent(mark, event) for event in events)
        if len(self._sent) > _USERS_REMEMBERED:
            self._sent = Counter(dict(self._sent.most_common(_USERS_REMEMBERED // 100)))

    async def send(self) -> None:
        """After a failure they are sent again, which is harmless."""
        if self._day != now() // DAY:
            self._day = now() // DAY
            self._sent.clear()
        for _ in range(0, len(self._unsent), RECORDS_A_PAGE):
            page = list(islice(self._unsent, RECORDS_A_PAGE))
            await self._link.call(partial(self._link.store.recent.add, page))
            for _ in page:
                self._unsent.popleft()
