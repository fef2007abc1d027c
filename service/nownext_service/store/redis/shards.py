"""Which master of a cluster holds what, and finding the masters again after a change."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import cache

from redis.crc import key_slot

from nownext_service.store.erasures import BUCKETS, bucket_of
from nownext_service.store.redis.connection import RedisConnection
from nownext_service.store.redis.errors import FAILURES, plain_errors
from nownext_service.store.shards import WHOLE, Shards

_SEARCH_SECONDS = 1.5
_NO_MASTER = "none"


@cache
def _slot(tag: object) -> int:
    return int(key_slot(str(tag).encode()))


class RedisShards(Shards):
    """Shards on Redis. In a cluster, a shard has its master's address as its name."""

    def __init__(self, connection: RedisConnection) -> None:
        super().__init__()
        self._keys = connection.keys
        self._connection = connection

    @property
    def keys_are_moving(self) -> bool:
        return self._connection.keys_are_moving

    def servers(self) -> object:
        return self._connection.breaks, self.places()

    def of(self, user_id: str) -> str:
        return self._master(bucket_of(user_id)) if self._connection.clustered else WHOLE

    def places(self) -> dict[str, list[str]]:
        if not self._connection.clustered:
            return super().places()
        first_buckets = {self._master(bucket): bucket for bucket in reversed(range(BUCKETS))}
        places = {master: [str(bucket)] for master, bucket in first_buckets.items()}
        for tag in self._keys.followed_tags:
            places.setdefault(self._master(tag), []).append(tag)
        return places

    def _master(self, tag: object) -> str:
        if not (slots := self._connection.client.nodes_manager.slots_cache):
            return WHOLE
        return str(nodes[0].name) if (nodes := slots.get(_slot(tag))) else _NO_MASTER

    async def layout(self) -> list[str]:
        """Each bucket's master, as the cluster tells it now."""
        if not self._connection.clustered:
            return []
        with plain_errors():
            await self._connection.client.nodes_manager.initialize()
        return [self._master(bucket) for bucket in range(BUCKETS)]

    async def reach(self, place: str) -> None:
        await self._connection.send(("GET", self._keys.beat(place, self.name)))

    async def search(self, failed: Collection[str]) -> None:
        if not self._connection.clustered:
            return
        with suppress(*FAILURES):  # TimeoutError is one of them.
            async with asyncio.timeout(_SEARCH_SECONDS):
                if set(failed) >= set(self.places()):
                    await self._connection.renew()  # Every address may have changed, and only the URL's name is left.
        with suppress(*FAILURES):
            async with asyncio.timeout(_SEARCH_SECONDS):
                await self._connection.client.nodes_manager.initialize(last_failed_node_name=next(iter(failed)))

    async def _count(self, place: str) -> int:
        key = self._keys.beat(place, self.name)
        count, _ = await self._connection.send(("INCR", key), ("EXPIRE", key, self.KEPT_SECONDS))
        return int(count)

    async def _delete(self, places: Collection[str]) -> None:
        await self._connection.send(*(("DEL", self._keys.beat(place, self.name)) for place in places))
