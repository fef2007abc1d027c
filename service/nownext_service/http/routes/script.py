"""The script for a shop's pages."""

from importlib.resources import files

from fastapi import APIRouter, Response

from nownext_service.http.keys import Key, needs

router = APIRouter(include_in_schema=False)

_SCRIPT = (files("nownext_service") / "nownext.js").read_bytes()
_HEADERS = {
    "Cache-Control": "public, max-age=3600",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/nownext.js", openapi_extra=needs(Key.NONE))
async def script() -> Response:
    return Response(_SCRIPT, media_type="text/javascript", headers=_HEADERS)
