"""The page that shows the OpenAPI description. Its links are relative, so it works under any prefix."""

from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

from nownext_service.http.keys import Key, needs

router = APIRouter(include_in_schema=False)


@router.get("/docs", openapi_extra=needs(Key.NONE))
async def page() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="nownext",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},  # It would send our address to another site.
    )


@router.get("/docs/{name}", openapi_extra=needs(Key.NONE))
async def swagger_file(name: Literal["swagger-ui-bundle.js", "swagger-ui.css"]) -> Response:
    return FileResponse(str(files("fastapi_offline") / "static" / name))
