"""Events as the HTTP sinks of Kafka and Vector send them: one in each line, or in a bare JSON array."""

import re
from collections.abc import Callable, Coroutine
from itertools import islice
from typing import Any

from fastapi import Request, Response

from nownext_core.api.fields import MAX_LIST_LENGTH
from nownext_service.http.bodies import check_objects, parse_json
from nownext_service.http.large_bodies import LargeBodyRoute

_LINE = re.compile(rb"\S[^\n]*")
_TYPES = {f"application/{x}{name}" for x in ("", "x-") for name in ("ndjson", "jsonl", "jsonlines")}


class EventsRoute(LargeBodyRoute):
    """Gives FastAPI every form of the body as {"events": [...]}."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_any_form(request: Request) -> Response:
            if _has_lines(request):  # The request itself keeps the headers that it has read.
                request.scope["headers"] = [(b"content-type", b"application/json"), *request.scope["headers"]]
            return await handle(request)

        return handle_any_form

    def parse(self, request: Request, body: bytes) -> Any:
        """A line that is not JSON is None, and so is rejected alone."""
        if not _has_lines(request):
            content = super().parse(request, body)
            return {"events": content} if isinstance(content, list) else content
        lines = [line[0] for line in islice(_LINE.finditer(body), MAX_LIST_LENGTH + 1)]
        for line in lines:
            check_objects(line)
        return {"events": list(map(parse_json, lines))}


def _has_lines(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() in _TYPES
