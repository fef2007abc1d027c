"""Threads for the journal's storage. It may hang, so it gets none of the threads that requests use."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from nownext_service.journal.errors import journal_errors

Result = TypeVar("Result")
_running: set[Future[Any]] = set()


async def in_thread(work: Callable[..., Result], *arguments: object) -> Result:
    """Use the journal's storage without holding up the event loop."""
    thread = ThreadPoolExecutor(1, "journal")
    future = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    _running.add(future)
    future.add_done_callback(_running.discard)
    with journal_errors():
        return await asyncio.wrap_future(future)


async def wait_for_threads(seconds: float) -> None:
    """Wait for work whose caller was cancelled. If the process ended now, it could leave records twice."""
    if futures := [asyncio.wrap_future(future) for future in _running.copy()]:
        await asyncio.wait([asyncio.gather(*futures, return_exceptions=True)], timeout=seconds)
