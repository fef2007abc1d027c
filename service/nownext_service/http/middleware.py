"""What every request passes through: an id, access, limits, metrics and the log."""

import secrets
from collections.abc import Iterator
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nownext_service import limits
from nownext_service.errors import ApiError
from nownext_service.http.auth import Auth
from nownext_service.http.bodies import Bodies, parse_json, replaying
from nownext_service.http.errors import error_response, internal_error
from nownext_service.http.keys import Key, RouteKeys
from nownext_service.http.public.access import PublicAccess
from nownext_service.logs import log
from nownext_service.metrics import labelled
from nownext_service.worker.worker import Worker

_NEVER_QUEUED = frozenset({"/healthz", "/readyz", "/metrics"})
_ID_BYTES = 12
_IDS_AT_ONCE = 64


class Middleware:
    """Wraps the whole application. It refuses what must not reach a route, and records every reply."""

    def __init__(
        self, app: ASGIApp, public_app: ASGIApp, public: PublicAccess, worker: Worker, keys: RouteKeys
    ) -> None:
        self._public_app = public_app
        self._public = public
        self._request_ids = request_ids()
        self._app, self._keys, self._auth, self._bodies = app, keys, Auth(worker.settings), Bodies()
        self._in_flight, self._settings, self._worker = worker.in_flight, worker.settings, worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 0
        scope["request_id"] = request_id = next(self._request_ids)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        scope = self._as_routed(scope)
        needed = self._keys.needed_for(scope)
        try:
            app, body = await self._admit(needed, scope, receive)
            await self._handle(app, scope, replaying(body, receive), send_with_id)
        except ApiError as refusal:
            await error_response(refusal, for_segment=needed is Key.WRITE)(scope, receive, send_with_id)
        except Exception:
            log_failure(request_id)
            if not status:
                await error_response(internal_error())(scope, receive, send_with_id)
        finally:
            if scope["method"] == "POST" and (scope["path"] == "/events" or needed is Key.WRITE):
                self._worker.arrivals.note_call(status)
            route = getattr(scope.get("route"), "path", "other")
            record_reply(self._worker, route, status, perf_counter() - started, request_id)

    def _as_routed(self, scope: Scope) -> Scope:
        if scope["method"] == "HEAD":  # uvicorn keeps its own scope, and so leaves the reply's body out.
            scope = {**scope, "method": "GET"}
        root = self._settings.root_path
        # Some proxies take the prefix off, and others do not.
        if root and scope["path"].startswith(f"{root}/") and not self._keys.declared_for(scope):
            scope = {**scope, "path": scope["path"].removeprefix(root)}
        return scope

    async def _admit(self, needed: Key, scope: Scope, receive: Receive) -> tuple[ASGIApp, bytes]:
        """Check the key, and return the application that it opens, and the body."""
        headers = dict(scope["headers"])
        if needed is Key.NONE:
            return self._app, await self._bodies.read(headers, receive, limits.PUBLIC_BODY_BYTES)
        if self._public.is_from_page(scope, headers):
            self._public.admit(scope, headers)
            return self._public_app, await self._bodies.read(headers, receive, limits.PUBLIC_BODY_BYTES)
        if self._auth.looks_in_body(needed, headers):
            body = await self._bodies.read(headers, receive, limits.KEY_IN_BODY_BYTES)
            self._auth.check_body(parse_json(body))
            return self._app, body
        self._auth.check(needed, headers)
        return self._app, await self._bodies.read(headers, receive)

    async def _handle(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight.enter()
        try:
            if self._in_flight.now > self._settings.max_queue and scope["path"] not in _NEVER_QUEUED:
                raise ApiError(429, "overloaded", "The queue is full. Retry shortly.")
            await app(scope, receive, send)
        finally:
            self._in_flight.leave()


def request_ids() -> Iterator[str]:
    """Nobody can guess them, so a page can name only the lists that it was given. One system call serves many."""
    while True:
        yield from secrets.token_bytes(_ID_BYTES * _IDS_AT_ONCE).hex(" ", _ID_BYTES).split()


def log_failure(request_id: str) -> None:
    log.exception("A request failed", extra={"fields": {"request_id": request_id}})


def record_reply(worker: Worker, route: str, status: int, seconds: float, request_id: str) -> None:
    labelled(worker.metrics.requests, route, status).inc()
    labelled(worker.metrics.request_seconds, route).observe(seconds)
    # A line for each refusal under overload would add to the load.
    if worker.settings.access_log or (status >= 400 and status != 429):
        fields = {"request_id": request_id, "route": route, "status": status}
        log.info("Request", extra={"fields": {**fields, "milliseconds": round(seconds * 1000, 1)}})
