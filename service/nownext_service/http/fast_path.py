"""A well-formed POST /recommend skips FastAPI's routing and middleware, which cost more than its model run.

Anything else goes on to FastAPI, so errors and the OpenAPI description have one source.
"""

from types import SimpleNamespace

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from nownext_core.errors import FieldError
from nownext_service.http.bodies import replaying
from nownext_service.http.errors import as_refusal
from nownext_service.http.routes import recommend
from nownext_service.http.schemas import RecommendRequest
from nownext_service.store.base import StoreError
from nownext_service.worker.worker import Worker

_ROUTE = SimpleNamespace(path="/recommend")  # As much of a route as the metrics read.
_JSON = (b"content-type", b"application/json")


class FastPath:
    """Answers a well-formed POST /recommend itself, and passes every other request on."""

    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self._app, self._worker = app, worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope.get("path") == _ROUTE.path and scope["method"] == "POST" and _JSON in scope["headers"]):
            await self._app(scope, receive, send)
            return
        sent = (await receive()).get("body", b"")  # The middleware has put it together.
        try:
            body = RecommendRequest.model_validate_json(sent)
        except ValidationError:
            await self._app(scope, replaying(sent, receive), send)
            return
        scope["route"] = _ROUTE
        try:
            reply = to_json(await recommend.answer(self._worker, body, scope["request_id"]), inf_nan_mode="null")
        except (FieldError, StoreError) as error:
            raise as_refusal(error) from None
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})
