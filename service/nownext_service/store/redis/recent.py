"""The recent records on Redis: a sorted set by sequence number, and a second in which a user's are together."""

from collections.abc import Sequence

from nownext_core.data.recent import RECENT_EVENTS
from nownext_service.store.recent import RECORDS_A_PAGE, Page, Recent, first_sequence
from nownext_service.store.redis.connection import RedisConnection, script


class RedisRecent(Recent):
    """Recent on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._send = connection.send
        self._both = [self._keys.recent, self._keys.recent_by_user]

    async def add(self, records: Sequence[bytes]) -> None:
        await self._send(script("add_recent", self._both, [RECENT_EVENTS, first_sequence(), *records]))

    async def erase(self, mark: bytes) -> None:
        await self._send(script("erase_recent", self._both, [mark, first_sequence()]))

    async def read(self, after: int) -> Page:
        found, oldest, newest = await self._send(
            ("ZRANGEBYSCORE", self._keys.recent, f"({after}", "+inf", "WITHSCORES", "LIMIT", 0, RECORDS_A_PAGE),
            ("ZRANGE", self._keys.recent, 0, 0, "WITHSCORES"),
            ("ZRANGE", self._keys.recent, -1, -1, "WITHSCORES"),
        )
        ends = (int(float(end[1])) if end else 0 for end in (oldest, newest))
        return Page(found[::2], [int(float(number)) for number in found[1::2]], *ends)
