"""Running a worker's background tasks, each at its own pace."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from nownext_service.logs import log
from nownext_service.store.base import StoreError


class Periodic(NamedTuple):
    """Work that is done again and again. A failure does not stop it."""

    work: Callable[[], Awaitable[None]]
    pause_seconds: float
    at_start: bool = True  # Whether it also runs once before the first request is taken.
    at_stop: bool = False  # Whether it also runs once after the last.


@asynccontextmanager
async def scheduled(periodics: Sequence[Periodic]) -> AsyncIterator[None]:
    for periodic in periodics:
        if periodic.at_start:
            await _run_once(periodic)
    tasks = [asyncio.create_task(_repeat(periodic)) for periodic in periodics]
    try:
        yield
    finally:
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)  # redis-py can swallow a cancellation that meets a reply.
        for periodic in reversed(periodics):
            if periodic.at_stop:
                await _run_once(periodic)


async def _repeat(periodic: Periodic) -> None:
    while True:
        await asyncio.sleep(periodic.pause_seconds)
        await _run_once(periodic)


async def _run_once(periodic: Periodic) -> None:
    try:
        await periodic.work()
    except StoreError:
        pass  # Counted by the link. The next round tries again.
    except Exception:
        log.exception("Background work failed")
