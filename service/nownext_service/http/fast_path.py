"""A well-formed POST /recommend skips ASGI and FastAPI, which cost more than its model run.

Anything else is left to them, so refusals and the OpenAPI description have one source.
"""

from collections.abc import Mapping
from time import perf_counter

from pydantic import ValidationError
from pydantic_core import to_json

from nownext_core.api.lists import RecommendRequest
from nownext_core.errors import FieldError
from nownext_service.errors import ApiError
from nownext_service.http.auth import Auth
from nownext_service.http.bodies import LARGE_BYTES, check_objects
from nownext_service.http.errors import as_refusal, error_response, internal_error
from nownext_service.http.keys import RouteKeys
from nownext_service.http.middleware import log_failure, record_reply, request_ids
from nownext_service.http.routes import recommend
from nownext_service.store.base import StoreError
from nownext_service.worker.worker import Worker

Reply = tuple[int, bytes, bytes]  # The status, the header lines and the body.
_ROUTE = "/recommend"
_HEADERS = b"content-type: application/json\r\ncontent-length: %d\r\n"


class FastPath:
    """Says which requests it takes, and answers them."""

    def __init__(self, worker: Worker, keys: RouteKeys) -> None:
        self._worker, self._auth = worker, Auth(worker.settings)
        self._request_ids = request_ids()
        self._key = keys.needed_for({"method": "POST", "path": _ROUTE})
        self.urls = {f"{root}{_ROUTE}".encode() for root in ("", worker.settings.root_path or "")}

    def takes(self, headers: Mapping[bytes, bytes]) -> bool:
        is_small = int(headers.get(b"content-length", LARGE_BYTES)) < LARGE_BYTES
        if not is_small or b"origin" in headers or not _is_json(headers.get(b"content-type", b"")):
            return False
        try:
            self._auth.check(self._key, headers)
        except ApiError:
            return False
        return True

    def admit(self, body: bytes) -> RecommendRequest | None:
        """A request that is returned has a place in the queue, which `answer` gives back."""
        if self._worker.in_flight.now >= self._worker.settings.max_queue:
            return None
        try:
            check_objects(body)
            request = RecommendRequest.model_validate_json(body)
        except (ApiError, ValidationError):
            return None
        self._worker.in_flight.enter()
        return request

    async def answer(self, request: RecommendRequest, started: float) -> Reply:
        request_id = next(self._request_ids)
        try:
            body = to_json(await recommend.answer(self._worker, request, request_id), inf_nan_mode="null")
            status, headers = 200, _HEADERS % len(body)
        except Exception as error:
            status, headers, body = _refusal(error, request_id)
        finally:
            self._worker.in_flight.leave()
        record_reply(self._worker, _ROUTE, status, perf_counter() - started, request_id)
        return status, b"%bx-request-id: %b\r\n" % (headers, request_id.encode()), body


def _is_json(content_type: bytes) -> bool:
    """JSON is always UTF-8, so its parameters mean nothing. FastAPI ignores them too."""
    return content_type.partition(b";")[0].strip().lower() == b"application/json"


def _refusal(error: Exception, request_id: str) -> Reply:
    if isinstance(error, FieldError | StoreError):
        error = as_refusal(error)
    if not isinstance(error, ApiError):
        log_failure(request_id)
        error = internal_error()
    response = error_response(error)
    return response.status_code, b"".join(b"%b: %b\r\n" % pair for pair in response.raw_headers), bytes(response.body)
