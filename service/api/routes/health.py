"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from algorithms.numerics.errors import Unavailable
from service.api import schemas
from service.api.call import Reader, stopping
from service.api.replies import reply

router = APIRouter(tags=["Operations"])


@router.get("/healthz", response_model=schemas.Status, openapi_extra={"security": []})
async def health() -> Response:
    """The process lives."""
    return reply({"status": "ok"})


@router.get("/readyz", response_model=schemas.Status, openapi_extra={"security": []})
async def readiness(call: Reader) -> Response:
    """The store is open, and a replica is less than a second behind."""
    if call.service.stopping:
        raise stopping()
    if not call.store.is_current():
        raise Unavailable("This replica has not heard from its database for a second.", code="database_unavailable")
    return reply({"status": "ready"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(call: Reader) -> Response:
    """Prometheus metrics."""
    return Response(call.service.telemetry.scrape(call.store), media_type=CONTENT_TYPE_PLAIN_0_0_4)
