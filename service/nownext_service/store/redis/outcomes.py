"""Experiment outcomes on Redis. A user's record and their bucket's totals change in one script."""

from collections.abc import AsyncIterator, Mapping, Sequence
from itertools import chain

from nownext_core.data.history import History
from nownext_service.store.erasures import BUCKETS, bucket_of, erasure_mark
from nownext_service.store.outcomes import SHOWN_BYTES, Exposure, Measures, Outcomes, Totals, UserOutcome
from nownext_service.store.redis.connection import Job, RedisConnection, script
from nownext_service.store.redis.errors import plain_errors

_DUE_IN_A_BUCKET = 4
_SHOWN_LIMIT = b"%d" % SHOWN_BYTES
_EVERY_BUCKET = range(BUCKETS)


def _packed(own: Measures) -> str:
    return f"{own.converted:d} {own.value!r} {own.capped!r} {own.before!r}" if any(own[1:]) else ""


def _outcome(user_id: bytes, record: bytes) -> UserOutcome:
    state, time, cell = record.decode().split(" ")
    return UserOutcome(user_id.decode(), cell, int(time), None if state == "-" else state == "1")


class RedisOutcomes(Outcomes):
    """Outcomes on Redis, kept in each user's bucket."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._connection = connection

    def _job(self, experiment: str, bucket: int, *arguments: object) -> Job:
        return Job(
            bucket, (*self._keys.outcomes(experiment, bucket), *self._keys.measures(experiment, bucket)), arguments
        )

    async def expose(self, experiment: str, exposures: Sequence[Exposure]) -> None:
        jobs = []
        for user_id, cell, time, due, shown in exposures:
            bucket = bucket_of(user_id)
            arguments = user_id.encode(), erasure_mark(user_id).encode(), cell.encode(), b"%d" % time, b"%d" % due
            jobs.append(Job(bucket, self._keys.for_exposing(experiment, bucket), (*arguments, shown, _SHOWN_LIMIT)))
        await self._connection.for_each("expose", jobs)

    async def count(self, experiment: str, counts: Mapping[str, int], writer: str, sequence: int) -> None:
        touched = [self._keys.outcomes(experiment, 0).totals, self._keys.writer(experiment, writer)]
        await self._connection.send(script("count", touched, [sequence, *chain(*counts.items())]))

    async def due(self, experiment: str, time: int) -> list[tuple[UserOutcome, History]]:
        jobs = [self._job(experiment, bucket, time, _DUE_IN_A_BUCKET) for bucket in _EVERY_BUCKET]
        found = chain(*await self._connection.for_each("due", jobs))
        return [(_outcome(user_id, record), History(shown)) for user_id, record, shown in found]

    async def settle(self, experiment: str, measures: Mapping[str, Measures]) -> None:
        jobs = [
            self._job(experiment, bucket_of(user), user, int(own.converted), _packed(own))
            for user, own in measures.items()
        ]
        await self._connection.for_each("measures settle", jobs)

    async def totals(self, experiment: str) -> Totals:
        totals = Totals()
        jobs = [
            Job(bucket, [key], ())
            for bucket in _EVERY_BUCKET
            for key in (self._keys.outcomes(experiment, bucket).totals, self._keys.measures(experiment, bucket)[1])
        ]
        for pairs in await self._connection.for_each("read_hash", jobs):
            for field, count in zip(pairs[::2], pairs[1::2], strict=True):
                totals[field.decode()] += float(count)
        return totals

    async def scan(self, experiment: str) -> AsyncIterator[list[UserOutcome]]:
        for bucket in _EVERY_BUCKET:
            with plain_errors():
                records = await self._whole(self._keys.outcomes(experiment, bucket).users)
                measures = await self._whole(self._keys.measures(experiment, bucket)[0]) if records else {}
            yield [
                _outcome(user, record)._replace(value=float(measures.get(user, b"0 0").split()[1]))
                for user, record in records.items()
            ]

    async def _whole(self, key: str) -> dict[bytes, bytes]:
        pairs = self._connection.client.hscan_iter(key, count=1000)
        return {field: value async for field, value in pairs}  # HSCAN may repeat itself.

    async def read(self, experiment: str, user_id: str) -> tuple[UserOutcome, History] | None:
        (found,) = await self._connection.for_each("read_outcome", [self._job(experiment, bucket_of(user_id), user_id)])
        if not found:
            return None
        record, _, shown, measures = found
        return _outcome(user_id.encode(), record)._replace(value=float((measures or b"0 0").split()[1])), History(shown)

    async def forget(self, experiment: str, user_id: str) -> None:
        await self._connection.for_each("measures forget", [self._job(experiment, bucket_of(user_id), user_id)])

    async def expire(self, experiment: str, before: int) -> None:
        async for page in self.scan(experiment):
            old = [user.user_id for user in page if user.converted is not None and user.time < before]
            for start in range(0, len(old), 500):
                jobs = [
                    Job(bucket, (*self._job(experiment, bucket).keys, self._keys.history(user_id)), [user_id])
                    for user_id in old[start : start + 500]
                    for bucket in [bucket_of(user_id)]
                ]
                await self._connection.for_each("expire_outcome", jobs)

    async def move(self, experiment: str, visitor: str, user_id: str) -> None:
        (found,) = await self._connection.for_each("read_outcome", [self._job(experiment, bucket_of(visitor), visitor)])
        if found:
            bucket = bucket_of(user_id)
            touched = self._keys.erasures(bucket), *self._job(experiment, bucket).keys
            await self._connection.for_each(
                "measures forget adopt", [Job(bucket, touched, (user_id, erasure_mark(user_id), *found))]
            )
            await self.forget(experiment, visitor)

    async def drop(self, experiment: str) -> None:
        await self._connection.send(
            *(("UNLINK", key) for bucket in _EVERY_BUCKET for key in self._job(experiment, bucket).keys)
        )
