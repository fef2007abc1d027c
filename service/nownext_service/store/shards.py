"""The parts of a store that can fail apart, and noticing when one has lost writes."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection

WHOLE = "whole"  # The one shard of a store that is not a cluster.


class Shards(ABC):
    """Tells a store's shards, and keeps a heartbeat in each.

    A heartbeat is a counter that only this process raises. If it goes back, the shard has lost writes: it was emptied,
    restored from a backup, or replaced by a replica that was behind.
    """

    KEPT_SECONDS = 7 * 24 * 3600

    def __init__(self) -> None:
        self.name, self.losses = secrets.token_hex(6), 0
        self._counts: dict[str, int] = {}

    @property
    def keys_are_moving(self) -> bool:
        """Whether calls are waiting for a resharding."""
        return False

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
        count = await self._count(place)
        self.losses += count <= known
        self._counts[place] = count if count <= known else max(count, self._counts.get(place, 0))

    async def stop_beating(self) -> None:
        if self._counts:
            await self._delete(self._counts)

    @abstractmethod
    async def _count(self, place: str) -> int:
        """Add one to the heartbeat, and return it."""

    @abstractmethod
    async def _delete(self, places: Collection[str]) -> None: ...
