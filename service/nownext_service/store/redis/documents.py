"""Shared documents on Redis."""

from nownext_core.data.times import SECOND, now
from nownext_service.store.documents import STATUS_SECONDS, Documents, new_revision
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import RedisConnection, script


class RedisDocuments(Documents):
    """Documents on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._send = connection.send

    async def read(self, name: str, unless: int | None = None) -> tuple[int, str | None]:
        if unless is not None and int((await self._send(("HGET", keys.document(name), "revision")))[0] or 0) == unless:
            return unless, None
        ((revision, text),) = await self._send(("HMGET", keys.document(name), "revision", "text"))
        return int(revision or 0), text and text.decode()

    async def write(self, name: str, text: str, revision: int) -> bool:
        (written,) = await self._send(script("write_document", [keys.document(name)], [text, revision, new_revision()]))
        return bool(written)

    async def delete(self, name: str) -> None:
        await self._send(("DEL", keys.document(name)))

    async def post_status(self, worker: str, text: str) -> None:
        await self._send(
            ("SET", keys.status(worker), text, "EX", STATUS_SECONDS),
            ("ZADD", keys.WORKERS, now(), worker),
            ("ZREMRANGEBYSCORE", keys.WORKERS, 0, now() - 100 * STATUS_SECONDS * SECOND),
        )

    async def withdraw_status(self, worker: str) -> None:
        await self._send(("DEL", keys.status(worker)), ("ZREM", keys.WORKERS, worker))

    async def statuses(self) -> list[str]:
        (workers,) = await self._send(("ZRANGE", keys.WORKERS, 0, -1))
        found = await self._send(*(("GET", keys.status(worker.decode())) for worker in workers))
        return [text.decode() for text in found if text]
