"""The store on Redis: one server, a cluster, or a master behind sentinels."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from redis.exceptions import ResponseError

from nownext_core.data.codec import RECORD
from nownext_core.data.history import History
from nownext_core.data.times import CLOCK_LEAD
from nownext_core.util.formats import require_known_format
from nownext_service.store.base import (
    DEFAULT_CAP,
    EXPIRY_PAUSE_SECONDS,
    FORMAT_VERSION,
    Store,
    StoreError,
)
from nownext_service.store.erasures import bucket_of, erasure_mark
from nownext_service.store.namespaces import split_namespace, store_in
from nownext_service.store.redis.clients import address_of
from nownext_service.store.redis.connection import Job, RedisConnection, script
from nownext_service.store.redis.documents import RedisDocuments
from nownext_service.store.redis.erasures import RedisErasures
from nownext_service.store.redis.errors import plain_errors
from nownext_service.store.redis.item_sets import RedisItemSets
from nownext_service.store.redis.items import RedisItems
from nownext_service.store.redis.keys import HISTORY, OF_ANY_NAMESPACE, Keys
from nownext_service.store.redis.merges import RedisMerges
from nownext_service.store.redis.migration import RedisMigration
from nownext_service.store.redis.outcomes import RedisOutcomes
from nownext_service.store.redis.recent import RedisRecent
from nownext_service.store.redis.shards import RedisShards


class RedisStore(Store):
    """The Store on Redis."""

    erasures: RedisErasures
    shards: RedisShards

    def __init__(self, url: str, timeout: float) -> None:
        server, self._namespace = split_namespace(url)
        self.keys = Keys(self._namespace)
        self._connection = RedisConnection(server, timeout, self.keys)
        self.address = store_in(self._namespace, address_of(server))
        self.erasures = RedisErasures(self._connection)
        self.send = self._connection.send
        self.documents, self.outcomes = RedisDocuments(self._connection), RedisOutcomes(self._connection)
        self.items, self.item_sets = RedisItems(self._connection), RedisItemSets(self._connection)
        self.recent, self.shards = RedisRecent(self._connection), RedisShards(self._connection)
        self.merges = RedisMerges(self._connection)
        self._migration = RedisMigration(self, self._connection)

    async def check(self) -> None:
        if self.cap is None and not self._connection.clustered:
            await self.send(("MGET", self.keys.sets_revision, self.keys.meta))  # A cluster refuses keys of two slots.
        (version, cap, migrating), unplaced = await self.send(
            ("HMGET", self.keys.meta, "format_version", "cap", "migrating"), ("HLEN", self.keys.unplaced_erasures)
        )
        self.erasures.has_unplaced |= bool(unplaced)
        if version is None:
            await self.send(("HSETNX", self.keys.meta, "format_version", FORMAT_VERSION))
        else:
            require_known_format("The store", int(version), FORMAT_VERSION)
            if int(version) < FORMAT_VERSION or migrating:
                await self._migration.finish()
        self.cap = int(cap or DEFAULT_CAP)

    async def set_cap(self, cap: int) -> None:
        await self.send(("HSET", self.keys.meta, "cap", cap))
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
        names = [self.keys.history(user_id) for user_id in user_ids]
        if self._connection.clustered or not names:
            found = await self.send(*(("GET", name) for name in names))
        else:
            (found,) = await self.send(("MGET", *names))
        # A history at the cap may start with padding. See add_events.lua.
        return [History(packed[packed.index(RECORD) :] if packed else b"") for packed in found]

    async def add_each(self, new: Sequence[tuple[str, History]], arrival: int | None, *, evicts: bool) -> list[str]:
        rules = await self.current_cap(), "" if arrival is None else arrival, int(evicts)
        await self.erasures.place(user_id for user_id, _ in new)
        jobs = []
        for user_id, history in new:
            bucket = bucket_of(user_id)
            touched = (*self.keys.for_writing(bucket), self.keys.history(user_id))
            jobs.append(Job(bucket, touched, (*rules, erasure_mark(user_id), history.packed)))
        return [statuses.decode() for statuses in await self._connection.for_each("duplicates add_events", jobs)]

    async def replace(self, user_id: str, old: History, new: History) -> bool:
        _, sizes, _ = self.keys.for_writing(bucket_of(user_id))
        arguments = erasure_mark(user_id), old.packed, new.packed
        return bool((await self.send(script("replace", [sizes, self.keys.history(user_id)], arguments)))[0])

    async def erase_history(self, user_id: str, time: int) -> None:
        erasures, sizes, _ = self.keys.for_writing(bucket_of(user_id))
        arguments = erasure_mark(user_id), time, time + CLOCK_LEAD
        await self.send(script("erase", [erasures, sizes, self.keys.history(user_id)], arguments))

    async def purge(self) -> None:
        """Do nothing: only Redis's operator can have its snapshot and its append-only file written anew."""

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
            jobs = []
            for user_id in user_ids:
                bucket = bucket_of(user_id)
                _, sizes, _ = self.keys.for_writing(bucket)
                jobs.append(Job(bucket, (sizes, self.keys.history(user_id)), (erasure_mark(user_id), before)))
            count += sum(await self._connection.for_each("expire", jobs))
            await asyncio.sleep(EXPIRY_PAUSE_SECONDS)
        return count

    async def _user_ids(self) -> AsyncIterator[list[str]]:
        returned: set[int] = set()  # SCAN may return a key twice. Hashes take less room than the keys.
        page: list[str] = []
        with plain_errors():
            async for key in self._connection.client.scan_iter(self.keys.pattern_of(HISTORY), count=1000):
                if (user_id := self.keys.user_of(key, HISTORY)) is not None and hash(key) not in returned:
                    returned.add(hash(key))
                    page.append(user_id)
                if len(page) == 500:
                    yield page
                    page = []
        if page:
            yield page

    async def shares_its_database(self) -> bool:
        """Return whether another namespace may have keys in it."""
        with plain_errors():
            others = self._connection.client.scan_iter(OF_ANY_NAMESPACE, count=1000)
            return bool(self._namespace or await anext(others, None))

    async def close(self) -> None:
        await self._migration.stop()
        await self._connection.close()
