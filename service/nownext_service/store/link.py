"""Calling the store from a worker: batched reads, deadlines, and no waiting for a shard that is down."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from time import monotonic, perf_counter
from typing import TypeVar

from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_service.logs import log
from nownext_service.metrics import Metrics, labelled
from nownext_service.store.base import Store, StoreError, StoreFullError, StoreReadOnlyError
from nownext_service.store.reads import LOOKS, ShardReads
from nownext_service.store.shards import WHOLE

Result = TypeVar("Result")

READ_SECONDS = 0.15
CALL_SECONDS = 2.0
BULK_SECONDS = 20.0  # For work of many exchanges. Each of those still has CALL_SECONDS.
_PROBE_SECONDS = 1.0
_LATE_READS_TO_FAIL = 2
_LOST_BEATS_TO_FAIL = 3
_FULL_SECONDS = 5.0  # A store that is nearly full takes heartbeats, and refuses larger writes.


class _LateError(StoreError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The store did not answer within {seconds:g} s.")


class StoreLink:
    """A worker's access to the store. After a shard has failed, calls to it fail at once until it answers again."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store, self._metrics = store, metrics
        self._failures: dict[str, StoreError] = {}
        self._write_problem: str | None = None
        self._lost_beats = 0
        self._full_until = 0.0
        self.reading = 0  # Requests that wait for a history.
        self._reads: dict[str, ShardReads] = {}
        self._late_in_a_row: Counter[str] = Counter()
        self._losses, self._warned = 0, False
        self.last_loss: datetime | None = None

    @property
    def failure(self) -> StoreError | None:
        """Why no part of the store can be used."""
        return self._failures.get(WHOLE)

    @property
    def problem(self) -> str | None:
        if isinstance(self.failure, StoreReadOnlyError):  # An empty replica cannot even be set up.
            return "read_only"
        if isinstance(self.failure, StoreFullError):
            return "full"
        if self._failures:
            return "unreachable" if self.failure else "shard_down"
        return self._write_problem

    async def history(self, user_id: str) -> History | None:
        """None if the user's shard does not answer in time."""
        shard = self.store.shards.of(user_id)
        if self._failure_of(shard):
            return None
        if shard not in self._reads:
            self._reads[shard] = ShardReads(partial(self._read, shard), READ_SECONDS, partial(self._note_late, shard))
        self.reading += 1
        try:
            return await self._reads[shard].submit(user_id)
        finally:
            self.reading -= 1

    async def call(
        self, work: Callable[[], Awaitable[Result]], seconds: float = CALL_SECONDS, users: Iterable[str] = ()
    ) -> Result:
        """It fails at once if the store is known to be down, or the shard of one of these users."""
        for shard in (WHOLE, *map(self.store.shards.of, users)) if self._failures else ():
            if failure := self._failure_of(shard):
                raise StoreError(str(failure))
        return await self._attempt(work, seconds)

    async def probe(self) -> None:
        """Find out which shards answer. It is called regularly."""
        shards = self.store.shards
        failures = await self._failing_shards()
        self._set_failures(failures)
        if failures and not isinstance(self.failure, _RefusedError):
            before = shards.places()
            await shards.search(failures.keys() - {WHOLE} or before)
            if shards.places() != before:
                self._set_failures(await self._failing_shards())

    async def beat(self) -> None:
        """Write to each shard that answers. That shows whether it takes writes, and whether it has lost any."""
        shards = self.store.shards
        began = now()
        skips_a_shard = bool(self._failures)
        places = [place for shard, own in shards.places().items() if not self._failure_of(shard) for place in own]
        errors = await asyncio.gather(*(self._error_of(partial(shards.beat, place)) for place in places))
        shards.end_round(began, reached_all=not (skips_a_shard or any(errors)))
        if places:
            self._note_beat([error for error in errors if error])
        if shards.losses > self._losses:
            self._losses = shards.losses
            self.last_loss = datetime.now(UTC)
            self._metrics.store_losses.inc()
            log.warning("The store has lost writes: it was emptied or restored, or a replica that was behind took over")

    def _note_beat(self, errors: list[NownextError]) -> None:
        self._lost_beats = self._lost_beats + 1 if errors else 0
        if refusal := next((error for error in errors if isinstance(error, StoreReadOnlyError)), None):
            self._set_write_problem("read_only", refusal)
        elif monotonic() < self._full_until:
            return
        elif not errors:
            self._set_write_problem(None)
        elif self._lost_beats >= _LOST_BEATS_TO_FAIL:
            self._set_write_problem("unwritable", errors[0])

    def _set_write_problem(self, problem: str | None, cause: NownextError | None = None) -> None:
        if problem and problem != self._write_problem:
            log.warning("Writes fail. %s", cause)
        elif self._write_problem and not problem:
            log.info("The store takes writes again")
        self._write_problem = problem
        self._set_gauges()

    def _set_gauges(self) -> None:
        self._metrics.store_up.set(self.problem is None)
        self._metrics.store_full.set(self.problem == "full")

    async def log_warnings_once(self) -> None:
        if not self._warned:
            for warning in await self.call(self.store.warnings):
                log.warning(warning)
            self._warned = True

    async def close(self) -> None:
        with suppress(StoreError):
            await self.call(self.store.shards.stop_beating, _PROBE_SECONDS)
        for reads in self._reads.values():
            reads.close()
        await self.store.close()

    def _failure_of(self, shard: str) -> StoreError | None:
        return self._failures.get(WHOLE) or self._failures.get(shard)

    async def _failing_shards(self) -> dict[str, StoreError]:
        shards, is_known = self.store.shards, self.store.cap is not None
        checking = asyncio.ensure_future(self._error_of(self.store.check, _PROBE_SECONDS if is_known else CALL_SECONDS))
        places = shards.places() if is_known else {}
        places.pop(WHOLE, None)
        error, *errors = await asyncio.gather(
            checking, *(self._error_of(partial(shards.reach, own[0])) for own in places.values())
        )
        if error and not isinstance(error, StoreError):
            return {WHOLE: _RefusedError(str(error))}
        failures = {shard: own for shard, own in zip(places, errors, strict=True) if isinstance(own, StoreError)}
        return {WHOLE: error} if isinstance(error, StoreError) and len(failures) == len(places) else failures

    async def _error_of(
        self, work: Callable[[], Awaitable[None]], seconds: float = _PROBE_SECONDS
    ) -> NownextError | None:
        try:
            await self._attempt(work, seconds)
        except NownextError as error:
            return error
        return None

    async def _read(self, shard: str, user_ids: list[str]) -> list[History] | list[None]:
        if self._failure_of(shard):
            return [None] * len(user_ids)
        started = perf_counter()
        try:
            found = await self.store.histories(user_ids)
        except StoreError as error:
            if self._reads[shard].is_on_time():  # A late read was counted already, and its error is old news.
                self._metrics.store_errors.labels(error.code).inc()
                self._set_failures({shard: error} | self._failures)
            return [None] * len(user_ids)
        self._late_in_a_row[shard] = 0
        if isinstance(self._failures.get(shard), _LateError):  # A shard that only paused is used again at once.
            self._set_failures({other: error for other, error in self._failures.items() if other != shard})
        labelled(self._metrics.stage_seconds, "store").observe(perf_counter() - started)
        return found

    def _note_late(self, shard: str) -> None:
        error = _LateError(READ_SECONDS)
        self._metrics.store_errors.labels(error.code).inc()
        self._late_in_a_row[shard] += 1
        if self._late_in_a_row[shard] >= _LATE_READS_TO_FAIL:
            self._set_failures({shard: error} | self._failures)

    async def _attempt(self, work: Callable[[], Awaitable[Result]], seconds: float) -> Result:
        task = asyncio.ensure_future(work())
        try:
            waited = seconds
            while not await _ends_within(seconds, task):
                if not (self.store.shards.keys_are_moving and waited < BULK_SECONDS):
                    raise _LateError(seconds)
                waited += seconds
            return task.result()
        except StoreError as error:
            self._metrics.store_errors.labels(error.code).inc()
            if isinstance(error, StoreFullError):
                self._full_until = monotonic() + _FULL_SECONDS
                self._set_write_problem("full", error)
            raise
        finally:
            task.cancel()

    def _set_failures(self, failures: dict[str, StoreError]) -> None:
        for shard in failures.keys() - self._failures.keys():
            whom = "" if shard == WHOLE else f" for the users of the shard {shard}"
            log.warning("Serving degraded%s. %s", whom, failures[shard])
        if self._failures and not failures:
            log.info("The store answers again")
        self._failures = failures
        self._set_gauges()


class _RefusedError(StoreError):
    """The store answers, but this release must not use it."""


async def _ends_within(seconds: float, task: asyncio.Future[Result]) -> bool:
    for _ in range(LOOKS):
        if (await asyncio.wait([task], timeout=seconds / LOOKS))[0]:
            return True
    return False
