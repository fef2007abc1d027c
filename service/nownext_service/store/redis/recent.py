"""The recent records on Redis: a sorted set by sequence number, and a second in which a user's are together."""

from collections.abc import Sequence

from nownext_core.data.recent import RECENT_EVENTS
from nownext_service.store.recent import RECORDS_A_PAGE, Page, Recent, first_sequence
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import RedisConnection, script

_KEYS = [keys.RECENT, keys.RECENT_BY_USER]


class RedisRecent(Recent):
    """Recent on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._send = connection.send

    async def add(self, records: Sequence[bytes]) -> None:
        await self._send(script("add_recent", _KEYS, [RECENT_EVENTS, first_sequence(), *records]))

    async def erase(self, mark: bytes) -> None:
        await self._send(script("erase_recent", _KEYS, [mark, first_sequence()]))

    async def read(self, after: int) -> Page:
        found, oldest, newest = await self._send(
            ("ZRANGEBYSCORE", keys.RECENT, f"({after}", "+inf", "WITHSCORES", "LIMIT", 0, RECORDS_A_PAGE),
            ("ZRANGE", keys.RECENT, 0, 0, "WITHSCORES"),
            ("ZRANGE", keys.RECENT, -1, -1, "WITHSCORES"),
        )
        ends = (int(float(end[1])) if end else 0 for end in (oldest, newest))
        return Page(found[::2], [int(float(number)) for number in found[1::2]], *ends)
