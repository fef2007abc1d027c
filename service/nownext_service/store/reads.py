"""Reading one shard's histories in batches, with a deadline, and in few turns of the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nownext_core.data.history import History

LOOKS = 5  # A deadline is spent in parts, so that one long pause of our own is not taken for the store's.
_MOST_IN_A_READ = 256

Waiting = list[tuple[str, asyncio.Future[History | None]]]
Read = Callable[[list[str]], Awaitable[list[History] | list[None]]]


class ShardReads:
    """A batch is whatever has queued while the one before was read. A late batch gets None, and the next one starts."""

    def __init__(self, read: Read, seconds: float, when_late: Callable[[], None]) -> None:
        self._read, self._seconds, self._when_late = read, seconds, when_late
        self._loop = asyncio.get_running_loop()
        self._waiting: Waiting = []
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._late: set[asyncio.Task[None]] = set()

    def submit(self, user_id: str) -> asyncio.Future[History | None]:
        future: asyncio.Future[History | None] = self._loop.create_future()
        self._waiting.append((user_id, future))
        self._task = self._task or self._loop.create_task(self._drain())
        return future

    def is_on_time(self) -> bool:
        """Of the read that asks."""
        return asyncio.current_task() is self._task

    def close(self) -> None:
        for task in self._late:
            task.cancel()

    async def _drain(self) -> None:
        own = self._task
        try:
            while self._waiting and self._task is own:
                batch, self._waiting = self._waiting[:_MOST_IN_A_READ], self._waiting[_MOST_IN_A_READ:]
                await self._serve(batch)
        finally:
            if self._task is own:
                self._task = None

    async def _serve(self, batch: Waiting) -> None:
        self._look(batch, LOOKS)
        found: Sequence[History | Exception | None] = [None] * len(batch)
        try:
            found = await self._read([user_id for user_id, _ in batch])
        except Exception as error:
            found = [error] * len(batch)
        finally:
            if self._timer and self.is_on_time():
                self._timer.cancel()
            for (_, future), result in zip(batch, found, strict=True):
                if not future.done():
                    future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)

    def _look(self, batch: Waiting, left: int) -> None:
        if left:
            self._timer = self._loop.call_later(self._seconds / LOOKS, self._look, batch, left - 1)
            return
        assert self._task
        self._late.add(self._task)  # It goes on, so that its end shows when the shard answers again.
        self._task.add_done_callback(self._late.discard)
        self._when_late()
        for _, future in batch:
            if not future.done():
                future.set_result(None)
        self._task = self._loop.create_task(self._drain()) if self._waiting else None
