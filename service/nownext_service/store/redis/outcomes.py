"""Experiment outcomes on Redis. A user's record and their bucket's totals change in one script."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import chain

from nownext_core.data.history import History
from nownext_service.store.base import erasure_mark
from nownext_service.store.outcomes import SHOWN_BYTES, Exposure, Outcomes, Totals, UserOutcome
from nownext_service.store.redis import keys
from nownext_service.store.redis.connection import Job, RedisConnection, script
from nownext_service.store.redis.errors import plain_errors

_DUE_IN_A_BUCKET = 4
_EVERY_BUCKET = range(keys.BUCKETS)


def _job(experiment: str, bucket: int, *arguments: object) -> Job:
    return Job(bucket, keys.outcomes(experiment, bucket), arguments)


def _outcome(user_id: bytes, record: bytes) -> UserOutcome:
    state, time, cell = record.decode().split(" ")
    return UserOutcome(user_id.decode(), cell, int(time), None if state == "-" else state == "1")


class RedisOutcomes(Outcomes):
    """Outcomes on Redis, kept in each user's bucket."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    async def expose(self, experiment: str, exposures: Sequence[Exposure]) -> None:
        jobs = []
        for user_id, cell, time, due, shown in exposures:
            bucket = keys.bucket_of(user_id)
            arguments = (user_id, erasure_mark(user_id), cell, time, due, shown, SHOWN_BYTES)
            jobs.append(Job(bucket, (keys.erasures(bucket), *keys.outcomes(experiment, bucket)), arguments))
        await self._connection.for_each("expose", jobs)

    async def count(self, experiment: str, counts: Mapping[str, int], writer: str, sequence: int) -> None:
        touched = [keys.outcomes(experiment, 0).totals, keys.writer(experiment, writer)]
        await self._connection.send(script("count", touched, [sequence, *chain(*counts.items())]))

    async def due(self, experiment: str, time: int) -> list[tuple[UserOutcome, History]]:
        jobs = [_job(experiment, bucket, time, _DUE_IN_A_BUCKET) for bucket in _EVERY_BUCKET]
        found = chain(*await self._connection.for_each("due", jobs))
        return [(_outcome(user_id, record), History(shown)) for user_id, record, shown in found]

    async def settle(self, experiment: str, converted: Mapping[str, bool]) -> None:
        jobs = [_job(experiment, keys.bucket_of(user), user, int(value)) for user, value in converted.items()]
        await self._connection.for_each("settle", jobs)

    async def totals(self, experiment: str) -> Totals:
        totals: Totals = Counter()
        jobs = [Job(bucket, [keys.outcomes(experiment, bucket).totals], ()) for bucket in _EVERY_BUCKET]
        for pairs in await self._connection.for_each("read_hash", jobs):
            for field, count in zip(pairs[::2], pairs[1::2], strict=True):
                totals[field.decode()] += int(count)
        return totals

    async def scan(self, experiment: str) -> AsyncIterator[list[UserOutcome]]:
        for bucket in _EVERY_BUCKET:
            with plain_errors():
                pairs = self._connection.client.hscan_iter(keys.outcomes(experiment, bucket).users, count=1000)
                records = {user_id: record async for user_id, record in pairs}  # HSCAN may repeat itself.
            yield [_outcome(*pair) for pair in records.items()]

    async def forget(self, experiment: str, user_id: str) -> None:
        await self._connection.for_each("forget", [_job(experiment, keys.bucket_of(user_id), user_id)])

    async def expire(self, experiment: str, before: int) -> None:
        async for page in self.scan(experiment):
            old = [user.user_id for user in page if user.converted is not None and user.time < before]
            for start in range(0, len(old), 500):
                jobs = [
                    Job(bucket, (keys.outcomes(experiment, bucket).users, keys.history(user_id)), [user_id])
                    for user_id in old[start : start + 500]
                    for bucket in [keys.bucket_of(user_id)]
                ]
                await self._connection.for_each("expire_outcome", jobs)

    async def move(self, experiment: str, visitor: str, user_id: str) -> None:
        (found,) = await self._connection.for_each("read_outcome", [_job(experiment, keys.bucket_of(visitor), visitor)])
        if found:
            bucket = keys.bucket_of(user_id)
            touched = keys.erasures(bucket), *keys.outcomes(experiment, bucket)
            await self._connection.for_each(
                "forget adopt", [Job(bucket, touched, (user_id, erasure_mark(user_id), *found))]
            )
            await self.forget(experiment, visitor)

    async def drop(self, experiment: str) -> None:
        await self._connection.send(
            *(("UNLINK", key) for bucket in _EVERY_BUCKET for key in keys.outcomes(experiment, bucket))
        )
