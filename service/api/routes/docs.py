"""Swagger UI at /docs, from files in the install. Its links name no scheme or host, so they hold behind a TLS proxy."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html

router = APIRouter(include_in_schema=False)

_ASSETS = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css", "favicon-32x32.png": "image/png"}


@router.get("/docs")
async def page() -> Response:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="Vermis API",
        swagger_js_url="/swagger/swagger-ui-bundle.js",
        swagger_css_url="/swagger/swagger-ui.css",
        swagger_favicon_url="/swagger/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True, "showExtensions": True},
    )


@router.get("/swagger/{name}")
def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404)
    return Response((files("fastapi_swagger.resources") / name).read_bytes(), media_type=_ASSETS[name])
