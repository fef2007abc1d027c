"""Calling the store from a worker: batched reads, deadlines, and no waiting while it is down."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import TypeVar

from nownext_core.data.history import History
from nownext_core.errors import NownextError
from nownext_service.batching import Batcher
from nownext_service.logs import log
from nownext_service.metrics import Metrics, labelled
from nownext_service.store.base import Store, StoreError, StoreFullError

Result = TypeVar("Result")

READ_SECONDS = 0.15
CALL_SECONDS = 2.0
BULK_SECONDS = 20.0  # For work of many exchanges. Each of those still has CALL_SECONDS.
_LOOKS = 5


class StoreLink:
    """A worker's access to the store. After a failure, calls fail at once until a probe succeeds."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store, self._metrics = store, metrics
        self.failure: StoreError | None = None
        self._reads: Batcher[str, History | None] = Batcher(self._read, 256)
        self._unread: list[str] = []
        self._warned = False

    async def history(self, user_id: str) -> History | None:
        """None if the store does not answer in time."""
        return None if self.failure else await self._reads.submit(user_id)

    async def call(self, work: Callable[[], Awaitable[Result]], seconds: float = CALL_SECONDS) -> Result:
        if self.failure:
            raise StoreError(str(self.failure))
        return await self._attempt(work, seconds)

    async def probe(self) -> bool:
        """Whether the store can be used. It is called regularly, and is the only way back from a failure."""
        try:
            await self._attempt(self._check, CALL_SECONDS)
        except NownextError as error:
            self._fail(error)
            return False
        if self.failure:
            log.info("The store answers again")
        self.failure, self._unread = None, []
        self._metrics.store_up.set(1)
        return True

    async def log_warnings_once(self) -> None:
        if not self._warned:
            self._warned = True
            for warning in await self.call(self.store.warnings):
                log.warning(warning)

    async def _check(self) -> None:
        await self.store.check()
        if self._unread:  # In a cluster, the node that failed need not be the one just reached.
            await self.store.histories(self._unread)

    async def _read(self, user_ids: list[str]) -> list[History] | list[None]:
        started = perf_counter()
        try:
            found = await self.call(lambda: self.store.histories(user_ids), READ_SECONDS)
        except StoreError as error:
            self._unread = self._unread or user_ids
            self._fail(error)
            return [None] * len(user_ids)
        labelled(self._metrics.stage_seconds, "store").observe(perf_counter() - started)
        return found

    async def _attempt(self, work: Callable[[], Awaitable[Result]], seconds: float) -> Result:
        try:
            return await _within(seconds, work())
        except StoreError as error:
            self._metrics.store_errors.labels(error.code).inc()
            raise

    def _fail(self, error: NownextError) -> None:
        if self.failure is None and not isinstance(error, StoreFullError):
            log.warning("Serving degraded. %s", error)
        self.failure = StoreError(str(error))
        self._metrics.store_up.set(0)


async def _within(seconds: float, work: Awaitable[Result]) -> Result:
    """The deadline is spent in parts, so that one long pause of our own is not taken for the store's."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(_LOOKS):
            if (await asyncio.wait([task], timeout=seconds / _LOOKS))[0]:
                return task.result()
    finally:
        task.cancel()
    raise StoreError(f"The store did not answer within {seconds:g} s.")
