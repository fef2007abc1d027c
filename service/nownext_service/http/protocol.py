"""The HTTP protocol, with a short cut to the fast path. Parsing, pipelining and shutdown stay uvicorn's."""

import asyncio
from time import monotonic, perf_counter
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from nownext_core.api.lists import RecommendRequest
from nownext_service.http.fast_path import FastPath
from nownext_service.http.heads import HeadProtocol

_SECONDS_FOR_A_BODY = 0.05  # After that the usual path takes over, which has the limits for slow senders.


class _Cycle:
    """As much of uvicorn's RequestResponseCycle as its protocol reads and sets."""

    response_started = response_complete = disconnected = False
    message_event = asyncio.Event()  # Nothing waits for it.

    def __init__(self, keep_alive: bool) -> None:
        self.keep_alive = keep_alive


class Protocol(HeadProtocol):
    """Holds back a request that the fast path may take. If it does not, uvicorn gets the request after all."""

    _held: bytes | None = None  # The body so far.
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._fast_path: FastPath = self.app_state["fast_path"]
        self.app_state["server"], self._write = self.server_state, transport.write
        super().connection_made(cast("asyncio.Transport", _JoiningTransport(transport)))

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._held is not None and self._timer is None:
            self._timer = self.loop.call_later(_SECONDS_FOR_A_BODY, self._hand_over)

    def on_request(self) -> None:
        if (
            self.url in self._fast_path.urls
            and self.parser.get_method() == b"POST"
            and (self.cycle is None or self.cycle.response_complete)
            and not self.expect_100_continue
            and self._fast_path.takes(dict(self.headers))
        ):
            self._held = b""
        else:
            super().on_request()

    def on_request_body(self, body: bytes) -> None:
        if self._held is None:
            super().on_request_body(body)
        else:
            self._held += body

    def on_request_end(self) -> None:
        started = perf_counter()
        if self._held is None or (request := self._fast_path.admit(self._held)) is None:
            self._hand_over()
            super().on_request_end()
            return
        self._release()
        stays = self.parser.get_http_version() != "1.0" and self.parser.should_keep_alive()
        self.cycle = cycle = cast("Any", _Cycle(stays and monotonic() < self.deadline))
        self.tasks.add(self.loop.create_task(self._answer(cycle, request, started)))

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        self._hand_over()
        super().connection_lost(exc)

    def _release(self) -> bytes | None:
        held, self._held = self._held, None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        return held

    def _hand_over(self) -> None:
        if (held := self._release()) is not None:
            super().on_request()
            if held:
                super().on_request_body(held)

    async def _answer(self, cycle: _Cycle, request: RecommendRequest, started: float) -> None:
        try:
            status, headers, body = await self._fast_path.answer(request, started)
            if self.flow.write_paused and not cycle.disconnected:
                await self.flow.drain()
            if cycle.disconnected or self.transport.is_closing():
                return
            cycle.response_started = cycle.response_complete = True
            usual = [b"%b: %b\r\n" % pair for pair in self.server_state.default_headers]
            end = b"\r\n" if cycle.keep_alive else b"connection: close\r\n\r\n"
            self._write(b"".join((STATUS_LINE[status], *usual, headers, end, body)))
            if not cycle.keep_alive:
                self.transport.close()
            self.on_response_complete()
        finally:
            self.tasks.discard(asyncio.current_task())  # A callback for that would cost a turn of the loop.


class _JoiningTransport:
    """uvicorn writes a reply's head and body apart. Sending them together saves a system call and a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._soon = transport, b"", asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 200"):
            self._head = data
            self._soon(self._flush)
            return
        self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")
