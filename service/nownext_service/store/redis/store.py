"""The store on Redis: one server, a cluster, or a master behind sentinels."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

from redis.exceptions import ResponseError

from nownext_core.data.codec import RECORD
from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_core.util.formats import require_known_format
from nownext_service.store.base import (
    DEFAULT_CAP,
    EXPIRY_PAUSE_SECONDS,
    FIRST_FORMAT,
    FORMAT_VERSION,
    DailyCounts,
    Store,
    StoreError,
    erasure_mark,
    merged_mark,
)
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import Job, RedisConnection, script
from nownext_service.store.redis.documents import RedisDocuments
from nownext_service.store.redis.errors import plain_errors
from nownext_service.store.redis.item_sets import RedisItemSets
from nownext_service.store.redis.items import RedisItems
from nownext_service.store.redis.outcomes import RedisOutcomes
from nownext_service.store.redis.recent import RedisRecent
from nownext_service.store.redis.shards import RedisShards


class RedisStore(Store):
    """The Store on Redis."""

    shards: RedisShards

    def __init__(self, connect: Callable[[], Any], timeout: float) -> None:
        self._connection = RedisConnection(connect, timeout)
        self.send = self._connection.send
        self.documents, self.outcomes = RedisDocuments(self._connection), RedisOutcomes(self._connection)
        self.items, self.item_sets = RedisItems(self._connection), RedisItemSets(self._connection)
        self.recent, self.shards = RedisRecent(self._connection), RedisShards(self._connection)

    async def check(self) -> None:
        if self.cap is None and not self._connection.clustered:
            await self.send(("MGET", keys.SETS_REVISION, keys.META))  # A cluster refuses keys of two slots.
        ((version, cap),) = await self.send(("HMGET", keys.META, "format_version", "cap"))
        if version is None:
            await self.send(("HSETNX", keys.META, "format_version", FIRST_FORMAT))
        require_known_format("The store", int(version or FIRST_FORMAT), FORMAT_VERSION)
        self.format_version, self.cap = int(version or FIRST_FORMAT), int(cap or DEFAULT_CAP)

    async def _write_format_version(self, version: int) -> None:
        await self.send(("HSET", keys.META, "format_version", version))

    async def set_cap(self, cap: int) -> None:
        await self.send(("HSET", keys.META, "cap", cap))
        self.cap = cap

    async def warnings(self) -> list[str]:
        with plain_errors():
            try:
                memory = await self._connection.client.info("memory")
            except ResponseError:  # Many ACLs, and some managed services, forbid INFO.
                return []
        policy = memory.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and memory.get("maxmemory"):
            return [f"Redis may evict histories: its maxmemory-policy is {policy}. Set it to noeviction."]
        return []

    async def histories(self, user_ids: Sequence[str]) -> list[History]:
        names = [keys.history(user_id) for user_id in user_ids]
        if self._connection.clustered or not names:
            found = await self.send(*(("GET", name) for name in names))
        else:
            (found,) = await self.send(("MGET", *names))
        # A history at the cap may start with padding. See add_events.lua.
        return [History(packed[packed.index(RECORD) :] if packed else b"") for packed in found]

    async def _add(self, new: Mapping[str, History], cap: int) -> dict[str, str]:
        jobs = []
        for user_id, history in new.items():
            bucket = keys.bucket_of(user_id)
            touched = (*keys.for_writing(bucket), keys.history(user_id))
            jobs.append(Job(bucket, touched, (cap, erasure_mark(user_id), history.packed)))
        replies = await self._connection.for_each("add_events", jobs)
        return {user_id: statuses.decode() for user_id, statuses in zip(new, replies, strict=True)}

    async def _erase_history(self, user_id: str, time: int) -> None:
        erasures, sizes, _ = keys.for_writing(keys.bucket_of(user_id))
        arguments = erasure_mark(user_id), time, time + CLOCK_LEAD
        await self.send(script("erase", [erasures, sizes, keys.history(user_id)], arguments))

    async def clear(self, user_id: str, history: History) -> bool:
        erasures, sizes, _ = keys.for_writing(keys.bucket_of(user_id))
        arguments = erasure_mark(user_id), history.packed, history.until(now() + CLOCK_LEAD).newest_time
        return bool((await self.send(script("clear", [erasures, sizes, keys.history(user_id)], arguments)))[0])

    async def mark_merged(self, user_id: str) -> None:
        await self.send(("HSET", keys.erasures(keys.bucket_of(user_id)), merged_mark(user_id), 0))

    async def is_merged(self, user_id: str) -> bool:
        return bool((await self.send(("HEXISTS", keys.erasures(keys.bucket_of(user_id)), merged_mark(user_id))))[0])

    async def scan(self) -> AsyncIterator[dict[str, History]]:
        layout = await self.shards.layout()
        async for user_ids in self._user_ids():
            found = zip(user_ids, await self.histories(user_ids), strict=True)
            yield {user_id: history for user_id, history in found if history.packed}
        if await self.shards.layout() != layout:
            raise StoreError("The cluster was resharded or failed over meanwhile, so users may be missing. Try again.")

    async def expire(self, before: int) -> int:
        count = 0
        async for user_ids in self._user_ids():
            jobs = [
                Job(bucket, (keys.for_writing(bucket)[1], keys.history(user_id)), (erasure_mark(user_id), before))
                for user_id, bucket in zip(user_ids, map(keys.bucket_of, user_ids), strict=True)
            ]
            count += sum(await self._connection.for_each("expire", jobs))
            await asyncio.sleep(EXPIRY_PAUSE_SECONDS)
        return count

    async def _user_ids(self) -> AsyncIterator[list[str]]:
        returned: set[int] = set()  # SCAN may return a key twice. Hashes take less room than the keys.
        page: list[str] = []
        with plain_errors():
            async for key in self._connection.client.scan_iter(keys.EVERY_HISTORY, count=1000):
                if (user_id := keys.user_of_history(key)) is not None and hash(key) not in returned:
                    returned.add(hash(key))
                    page.append(user_id)
                if len(page) == 500:
                    yield page
                    page = []
        if page:
            yield page

    async def popular(self, days: Sequence[int], limit: int) -> DailyCounts:
        found = await self.send(*(("ZREVRANGE", keys.popular(day), 0, limit - 1, "WITHSCORES") for day in days))
        return {
            day: {item_id.decode(): int(count) for item_id, count in zip(pairs[::2], pairs[1::2], strict=True)}
            for day, pairs in zip(days, found, strict=True)
        }

    async def close(self) -> None:
        await self._connection.close()
