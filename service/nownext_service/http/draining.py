"""Serving on for a while after SIGTERM, until a load balancer has stopped sending requests."""

import asyncio
import signal
from types import FrameType

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nownext_service.logs import log
from nownext_service.worker.worker import Worker


class Draining:
    """Delays uvicorn's stop. Meanwhile each reply ends its connection, so that none is closed under a new request."""

    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self._app, self._worker = app, worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            self._delay_stop()
        elif self._worker.is_draining:
            send = _closing(send)
        await self._app(scope, receive, send)

    def _delay_stop(self) -> None:
        """uvicorn has set its handler by now, and puts the one before back when it ends."""
        stop, loop, worker = signal.getsignal(signal.SIGTERM), asyncio.get_running_loop(), self._worker
        assert callable(stop)

        def drain() -> None:
            if not worker.is_draining:  # A worker can get the signal twice: from its group, and from its supervisor.
                worker.is_draining = True
                log.info("Stopping in %g s", worker.settings.drain)
                loop.call_later(worker.settings.drain, stop, signal.SIGTERM, None)

        def on_signal(_number: int, _frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(drain)

        signal.signal(signal.SIGTERM, on_signal)


def _closing(send: Send) -> Send:
    async def send_and_close(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (b"connection", b"close")]
        await send(message)

    return send_and_close
