"""The made-up shop's own site. As a real one, it has another origin than nownext, and its server sends the orders."""

import asyncio
import html
import os
import secrets
import threading
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from string import Template
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from nownext_core.api.options import Scenario
from nownext_core.data.catalogue import Catalogue
from nownext_service.deployment.scenarios import change_scenarios
from nownext_service.http.auth import ADMIN_KEY, API_KEY
from nownext_service.http.public.access import PUBLIC_KEY
from nownext_service.store import open_store

_SCENARIOS = {
    "home": Scenario(k=6, fields=["price"]),
    "product": Scenario(k=4, fields=["price"]),
    "cart": Scenario(k=4, fields=["price"]),
}
_PAGES = files("nownext.demo") / "pages"
_FILES = {"/storefront.js": "text/javascript", "/storefront.css": "text/css"}
_ORDER_BYTES = 2**16


class _Order(BaseModel):
    """What the cart page sends. It has no prices, because the shop does not take them from a page."""

    visitor_id: str
    item_ids: list[str]


class Storefront:
    """Takes a free port at once, so that nownext can be told its origin. It answers after `open`."""

    def __init__(self, catalogue: Catalogue, store: str) -> None:
        asyncio.run(_add_scenarios(store))
        if os.environ.get(API_KEY, "").strip() and not os.environ.get(PUBLIC_KEY, "").strip():
            os.environ[PUBLIC_KEY] = secrets.token_hex(8)
        self.products: dict[str, dict[str, Any]] = {
            item_id: {"title": item.title, "shelf": (item.categories or [""])[0], **(item.attributes or {})}
            for item_id, item in catalogue.items()
        }
        self.nownext_url = ""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
        self.origins = [f"http://{host}:{self._server.server_port}" for host in ("127.0.0.1", "localhost")]

    def open(self, nownext_url: str) -> None:
        self.nownext_url = nownext_url
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def page(self) -> bytes:
        template = Template((_PAGES / "index.html").read_text(encoding="utf-8"))
        return template.substitute(url=self.nownext_url, key=html.escape(os.environ.get(PUBLIC_KEY, ""))).encode()

    def place(self, order: _Order) -> httpx.Response:
        order_id = secrets.token_hex(8)
        events = [
            {
                "user_id": order.visitor_id,
                "item_id": item_id,
                "type": "purchase",
                "value": self.products[item_id].get("price"),
                "event_id": f"{order_id}-{line}",
            }
            for line, item_id in enumerate(order.item_ids)
        ]
        return self._call("POST", "/events", API_KEY, {"events": events})

    def placements(self) -> httpx.Response:
        return self._call("GET", "/placements", ADMIN_KEY)

    def _call(self, method: str, path: str, variable: str, body: object = None) -> httpx.Response:
        key = os.environ.get(variable, "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.request(method, self.nownext_url + path, json=body, headers=headers, trust_env=False, timeout=60)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, shop: Storefront, *connection: Any) -> None:
        self._shop = shop
        super().__init__(*connection)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if f"http://{self.headers['host']}" not in self._shop.origins:  # A site may point its own name at us.
            self.send_error(HTTPStatus.FORBIDDEN)
        elif path in ("/", "/product", "/cart", "/placements"):
            self._reply(self._shop.page(), "text/html")
        elif path in _FILES:
            self._reply((_PAGES / path[1:]).read_bytes(), _FILES[path])
        elif path == "/products.json":
            self._reply(to_json(self._shop.products), "application/json")
        elif path == "/placements.json":
            self._pass_on(self._shop.placements())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if self.path != "/orders" or self.headers["origin"] not in self._shop.origins:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            body = self.rfile.read(min(int(self.headers.get("content-length", 0)), _ORDER_BYTES))
            self._pass_on(self._shop.place(_Order.model_validate_json(body)))
        except (ValidationError, KeyError):
            self.send_error(HTTPStatus.UNPROCESSABLE_ENTITY)

    def log_message(self, *_: Any) -> None:
        """Keep the terminal for the demo's own lines."""

    def _pass_on(self, reply: httpx.Response) -> None:
        self._reply(reply.content, "application/json", reply.status_code)

    def _reply(self, body: bytes, content_type: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


async def _add_scenarios(url: str) -> None:
    async with open_store(url) as store:
        await change_scenarios(store, lambda stored: _SCENARIOS | stored)
