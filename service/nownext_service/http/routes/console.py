"""The console's files."""

from importlib.resources import files

from fastapi import APIRouter, Response

from nownext_service.errors import ApiError
from nownext_service.http.keys import Key, needs

router = APIRouter(include_in_schema=False)

_FILES = {file.name: file for file in (files("nownext_service") / "console").iterdir()}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("/", openapi_extra=needs(Key.NONE))
async def page() -> Response:
    return await static("index.html")


@router.get("/static/{name}", openapi_extra=needs(Key.NONE))
async def static(name: str) -> Response:
    if name not in _FILES:
        raise ApiError(404, "not_found", "Not Found")
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[name.rpartition(".")[2]], headers=_HEADERS)
