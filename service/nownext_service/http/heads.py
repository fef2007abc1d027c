"""uvicorn's HTTP protocol, with limits on a request's head, and with offers to upgrade ignored."""

import asyncio
from itertools import chain

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.http.errors import error_response

_LINGER_SECONDS = 2
_BYTES_AROUND_A_HEADER = len(": \r\n")


class HeadProtocol(HttpToolsProtocol):
    """Reads each request's line and headers, and calls `on_request` once they are whole.

    uvicorn would wait for them for ever, whatever their size. It would also drop the body of a request that offers
    an upgrade, as Java's default client does with `Upgrade: h2c`.
    """

    _in_head = False
    _in_body = False
    _bytes_outside_body = 0  # Since the last byte of a body. The parser holds them without telling.
    _plain_head = b""  # Of a request that offered an upgrade, without the offer.
    _is_refused = False
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn starts this timer only after a reply.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._unset_keepalive_if_required()
        self._bytes_outside_body += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refuse(cause if isinstance(cause, ApiError) else _not_http())
            return
        if self._bytes_outside_body > limits.HEADER_BYTES:
            self._refuse(_too_large())
        else:
            self._watch()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._in_body:
            self._watch()

    def on_message_begin(self) -> None:
        self._in_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        self._stop_timer()
        text_bytes = len(self.url) + sum(map(len, chain.from_iterable(self.headers)))
        if text_bytes + _BYTES_AROUND_A_HEADER * len(self.headers) > limits.HEADER_BYTES:
            raise _too_large()
        if self.parser.should_upgrade():
            self._plain_head = self._head_without_upgrade()
            return
        self._in_body = True
        self._bytes_outside_body = 0
        self.on_request()

    def on_body(self, body: bytes) -> None:
        self._bytes_outside_body = 0
        self.on_request_body(body)

    def on_message_complete(self) -> None:
        if self._in_body:
            self._in_body = False
            self._bytes_outside_body = 0
            self._stop_timer()
            self.on_request_end()

    def on_request(self) -> None:
        super().on_headers_complete()

    def on_request_body(self, body: bytes) -> None:
        super().on_body(body)

    def on_request_end(self) -> None:
        super().on_message_complete()

    def _parse(self, data: bytes | memoryview) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                # The parser has stopped before the body. A new one reads the request again, as one without the offer.
                data = memoryview(data)[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own.
                self.parser.feed_data(self._plain_head)

    def _head_without_upgrade(self) -> bytes:
        method = self.parser.get_method()
        if method == b"CONNECT":  # It is an upgrade whatever its headers say.
            raise _not_http()
        start = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
        lines = (b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade")
        return b"\r\n".join((start, *lines, b"", b""))

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _watch(self) -> None:
        if self._head_timer is None and self._is_unwatched():
            self._head_timer = self.loop.call_later(limits.HEADER_SECONDS, self._time_out)

    def _is_unwatched(self) -> bool:
        """Return whether the caller has begun something that no other timer waits for."""
        if self._in_body:  # The rest of a body whose request has been refused.
            return self.cycle is not None and self.cycle.response_complete
        return self._in_head or self._bytes_outside_body > 0

    def _time_out(self) -> None:
        if self._is_answering():  # Reading may be paused for the request before.
            self._head_timer = self.loop.call_later(limits.HEADER_SECONDS, self._time_out)
        elif self._in_head:
            detail = f"The headers must arrive within {limits.HEADER_SECONDS} s. Send the request again."
            self._refuse(ApiError(408, "header_timeout", detail))
        else:
            self.transport.close()

    def _refuse(self, error: ApiError) -> None:
        self._is_refused = True
        self._stop_timer()
        if self._is_answering():
            if self._in_body:
                self._write_refusal(error)
                self.transport.close()
            self.cycle.keep_alive = False  # Replies go in order, so the connection ends with the one that is due.
        elif not self.transport.is_closing():
            self._write_refusal(error)
            # Closing while the caller still sends would reset the connection, and could destroy the reply.
            self.transport.write_eof()
            self._head_timer = self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _write_refusal(self, error: ApiError) -> None:
        reply = error_response(error, {"Connection": "close"})
        lines = [b"%b: %b\r\n" % pair for pair in (*self.server_state.default_headers, *reply.raw_headers)]
        self.transport.write(b"".join((STATUS_LINE[error.status_code], *lines, b"\r\n", reply.body)))

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


def _too_large() -> ApiError:
    detail = f"The address and the headers are over {limits.HEADER_BYTES // 2**10} KiB."
    return ApiError(431, "headers_too_large", detail)


def _not_http() -> ApiError:
    return ApiError(400, "invalid_http", "This is not a valid request of HTTP/1.1.")
