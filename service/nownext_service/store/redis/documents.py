"""Shared documents on Redis."""

from nownext_core.data.times import SECOND, now
from nownext_service.store.documents import STATUS_SECONDS, Documents, new_revision
from nownext_service.store.redis.connection import RedisConnection, script


class RedisDocuments(Documents):
    """Documents on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._send = connection.send

    async def read(self, name: str, unless: int | None = None) -> tuple[int, str | None]:
        if (
            unless is not None
            and int((await self._send(("HGET", self._keys.document(name), "revision")))[0] or 0) == unless
        ):
            return unless, None
        ((revision, text),) = await self._send(("HMGET", self._keys.document(name), "revision", "text"))
        return int(revision or 0), text and text.decode()

    async def write(self, name: str, text: str, revision: int) -> bool:
        (written,) = await self._send(
            script("write_document", [self._keys.document(name)], [text, revision, new_revision()])
        )
        return bool(written)

    async def delete(self, name: str) -> None:
        await self._send(("DEL", self._keys.document(name)))

    async def post_status(self, worker: str, text: str) -> None:
        await self._send(
            ("SET", self._keys.status(worker), text, "EX", STATUS_SECONDS),
            ("ZADD", self._keys.workers, now(), worker),
            ("ZREMRANGEBYSCORE", self._keys.workers, 0, now() - 100 * STATUS_SECONDS * SECOND),
        )

    async def withdraw_status(self, worker: str) -> None:
        await self._send(("DEL", self._keys.status(worker)), ("ZREM", self._keys.workers, worker))

    async def statuses(self) -> list[str]:
        (workers,) = await self._send(("ZRANGE", self._keys.workers, 0, -1))
        found = await self._send(*(("GET", self._keys.status(worker.decode())) for worker in workers))
        return [text.decode() for text in found if text]
