"""Each route declares the key that it needs."""

import pytest
from fastapi import APIRouter

from nownext_service.http.keys import Key, RouteKeys, needs
from support.processes import Server

OPEN = {"GET /healthz", "GET /readyz", "GET /metrics"}
API = {
    "GET /experiments",
    "GET /quality",
    "POST /items/search",
    "POST /complements",
    "POST /users/merge",
    "GET /arrivals",
    "GET /attributes",
    "GET /attributes/values",
    "GET /experiment/arm",
    "GET /item-sets",
    "GET /scenarios",
    "GET /scenarios/{name}",
    "POST /recommend",
    "POST /similar",
    "POST /events",
    "GET /history",
    "GET /models",
    "GET /experiment",
}


def test_every_route_asks_for_the_key_that_it_declares(tmp_path, shop):
    keys = {"NOWNEXT_API_KEY": "caller", "NOWNEXT_ADMIN_KEY": "admin"}
    with Server(tmp_path, "--model", f"a={shop.bundle}", env=keys) as server:

        def refusals(method, path):
            headers = [{"authorization": f"Bearer {key}"} for key in ("wrong", *keys.values())]
            statuses = [server.http.request(method, path, headers=sent).status_code for sent in headers]
            return [status for status in statuses if status in (401, 403)]

        routes = server.ask("GET", "/openapi.json")["paths"]
        declared = {f"{verb.upper()} {path}": one["x-key"] for path in routes for verb, one in routes[path].items()}
        assert len(declared) == 37
        for route, key in declared.items():
            assert key == ("none" if route in OPEN else "api" if route in API else "admin")
            assert (
                refusals(*route.replace("{name}", "x").split()) == {"none": [], "api": [401], "admin": [401, 403]}[key]
            )
        assert [refusals("GET", path) for path in ("/", "/static/main.js", "/docs", "/absent")] == [[], [], [], [401]]
        assert refusals("PUT", "/%69tems") == [401, 403]


def test_the_key_does_not_follow_from_the_verb_and_a_route_must_declare_one():
    router = APIRouter()
    router.post("/things/{name}/undo", openapi_extra=needs(Key.ADMIN))(lambda name: name)
    router.put("/things/{name}", openapi_extra=needs(Key.API))(lambda name: name)
    keys = RouteKeys(router.routes, ())
    asked = [("POST", "/things/a/undo"), ("PUT", "/things/a")]
    assert [keys.needed_for({"type": "http", "method": verb, "path": path}) for verb, path in asked] == ["admin", "api"]
    router.get("/forgotten")(lambda: None)
    with pytest.raises(TypeError, match="forgotten"):
        RouteKeys(router.routes, ())
