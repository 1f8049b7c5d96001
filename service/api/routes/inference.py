"""The Open Inference Protocol's routes, which KServe and Triton clients call."""

from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from service import signature
from service.api import documenting
from service.api.call import Call, Reader
from service.api.inference import schemas, serving
from service.api.queries import ModelId
from service.api.replies import BYTES, Reply, reply
from service.api.routes import health
from service.threads import off_loop

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"], responses=documenting.INFERENCE_ERRORS)

Version = Annotated[int, Path(ge=0, description="It must be the model's present version, which its metadata gives.")]
_MODEL, _VERSION = "/models/{model_id}", "/models/{model_id}/versions/{version}"
_INFER: dict[str, Any] = {
    "response_model": schemas.Inference,
    "responses": {200: {"content": {BYTES: documenting.BINARY}}},
    "openapi_extra": documenting.body({"application/json": schemas.REQUEST, BYTES: documenting.BINARY}),
}


@router.get("", response_model=schemas.InferenceServer)
async def server_metadata() -> Response:
    """The server's name, version and extensions."""
    return reply({"name": "vermis", "version": metadata.version("vermis"), "extensions": ["binary_tensor_data"]})


@router.get("/health/live", response_model=schemas.InferenceHealth, openapi_extra={"security": []})
async def server_live() -> Response:
    """As `/healthz`."""
    return reply({"live": True})


@router.get("/health/ready", response_model=schemas.InferenceHealth, openapi_extra={"security": []})
async def server_ready(call: Reader) -> Response:
    """As `/readyz`."""
    await health.readiness(call)
    return reply({"live": True, "ready": True})


@router.get(_MODEL, response_model=schemas.ModelMetadata)
async def model_metadata(call: Reader, model_id: ModelId) -> Response:
    """The model's input and output tensors."""
    return await _metadata(call, model_id, None)


@router.get(_VERSION, response_model=schemas.ModelMetadata)
async def version_metadata(call: Reader, model_id: ModelId, version: Version) -> Response:
    """The model's input and output tensors, if it is at this version."""
    return await _metadata(call, model_id, version)


@router.get(_MODEL + "/ready", response_model=schemas.ModelReadiness)
async def model_ready(call: Reader, model_id: ModelId) -> Response:
    """200 if the model can answer. A classifier must know a class."""
    return await _ready(call, model_id, None)


@router.get(_VERSION + "/ready", response_model=schemas.ModelReadiness)
async def version_ready(call: Reader, model_id: ModelId, version: Version) -> Response:
    """200 if the model can answer, and is at this version."""
    return await _ready(call, model_id, version)


@router.post(_MODEL + "/infer", **_INFER)
async def infer(call: Reader, model_id: ModelId) -> Response:
    """`predict`, from one tensor of rows by features, or from a tensor for each feature."""
    return await serving.infer(call, model_id, None)


@router.post(_VERSION + "/infer", **_INFER)
async def infer_at_version(call: Reader, model_id: ModelId, version: Version) -> Response:
    """`predict` from tensors, if the model is at this version."""
    return await serving.infer(call, model_id, version)


async def _metadata(call: Call, model_id: str, version: int | None) -> Response:
    return Reply(await off_loop(serving.metadata, model_id, await serving.served(call, model_id, version)))


async def _ready(call: Call, model_id: str, version: int | None) -> Response:
    record = await serving.served(call, model_id, version)
    # This refuses a classifier that has no class to answer with.
    signature.labels(record.model)
    return reply({"name": model_id, "ready": True})
