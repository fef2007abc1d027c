"""The recent records on Redis: one sorted set, by sequence number."""

from collections.abc import Sequence

from nownext_core.data.recent import MARK_BYTES, RECENT_EVENTS, pack_merge
from nownext_service.store.recent import RECORDS_A_PAGE, Page, Recent, first_sequence
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import RedisConnection, script
from nownext_service.store.redis.errors import plain_errors


class RedisRecent(Recent):
    """Recent on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection, self._send = connection, connection.send

    async def add(self, records: Sequence[bytes]) -> None:
        await self._send(script("add_recent", [keys.RECENT], [RECENT_EVENTS, first_sequence(), *records]))

    async def _merged_into(self, mark: bytes) -> list[bytes]:
        return [record[-MARK_BYTES:] for record in await self._starting_with(pack_merge(mark, b""))]

    async def _erase(self, mark: bytes) -> None:
        await self.add([mark])
        if own := await self._starting_with(mark):
            await self._send(("ZREM", keys.RECENT, *own))

    async def _starting_with(self, start: bytes) -> list[bytes]:
        with plain_errors():
            pairs = self._connection.client.zscan_iter(keys.RECENT, start + b"?*", count=5000)
            return [record async for record, _ in pairs]

    async def read(self, after: int) -> Page:
        found, oldest, newest = await self._send(
            ("ZRANGEBYSCORE", keys.RECENT, f"({after}", "+inf", "WITHSCORES", "LIMIT", 0, RECORDS_A_PAGE),
            ("ZRANGE", keys.RECENT, 0, 0, "WITHSCORES"),
            ("ZRANGE", keys.RECENT, -1, -1, "WITHSCORES"),
        )
        ends = (int(float(end[1])) if end else 0 for end in (oldest, newest))
        return Page(found[::2], [int(float(number)) for number in found[1::2]], *ends)
