"""Reading a request's body before the request takes a place in the queue, within limits of size and time."""

import asyncio
import gzip
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from io import BytesIO
from time import monotonic
from typing import Any

from starlette.types import Message, Receive

from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.turns import BODIES

LARGE_BYTES = 32 * 2**10  # From here on, a body is parsed in a thread.
_LARGE_PACKED_BYTES = 1024
_SECONDS_BETWEEN_LOOKS = 0.25
_OTHER_COMPRESSIONS = (b"br", b"deflate", b"snappy", b"zstd")


class Bodies:
    """Reads the bodies of one worker's requests. A stalled one holds only its own connection, and not for long."""

    def __init__(self) -> None:
        self._unfinished_bytes = 0
        # One timer watches all bodies. One for each would cost 2% of a request.
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def read(self, headers: Mapping[bytes, bytes], receive: Receive, limit: int = limits.BODY_BYTES) -> bytes:
        """Return the whole body. The limit holds both before and after gzip is undone."""
        if b"content-length" not in headers and b"transfer-encoding" not in headers:
            return b""
        _check_size(int(headers.get(b"content-length", 0)), limit)
        first = await self._next_part(receive, limits.BODY_STALL_SECONDS)
        body: bytes = first["body"]
        if first.get("more_body"):
            body = await self._with_the_rest(body, receive, limit)
        _check_size(len(body), limit)
        if encoding := headers.get(b"content-encoding", b"").lower():
            unpack = partial(_decompressed, body, encoding, limit)
            body = unpack() if len(body) < _LARGE_PACKED_BYTES else await BODIES.run(unpack)
        if len(body) < LARGE_BYTES:
            check_objects(body)
        else:
            await BODIES.run(partial(check_objects, body))
        return body

    async def _with_the_rest(self, start: bytes, receive: Receive, limit: int) -> bytes:
        body, deadline = bytearray(start), monotonic() + limits.BODY_SECONDS
        while True:
            if self._unfinished_bytes + len(body) > limits.UNFINISHED_BODY_BYTES:
                raise ApiError(429, "overloaded", "Too many large bodies are on their way. Retry shortly.")
            self._unfinished_bytes += len(body)
            try:
                part = await self._next_part(receive, min(limits.BODY_STALL_SECONDS, deadline - monotonic()))
            finally:
                self._unfinished_bytes -= len(body)
            body += part["body"]
            _check_size(len(body), limit)
            if not part.get("more_body"):
                return bytes(body)

    async def _next_part(self, receive: Receive, seconds: float) -> Message:
        task = asyncio.current_task()
        assert task
        self._deadlines[task] = monotonic() + seconds
        self._timer = self._timer or task.get_loop().call_later(_SECONDS_BETWEEN_LOOKS, self._cancel_late)
        try:
            message = await receive()
        except asyncio.CancelledError:
            if task in self._deadlines or task.uncancel():  # Something else has cancelled it.
                raise
            limit = f"{limits.BODY_SECONDS} s, with no pause of {limits.BODY_STALL_SECONDS} s"
            raise ApiError(408, "body_timeout", f"The body must arrive within {limit}. Send it again.") from None
        finally:
            self._deadlines.pop(task, None)
        if message["type"] == "http.disconnect":
            raise ApiError(400, "incomplete_body", "The connection closed before the body's end.")
        return message

    def _cancel_late(self) -> None:
        for task in [task for task, deadline in self._deadlines.items() if deadline <= monotonic()]:
            del self._deadlines[task]
            task.cancel()
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_SECONDS_BETWEEN_LOOKS, self._cancel_late) if self._deadlines else None


def check_objects(body: bytes) -> None:
    if len(body) > limits.BODY_VALUES and body.count(b",") + body.count(b"[") > limits.BODY_VALUES:
        raise ApiError(413, "body_too_large", f"The body has over {limits.BODY_VALUES:,} values. Send it in parts.")
    if len(body) > limits.OBJECT_FIELDS and body.count(b":") > limits.OBJECT_FIELDS:
        with suppress(ValueError, RecursionError):  # The route says what is wrong with such JSON.
            json.loads(body, object_pairs_hook=_check_fields)


def loads_in_turns(body: bytes) -> Any:
    """Parse JSON. A parser keeps the GIL until it calls Python, so for a large body it does that after each object."""
    return json.loads(body, object_hook=None if len(body) < LARGE_BYTES else lambda fields: fields)


def parse_json(body: bytes) -> Any:
    """Return None for what is not JSON."""
    try:
        return loads_in_turns(body)
    except (ValueError, RecursionError):
        return None


def replaying(body: bytes, receive: Receive) -> Receive:
    """Return what gives a body that has been read once more."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _decompressed(body: bytes, encoding: bytes, limit: int) -> bytes:
    if encoding in _OTHER_COMPRESSIONS:
        raise ApiError(415, "unknown_encoding", "Compress the body with gzip, or not at all.")
    if encoding != b"gzip":
        return body
    try:
        with gzip.GzipFile(fileobj=BytesIO(body)) as file:
            whole = file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise ApiError(400, "invalid_gzip", "Content-Encoding is gzip, but the body is not, or is cut short.") from None
    _check_size(len(whole), limit)
    return whole


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        most = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit // 2**10} KiB"
        raise ApiError(413, "body_too_large", f"The body is over {most}. Send it in parts.")


def _check_fields(pairs: list[tuple[str, object]]) -> None:
    """No route takes such an object, and validation would make an error for each of its fields."""
    if len(pairs) > limits.OBJECT_FIELDS:
        raise ApiError(422, "unknown_field", f"An object of the request has over {limits.OBJECT_FIELDS:,} fields.")
