"""Sharing one piece of work between concurrent requests."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_WORTH_WAITING_FOR, _LONGEST_LINGER = 4, 0.001


class Batcher(Generic[Job, Result]):
    """Does concurrent callers' work in batches.

    A batch is whatever has queued by the time that the one before is done. The work runs in a task
    of its own, so a caller that gives up disturbs no other.
    """

    def __init__(
        self,
        work: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]],
        size: int,
        coming: Callable[[], int] = int,
    ) -> None:
        """`coming` counts the jobs that are about to be submitted. By default there are none."""
        self._work, self._size, self._coming = work, size, coming
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def submit(self, job: Job) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, future))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return future

    async def _linger(self) -> None:
        """A batch has a fixed cost, so under load it pays to let the next jobs join."""
        deadline = perf_counter() + _LONGEST_LINGER
        while self._coming() >= _WORTH_WAITING_FOR and len(self._waiting) < self._size:
            await asyncio.sleep(0)  # The loop's timers are too coarse for this.
            if perf_counter() > deadline:
                return

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._linger()
                batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
                try:
                    results = await self._work([job for job, _ in batch])
                except Exception as error:
                    results = [error] * len(batch)
                for (_, future), result in zip(batch, results, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
                if self._waiting:
                    await asyncio.sleep(0)  # Work that never waits must still let the replies go out.
        finally:
            self._task = None
