"""The marks of erased users on Redis: a hash in each bucket."""

from collections.abc import AsyncIterator, Sequence

from nownext_service.store.erasures import BUCKETS, Erasure, Erasures
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import Job, RedisConnection

_BUCKETS_A_PAGE = 16


class RedisErasures(Erasures):
    """Erasures on Redis. A mark without a bucket has no place here."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    async def read(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        found = await self._connection.send(*(("HGET", keys.erasures(one.bucket or 0), one.mark) for one in erasures))
        return [erasure._replace(until=int(time or -1)) for erasure, time in zip(erasures, found, strict=True)]

    async def add(self, erasures: Sequence[Erasure]) -> None:
        jobs = [
            Job(bucket, [keys.erasures(bucket)], (mark, until))
            for mark, bucket, until in erasures
            if bucket is not None
        ]
        await self._connection.for_each("add_erasure", jobs)

    async def scan(self) -> AsyncIterator[list[Erasure]]:
        for first in range(0, BUCKETS, _BUCKETS_A_PAGE):
            jobs = [Job(bucket, [keys.erasures(bucket)], ()) for bucket in range(first, first + _BUCKETS_A_PAGE)]
            yield [
                Erasure(field.decode(), job.bucket, int(time))
                for job, pairs in zip(jobs, await self._connection.for_each("read_hash", jobs), strict=True)
                for field, time in zip(pairs[::2], pairs[1::2], strict=True)
                if b":" not in field
            ]
