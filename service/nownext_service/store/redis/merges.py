"""Merges on Redis. A link is the value of the visitor's merged mark, which a write to their history reads anyway."""

from collections.abc import AsyncIterator, Sequence

from nownext_service.store.base import merged_mark
from nownext_service.store.merges import Merges, OpenMerge
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import RedisConnection, script
from nownext_service.store.redis.errors import plain_errors

_LINK = ">"  # Before the user's id.
_NO_LINK = "0"
_USERS_A_PAGE = 500


def _place(visitor: str) -> tuple[str, str]:
    """Return the key and the field of a visitor's merged mark."""
    return keys.erasures(keys.bucket_of(visitor)), merged_mark(visitor)


class RedisMerges(Merges):
    """Merges on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._send = connection.send

    async def open(self, merge: OpenMerge) -> None:
        await self._send(("HSET", keys.OPEN_MERGES, merge.visitor, f"{merge.began} {merge.user_id}"))

    async def close(self, visitor: str) -> None:
        await self._send(("HDEL", keys.OPEN_MERGES, visitor))

    async def unfinished(self) -> list[OpenMerge]:
        ((pairs,),) = await self._send(script("read_hash for_each", [keys.OPEN_MERGES], [1]))
        merges = []
        for visitor, text in zip(pairs[::2], pairs[1::2], strict=True):
            began, user_id = text.decode().split(" ", 1)
            merges.append(OpenMerge(visitor.decode(), user_id, int(began)))
        return merges

    async def link(self, visitor: str, user_id: str) -> None:
        # The two keys may be on different nodes. In this order, an erasure of the user finds every link.
        await self._send(("ZADD", keys.visitors(user_id), 0, visitor))
        await self._send(("HSET", *_place(visitor), _LINK + user_id))

    async def unlink(self, visitor: str, user_id: str, *, stays_merged: bool = True) -> None:
        key, field = _place(visitor)
        await self._send(script("unlink_visitor", [key], [field, _LINK + user_id, _NO_LINK if stays_merged else ""]))
        await self._send(("ZREM", keys.visitors(user_id), visitor))

    async def is_merged(self, visitor: str) -> bool:
        return bool((await self._send(("HEXISTS", *_place(visitor))))[0])

    async def users_of(self, visitors: Sequence[str]) -> list[str | None]:
        found = await self._send(*(("HGET", *_place(visitor)) for visitor in visitors))
        texts = (text.decode() if text else _NO_LINK for text in found)
        return [None if text == _NO_LINK else text.removeprefix(_LINK) for text in texts]

    async def visitors_of(self, user_id: str) -> list[str]:
        (visitors,) = await self._send(("ZRANGE", keys.visitors(user_id), 0, -1))
        return [visitor.decode() for visitor in visitors]

    async def links(self) -> AsyncIterator[list[tuple[str, str]]]:
        with plain_errors():
            found = self._connection.client.scan_iter(keys.pattern_of(keys.VISITORS), count=1000)
            users = list({user async for key in found if (user := keys.user_of(key, keys.VISITORS))})
        for start in range(0, len(users), _USERS_A_PAGE):
            lists = await self._send(
                *(("ZRANGE", keys.visitors(u), 0, -1) for u in users[start : start + _USERS_A_PAGE])
            )
            visitors = [visitor.decode() for own in lists for visitor in own]
            yield [(visitor, u) for visitor, u in zip(visitors, await self.users_of(visitors), strict=True) if u]
