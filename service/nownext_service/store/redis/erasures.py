"""The marks of erased users on Redis: a hash in each bucket, and one for marks without a bucket."""

from collections.abc import AsyncIterator, Iterable, Sequence

from nownext_service.store.erasures import BUCKETS, Erasure, Erasures
from nownext_service.store.redis.connection import Job, RedisConnection

_BUCKETS_A_PAGE = 16


class RedisErasures(Erasures):
    """Erasures on Redis. A mark from SQLite has no bucket, so it is placed when its id is next written to."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._connection = connection
        self.has_unplaced = False  # `Store.check` keeps it up to date.

    def _key_of(self, erasure: Erasure) -> str:
        return self._keys.unplaced_erasures if erasure.bucket is None else self._keys.erasures(erasure.bucket)

    async def read(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        found = await self._connection.send(
            *(("HGET", key, one.mark) for one in erasures for key in (self._key_of(one), self._keys.unplaced_erasures))
        )
        times = [int(time or -1) for time in found]
        return [one._replace(until=max(both)) for one, *both in zip(erasures, times[::2], times[1::2], strict=True)]

    async def add(self, erasures: Sequence[Erasure]) -> None:
        self.has_unplaced |= any(one.bucket is None for one in erasures)
        jobs = [
            Job(BUCKETS if one.bucket is None else one.bucket, [self._key_of(one)], (one.mark, one.until))
            for one in erasures
        ]
        await self._connection.for_each("add_erasure", jobs)

    async def place(self, user_ids: Iterable[str]) -> None:
        """Put these ids' marks into their buckets, where a write to a history looks for them."""
        if self.has_unplaced and (wanted := [Erasure.of(user_id) for user_id in user_ids]):
            (times,) = await self._connection.send(
                ("HMGET", self._keys.unplaced_erasures, *(one.mark for one in wanted))
            )
            if found := [one._replace(until=int(time)) for one, time in zip(wanted, times, strict=True) if time]:
                await self.add(found)

    async def scan(self) -> AsyncIterator[list[Erasure]]:
        for first in range(0, BUCKETS, _BUCKETS_A_PAGE):
            jobs = [Job(bucket, [self._keys.erasures(bucket)], ()) for bucket in range(first, first + _BUCKETS_A_PAGE)]
            yield [
                Erasure(field.decode(), job.bucket, int(time))
                for job, pairs in zip(jobs, await self._connection.for_each("read_hash", jobs), strict=True)
                for field, time in zip(pairs[::2], pairs[1::2], strict=True)
                if b":" not in field
            ]
        (pairs,) = await self._connection.for_each("read_hash", [Job(BUCKETS, [self._keys.unplaced_erasures], ())])
        yield [Erasure(field.decode(), None, int(time)) for field, time in zip(pairs[::2], pairs[1::2], strict=True)]
