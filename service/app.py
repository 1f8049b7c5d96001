"""The application: FastAPI's routes behind the front, and what happens at start and stop."""

import asyncio
import contextlib
import gc
import logging
import os
import threading
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import Route

from algorithms.numerics.builds import compile_all
from service import logs
from service.api.call import Service
from service.api.documenting import ERRORS
from service.api.front import Front
from service.api.openapi import completed
from service.api.problems import problem_reply
from service.api.routes import (
    challengers,
    docs,
    effects,
    examples,
    experiments,
    figures,
    health,
    inference,
    inspection,
    members,
    models,
    progress,
    rows,
    streams,
    terms,
    versions,
)
from service.dashboard import routes as dashboard
from service.store import following, upkeep
from service.store.journal import Journal
from service.store.store import Store
from service.threads import all_compiled

_ROUTE_MODULES = (
    models,
    challengers,
    inspection,
    rows,
    progress,
    figures,
    effects,
    terms,
    streams,
    members,
    versions,
    examples,
    experiments,
    inference,
    health,
    docs,
    dashboard,
)
_ROUTERS = (*(module.router for module in _ROUTE_MODULES), challengers.promoting, models.cleaning_up)
"""In the order of /docs, whose examples work from top to bottom."""
_COMPILER_PAUSE = 0.25
"""Longer than a script takes between two requests."""


def routes(lifespan: Any = None) -> FastAPI:
    app = FastAPI(
        title="Vermis",
        summary="Trains and serves single-neuron models, in batch and online.",
        version=version("vermis"),
        lifespan=lifespan,
        responses=ERRORS,
        openapi_tags=[{"name": tag} for tag in dict.fromkeys(tag for router in _ROUTERS for tag in router.tags)],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in _ROUTERS:
        app.include_router(router)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    # Everything else goes up to the front, which knows whether a body is still arriving.
    app.middleware_stack = app.build_middleware_stack().app  # type: ignore[attr-defined]
    generate = app.openapi
    app.openapi = lambda: completed(generate())  # type: ignore[method-assign]
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    if isinstance(error, HTTPException) and error.status_code == 405 and (methods := _methods(path)):
        # Starlette lists those of the first route with this path, and each method has a route of its own.
        error.headers = {"allow": ", ".join(methods)}
    elif isinstance(error, HTTPException) and path.endswith("/") and _methods(path.rstrip("/")):
        # Starlette's own redirect would say http:// behind a TLS proxy.
        return RedirectResponse(quote(path.rstrip("/")) + (query and f"?{query}"))
    return problem_reply(error, path)


def _methods(path: str) -> list[str]:
    every = (route for router in _ROUTERS for route in router.routes if isinstance(route, Route))
    return sorted({method for route in every if route.path_regex.match(path) for method in route.methods or ()})


def create_app(service: Service, journal: Journal) -> Front:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        store = service.store = Store(journal, service.settings)
        logs.event("ready", models=store.count)
        # A daemon, so that stopping never waits for it.
        threading.Thread(target=_compile, daemon=True).start()
        background = asyncio.create_task(_keep_up(store))
        follower = asyncio.create_task(following.run(store))
        yield
        background.cancel()
        await upkeep.compact(store)
        # The follower goes last, since it is what ends a wait for a database that has gone silent.
        await store.drain()
        follower.cancel()
        store.close()
        logs.event("stopped")

    return Front(routes(lifespan), service)


async def _keep_up(store: Store) -> None:
    await asyncio.gather(upkeep.run(store), upkeep.compact(store))


def _compile() -> None:
    """Build, behind the requests, all that they have not yet needed."""
    try:
        compile_all(_COMPILER_PAUSE)
    except Exception as error:
        logs.event("compilation_failed", logging.CRITICAL, error)
        os._exit(1)
    # What is alive by now stays so, and the collector need never look at it again.
    gc.freeze()
    all_compiled.set()
    logs.event("compiled")
