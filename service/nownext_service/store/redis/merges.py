"""Merges on Redis. A link is the value of the visitor's merged mark, which a write to their history reads anyway."""

from collections.abc import AsyncIterator, Sequence

from nownext_service.store.base import merged_mark
from nownext_service.store.erasures import bucket_of
from nownext_service.store.merges import Merges, OpenMerge
from nownext_service.store.redis.connection import RedisConnection, script
from nownext_service.store.redis.errors import plain_errors
from nownext_service.store.redis.keys import VISITORS

_LINK = ">"  # Before the user's id.
_NO_LINK = "0"
_USERS_A_PAGE = 500


class RedisMerges(Merges):
    """Merges on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._connection = connection
        self._send = connection.send

    def _place(self, visitor: str) -> tuple[str, str]:
        """Return the key and the field of a visitor's merged mark."""
        return self._keys.erasures(bucket_of(visitor)), merged_mark(visitor)

    async def open(self, merge: OpenMerge) -> None:
        await self._send(("HSET", self._keys.open_merges, merge.visitor, f"{merge.began} {merge.user_id}"))

    async def close(self, visitor: str) -> None:
        await self._send(("HDEL", self._keys.open_merges, visitor))

    async def unfinished(self) -> list[OpenMerge]:
        ((pairs,),) = await self._send(script("read_hash for_each", [self._keys.open_merges], [1]))
        merges = []
        for visitor, text in zip(pairs[::2], pairs[1::2], strict=True):
            began, user_id = text.decode().split(" ", 1)
            merges.append(OpenMerge(visitor.decode(), user_id, int(began)))
        return merges

    async def link(self, visitor: str, user_id: str) -> None:
        # The two keys may be on different nodes. In this order, an erasure of the user finds every link.
        await self._send(("ZADD", self._keys.visitors(user_id), 0, visitor))
        await self._send(("HSET", *self._place(visitor), _LINK + user_id))

    async def unlink(self, visitor: str, user_id: str, *, stays_merged: bool = True) -> None:
        key, field = self._place(visitor)
        await self._send(script("unlink_visitor", [key], [field, _LINK + user_id, _NO_LINK if stays_merged else ""]))
        await self._send(("ZREM", self._keys.visitors(user_id), visitor))

    async def is_merged(self, visitor: str) -> bool:
        return bool((await self._send(("HEXISTS", *self._place(visitor))))[0])

    async def users_of(self, visitors: Sequence[str]) -> list[str | None]:
        found = await self._send(*(("HGET", *self._place(visitor)) for visitor in visitors))
        texts = (text.decode() if text else _NO_LINK for text in found)
        return [None if text == _NO_LINK else text.removeprefix(_LINK) for text in texts]

    async def visitors_of(self, user_id: str) -> list[str]:
        (visitors,) = await self._send(("ZRANGE", self._keys.visitors(user_id), 0, -1))
        return [visitor.decode() for visitor in visitors]

    async def links(self) -> AsyncIterator[list[tuple[str, str]]]:
        with plain_errors():
            found = self._connection.client.scan_iter(self._keys.pattern_of(VISITORS), count=1000)
            users = list({user async for key in found if (user := self._keys.user_of(key, VISITORS))})
        for start in range(0, len(users), _USERS_A_PAGE):
            lists = await self._send(
                *(("ZRANGE", self._keys.visitors(u), 0, -1) for u in users[start : start + _USERS_A_PAGE])
            )
            visitors = [visitor.decode() for own in lists for visitor in own]
            yield [(visitor, u) for visitor, u in zip(visitors, await self.users_of(visitors), strict=True) if u]
