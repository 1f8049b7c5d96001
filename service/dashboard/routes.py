"""Serves the dashboard's files. They hold no data, so they need no token."""

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse
from starlette.staticfiles import StaticFiles

from algorithms.numerics.errors import NotFound
from service.dashboard import STATIC
from service.dashboard.assets import POLICY, plotly_script
from service.formats.media_types import EXTENSIONS, MEDIA_TYPES

router = APIRouter(include_in_schema=False)

# Only these names are ever looked up on disk.
_FILES = {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*.*")}
_FILES["plotly.min.js"] = plotly_script()
_HEADERS = {
    "content-security-policy": f"{POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    # Revalidated by ETag, so that an upgrade never mixes old modules with new.
    "cache-control": "no-cache",
}


@router.get("/static/formats.json")
def formats() -> Response:
    extensions = {name: name for name in MEDIA_TYPES} | EXTENSIONS
    return JSONResponse({"types": MEDIA_TYPES, "extensions": extensions}, headers=_HEADERS)


@router.api_route("/static/{name:path}", methods=["GET", "HEAD"])
def static(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise NotFound("The dashboard has no such file. It starts at /.")
    response = StaticFiles().file_response(_FILES[name], _FILES[name].stat(), request.scope)
    response.headers.update(_HEADERS)
    return response


@router.api_route("/", methods=["GET", "HEAD"])
def index(request: Request) -> Response:
    return static(request, "index.html")


@router.get("/favicon.ico")
def favicon(request: Request) -> Response:
    return static(request, "icon.svg")
