"""The console's files."""

from html import escape
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from nownext_service.errors import ApiError
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of

router = APIRouter(include_in_schema=False)

_FILES = {file.name: file for file in (files("nownext_service") / "console").iterdir()}
_PAGE = _FILES.pop("index.html")
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@router.get("/", openapi_extra=needs(Key.NONE))
async def page(request: Request) -> Response:
    origins = " ".join(worker_of(request).settings.image_origins)
    return HTMLResponse(_PAGE.read_text("utf-8").replace("IMAGE_ORIGINS", escape(origins)), headers=_headers(origins))


@router.get("/static/{name}", openapi_extra=needs(Key.NONE))
async def static(name: str) -> Response:
    if name not in _FILES:
        raise ApiError(404, "not_found", "Not Found")
    return Response(_FILES[name].read_bytes(), media_type=_TYPES[name.rpartition(".")[2]], headers=_headers())


def _headers(image_origins: str = "") -> dict[str, str]:
    images = f"'self' {image_origins}".strip()
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src 'self'; style-src 'self'; img-src {images}; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
            "require-trusted-types-for 'script'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
