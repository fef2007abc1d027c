"""Which key each route needs. A route declares it with `openapi_extra=needs(Key.ADMIN)`."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, Match
from starlette.types import Scope

_FIELD = "x-key"


class Key(StrEnum):
    """What a caller has to send. The admin key also opens the routes that need the API key."""

    NONE = "none"
    API = "api"
    WRITE = "write"  # The API key, in any of the ways in which Segment's SDKs send their write key.
    ADMIN = "admin"


def needs(key: Key) -> dict[str, Any]:
    return {_FIELD: key, **({"security": []} if key is Key.NONE else {})}


class RouteKeys:
    """Finds the key that a request needs, before its body is read. A route that declares none stops the start."""

    def __init__(self, routes: Iterable[BaseRoute], open_paths: Iterable[str]) -> None:
        """`open_paths` are FastAPI's own pages, which cannot declare a key."""
        self._declared: list[tuple[APIRoute, Key]] = []
        self._by_path = {("GET", path): Key.NONE for path in open_paths}
        for route in routes:
            if not isinstance(route, APIRoute) or _FIELD not in (route.openapi_extra or {}):
                raise TypeError(f"{route!r} does not declare the key that it needs.")
            key = (route.openapi_extra or {})[_FIELD]
            self._declared.append((route, key))
            self._by_path |= {(method, route.path): key for method in route.methods or ()}

    def needed_for(self, scope: Scope) -> Key:
        """A request that fits no route needs the API key, so that a stranger learns nothing from it."""
        return self.declared_for(scope) or Key.API

    def declared_for(self, scope: Scope) -> Key | None:
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        if key := self._by_path.get((method, scope["path"])):
            return key
        asked = {**scope, "method": method}
        return next((key for route, key in self._declared if route.matches(asked)[0] is Match.FULL), None)
