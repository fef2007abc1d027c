"""The steps of the migration that only Redis has."""

from nownext_core.data.recent import POPULAR_DAYS
from nownext_core.data.times import DAY, now
from nownext_service.store.base import FORMAT_VERSION, Store
from nownext_service.store.erasures import BUCKETS
from nownext_service.store.migration import Migration, convert_contents
from nownext_service.store.recent import RECORDS_A_PAGE
from nownext_service.store.redis.connection import RedisConnection, script


class RedisMigration(Migration):
    """Migration on Redis."""

    def __init__(self, store: Store, connection: RedisConnection) -> None:
        super().__init__()
        self._keys = connection.keys
        self._store = store
        self._send = connection.send

    async def _run(self) -> None:
        await self._send(script("begin_migration", [self._keys.meta], [FORMAT_VERSION]))
        # Writers of format 1 changed histories and left their noted sizes. The next write measures them again.
        await self._send(*(("UNLINK", self._keys.for_writing(bucket)[1]) for bucket in range(BUCKETS)))
        await self._list_recent_by_user()
        today = now() // DAY
        daily_counts = [self._keys.daily_counts(day) for day in range(today - POPULAR_DAYS - 1, today + 2)]
        found = await self._send(*(("ZRANGE", key, 0, 0) for key in daily_counts))
        await convert_contents(self._store, has_daily_counts=any(found))
        await self._send(*(("UNLINK", key) for key in daily_counts))
        await self._send(("HDEL", self._keys.meta, "migrating"))

    async def _list_recent_by_user(self) -> None:
        both = [self._keys.recent, self._keys.recent_by_user]
        after = b"0"
        while after:
            (after,) = await self._send(script("list_recent_by_user", both, [after, RECORDS_A_PAGE]))
