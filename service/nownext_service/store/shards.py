"""The parts of a store that can fail apart, and noticing when one has lost writes."""

import secrets
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Collection

from nownext_core.data.times import now

WHOLE = "whole"  # The one shard of a store that is not a cluster.
_BEATS_REMEMBERED = 7200  # Redis's snapshots are up to an hour apart.


class Shards(ABC):
    """Tells a store's shards, and keeps a heartbeat in each.

    A heartbeat is a counter that only this process raises. If it goes back, the shard has lost writes: it was emptied,
    restored from a backup, or replaced by a replica that was behind.
    """

    KEPT_SECONDS = 7 * 24 * 3600

    def __init__(self) -> None:
        self.name, self.losses = secrets.token_hex(6), 0
        self._counts: dict[str, int] = {}
        self._sent_at: dict[str, deque[tuple[int, int]]] = defaultdict(lambda: deque(maxlen=_BEATS_REMEMBERED))
        self._unanswered: Counter[str] = Counter()
        self._servers: object = None
        self.whole_until = 0  # When the last heartbeats that reached every shard were sent.
        self.doubted_since: int | None = None  # Writes from this time on may be lost. Whoever acts on it clears it.

    @property
    def keys_are_moving(self) -> bool:
        """Whether calls are waiting for a resharding."""
        return False

    def servers(self) -> object:
        """Return something that changes whenever another server, or a restarted one, may be answering."""
        return None

    def of(self, user_id: str) -> str:
        return WHOLE

    def places(self) -> dict[str, list[str]]:
        """For each shard, the names of its heartbeats. Data that workers copy has its own, which moves with it."""
        return {WHOLE: [WHOLE]}

    @abstractmethod
    async def reach(self, place: str) -> None:
        """Read from the shard that has this heartbeat."""

    @abstractmethod
    async def search(self, failed: Collection[str]) -> None:
        """Look for whatever has taken the place of these shards."""

    async def beat(self, place: str) -> None:
        known = self._counts.get(place, 0)
        sent = now()
        self._unanswered[place] += 1
        count = await self._count(place)
        tries = self._unanswered.pop(place, 1)
        sent_at = self._sent_at[place]
        if count <= known:
            self.losses += 1
            # Each try may have been counted after the loss, and even twice.
            while sent_at and sent_at[-1][0] > count - 2 * tries:
                sent_at.pop()
            self._doubt(sent_at[-1][1] if sent_at else 0)
        sent_at.append((count, sent))
        self._counts[place] = count if count <= known else max(count, self._counts.get(place, 0))

    def end_round(self, began: int, *, reached_all: bool) -> None:
        """Call it after each round of heartbeats. A server can keep a heartbeat and lose the writes after it."""
        servers = self.servers()
        if servers != self._servers and self.whole_until:
            self._doubt(self.whole_until)
        self._servers = servers
        if reached_all:
            self.whole_until = began

    def _doubt(self, since: int) -> None:
        self.doubted_since = since if self.doubted_since is None else min(since, self.doubted_since)

    async def stop_beating(self) -> None:
        if self._counts:
            await self._delete(self._counts)

    @abstractmethod
    async def _count(self, place: str) -> int:
        """Add one to the heartbeat, and return it."""

    @abstractmethod
    async def _delete(self, places: Collection[str]) -> None: ...
