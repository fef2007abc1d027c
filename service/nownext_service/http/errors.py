"""Every refusal in one shape, {"detail", "code", "field"?}. Of the input, it quotes only rules and names."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from nownext_core.api.replies import ErrorReply
from nownext_core.errors import FieldError
from nownext_service.errors import ApiError
from nownext_service.store.base import StoreError

_MEANINGS = {
    401: "The key is missing or wrong",
    403: "The route needs the admin key, or the request came from a foreign web page",
    404: "There is no such model, experiment, scenario or item set",
    409: "The change conflicts with the present state",
    412: "If-Match or If-None-Match does not hold",
    413: "The body is over the limit",
    422: "The request is malformed",
    429: "The queue is full; retry shortly",
    503: "The store or the journal is unavailable or full; send everything again",
}


def error_response(
    error: ApiError, headers: Mapping[str, str] | None = None, *, for_segment: bool = False
) -> JSONResponse:
    body = ErrorReply(detail=error.detail, code=error.code, field=error.field).model_dump(exclude_none=True)
    if for_segment:
        body["message"] = error.detail  # Where its SDKs look.
    if error.status_code == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    if error.status_code == 408:
        headers = {"Connection": "close"}
    if error.status_code in (429, 503):
        headers = {"Retry-After": "1"}
    return JSONResponse(body, error.status_code, headers)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": ErrorReply, "description": _MEANINGS[status]} for status in statuses}


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        if isinstance(error, ApiError):
            return error_response(error)
        if error.status_code == 400:  # FastAPI's answer to a body that its JSON parser gave up on.
            return error_response(ApiError(422, "invalid_json", "The body is not UTF-8, or is nested too deeply."))
        code = HTTPStatus(error.status_code).name.lower()
        return error_response(ApiError(error.status_code, code, error.detail), error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        return error_response(invalid_fields(error.errors()))

    @app.exception_handler(FieldError)
    @app.exception_handler(StoreError)
    async def cannot_be_done(_: Request, error: FieldError | StoreError) -> JSONResponse:
        return error_response(as_refusal(error))

    @app.exception_handler(Exception)
    async def failed(_: Request, __: Exception) -> JSONResponse:
        return error_response(internal_error())


def as_refusal(error: FieldError | StoreError) -> ApiError:
    if isinstance(error, FieldError):
        return ApiError(422, error.code, str(error), error.field)
    return ApiError(503, error.code, str(error))


def invalid_body(error: ValidationError) -> ApiError:
    """Return the refusal for a body that a route has checked by itself."""
    return invalid_fields({**problem, "loc": ("body", *problem["loc"])} for problem in error.errors())


def internal_error() -> ApiError:
    return ApiError(500, "internal_error", "The request failed. The log has its X-Request-Id.")


def invalid_fields(problems: Iterable[Mapping[str, Any]]) -> ApiError:
    # A misspelt field is the likelier cause of whatever else is wrong.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    path = [str(part).encode(errors="replace")[:64].decode(errors="ignore") for part in problem["loc"][1:]]
    if problem["type"] == "json_invalid":
        place = f", from character {int(path[0]) + 1:,} on" if path else ""
        return ApiError(422, "invalid_json", f"The body is not valid JSON{place}.")
    if not path and problem["type"] != "value_error":
        return ApiError(422, "invalid_json", "The body must be a JSON object, with Content-Type: application/json.")
    field = ".".join(path) or None
    if problem["type"] == "extra_forbidden":
        return ApiError(422, "unknown_field", "The request has an unknown field. Check its spelling.", field)
    if problem["type"] == "too_long":
        return ApiError(
            422, "invalid_request", f"{field} must have at most {problem['ctx']['max_length']:,} entries.", field
        )
    message = problem["msg"].removeprefix("Value error, ")
    separator = " " if problem["type"] == "value_error" else ": "
    return ApiError(422, "invalid_request", f"{field or 'The request'}{separator}{message}.", field)
