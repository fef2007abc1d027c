"""Events as the HTTP sinks of Kafka and Vector send them: one in each line, or in a bare JSON array."""

from collections.abc import Callable, Coroutine
from itertools import islice
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from nownext_core.api.fields import MAX_LIST_LENGTH
from nownext_service.http.bodies import check_objects, parse_json

_TYPES = {f"application/{x}{name}" for x in ("", "x-") for name in ("ndjson", "jsonl", "jsonlines")}


class EventsRoute(APIRoute):
    """Gives FastAPI every form of the body as {"events": [...]}."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_any_form(request: Request) -> Response:
            if request.headers.get("content-type", "").partition(";")[0].strip().lower() not in _TYPES:
                return await handle(_ArrayOrObject(request.scope, request.receive))
            request.scope["headers"] = [(b"content-type", b"application/json"), *request.scope["headers"]]
            return await handle(_Lines(request.scope, request.receive))

        return handle_any_form


class _ArrayOrObject(Request):
    async def json(self) -> Any:
        body = await super().json()
        return {"events": body} if isinstance(body, list) else body


class _Lines(Request):
    async def json(self) -> Any:
        """A line that is not JSON is None, and so is rejected alone."""
        lines = list(islice(filter(bytes.strip, (await self.body()).split(b"\n")), MAX_LIST_LENGTH + 1))
        for line in lines:
            check_objects(line)
        return {"events": list(map(parse_json, lines))}
