"""Parsing and checking a large body in a thread, which leaves the event loop to other requests."""

from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from nownext_core.util.memory import collector_paused
from nownext_service.http.bodies import LARGE_BYTES, loads_in_turns
from nownext_service.http.errors import invalid_fields
from nownext_service.turns import BODIES


class LargeBodyRoute(APIRoute):
    """Gives FastAPI a large body as its checked model, which is not checked again."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_any_size(request: Request) -> Response:
            parsed = _Parsed(request, self)
            # A pass of the garbage collector over a large body's objects would stall every request.
            with collector_paused() if len(await parsed.body()) >= LARGE_BYTES else nullcontext():
                return await handle(parsed)

        return handle_any_size

    def parse(self, request: Request, body: bytes) -> Any:
        return loads_in_turns(body)

    def checked(self, request: Request, body: bytes) -> Any:
        assert self.body_field
        value, problems = self.body_field.validate(self.parse(request, body), loc=("body",))
        if problems:
            raise invalid_fields(problems)
        return value


class _Parsed(Request):
    def __init__(self, request: Request, route: LargeBodyRoute) -> None:
        super().__init__(request.scope, request.receive)
        self._request = request
        self._route = route

    async def json(self) -> Any:
        body = await self.body()
        if len(body) < LARGE_BYTES:
            return self._route.parse(self._request, body)
        return await BODIES.run(partial(self._route.checked, self._request, body))
