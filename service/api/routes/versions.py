"""Checkpoints, clones, export and import."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from msgspec.structs import replace
from pydantic import Field, field_validator

from algorithms.numerics.errors import Conflict
from algorithms.numerics.options import Options
from service import onnx_export
from service.api import schemas
from service.api.call import Call, Reader, Writer
from service.api.documenting import BINARY, body, example
from service.api.queries import NAME, CheckpointName, ExportQuery, ImportQuery, ModelId
from service.api.replies import BYTES, preferred, reply
from service.api.routes.models import placed
from service.store import files, fits, versions
from service.store.draft import Change, existing
from service.store.record import Record
from service.threads import off_loop

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Versions"])

_NewId = Annotated[str, Path(pattern=NAME, examples=["demo-imported"])]


class NewCheckpoint(Options):
    name: str | None = Field(
        None, pattern=NAME, description="By default, v and the version.", examples=["before-launch"]
    )

    @field_validator("name")
    @classmethod
    def _not_automatic(cls, name: str | None) -> str | None:
        if name is not None and name.startswith(versions.AUTOMATIC_PREFIX):
            raise ValueError(f"names that start with {versions.AUTOMATIC_PREFIX} are the service's own")
        return name


class Clone(Options):
    id: str = Field(pattern=NAME, description="The new model's ID.", examples=["demo-copy"])
    checkpoint: str | None = Field(None, pattern=NAME, description="Clone this checkpoint, and not the present state.")
    replace: bool = Field(False, description="Take the place of an existing model, which is checkpointed first.")


async def _uid(call: Call, model_id: str) -> str:
    """A damaged model still has one, so its checkpoints stay within reach."""
    head = await call.store.refresh(model_id)
    return head.uid or existing(model_id, head).uid


async def _state(call: Call, model_id: str, checkpoint: str | None, min_version: int = 0) -> Record:
    if checkpoint is None:
        return await call.store.read(model_id, min_version)
    uid = await _uid(call, model_id)
    return await off_loop(versions.read_checkpoint, call.store.journal, uid, checkpoint, call.service.settings.limits)


@router.get("/checkpoints", response_model=schemas.Checkpoints)
async def list_checkpoints(call: Reader, model_id: ModelId) -> Response:
    """The named checkpoints, and the latest that `fit`, restore and import made; oldest first."""
    return reply({"checkpoints": await off_loop(versions.checkpoints, call.store.journal, await _uid(call, model_id))})


@router.post(
    "/checkpoints", status_code=201, response_model=schemas.Checkpoint, openapi_extra=example({"name": "before-launch"})
)
async def create_checkpoint(call: Writer, model_id: ModelId, request: NewCheckpoint | None = None) -> Response:
    """Keep the present state under a name."""
    return reply(await call.store.submit(model_id, versions.Checkpoint(request.name if request else None)), 201)


@router.post("/checkpoints/{name}/restore", response_model=schemas.Summary)
async def restore(call: Writer, model_id: ModelId, name: CheckpointName) -> Response:
    """Go back to a checkpoint, stream positions included. The present state is checkpointed first."""
    return await placed(model_id, await call.store.submit(model_id, versions.Restore(name)))


@router.delete("/checkpoints/{name}", status_code=204)
async def delete_checkpoint(call: Writer, model_id: ModelId, name: CheckpointName) -> Response:
    """Remove a checkpoint."""
    await call.store.submit(model_id, versions.DeleteCheckpoint(name))
    return Response(status_code=204)


@router.post("/clone", status_code=201, response_model=schemas.Summary, openapi_extra=example({"id": "demo-copy"}))
async def clone(call: Writer, model_id: ModelId, request: Clone) -> Response:
    """Copy the model to a new ID."""
    source, limits = await _state(call, model_id, request.checkpoint), call.service.settings.limits
    copy = await off_loop(lambda: files.load(files.dump(source), "", limits, trusted=True))
    return await placed(request.id, await call.store.submit(request.id, versions.Install(copy, request.replace)))


@router.get(
    "/export",
    response_class=Response,
    responses={200: {"content": dict.fromkeys((files.MEDIA_TYPE, onnx_export.MEDIA_TYPE, BYTES), BINARY)}},
)
async def export(call: Writer, model_id: ModelId, query: Annotated[ExportQuery, Query()]) -> Response:
    """The whole model as one portable file, without pending rows and challengers; or as ONNX, for inference."""
    record = await _state(call, model_id, query.checkpoint, query.min_version)
    if query.format == "onnx":
        content, media_type = await off_loop(onnx_export.export, record.model), onnx_export.MEDIA_TYPE
    else:
        alone = replace(record, challengers={})
        content, media_type = await off_loop(lambda: files.dump(alone, sample=query.sample)), files.MEDIA_TYPE
    media_type = preferred(call.header(b"accept"), (media_type, BYTES)) or media_type
    disposition = f'attachment; filename="{model_id}.{query.format}"'
    return Response(content, media_type=media_type, headers={"content-disposition": disposition})


@router.put(
    "/import",
    status_code=201,
    response_model=schemas.Summary,
    responses={200: {"model": schemas.Summary, "description": "An existing model was replaced."}},
    openapi_extra=body({BYTES: BINARY}),
)
async def import_model(call: Writer, model_id: _NewId, query: Annotated[ImportQuery, Query()]) -> Response:
    """Take in a file that `export` wrote. Learning goes on from it exactly."""
    data = await call.body("max_memory")
    record = await call.work(lambda: files.load(data, "", call.service.settings.limits, trusted=False))
    change: Change[versions.Replaced] = versions.Install(record, query.replace)
    if query.fitted:
        present = await call.store.read(model_id)
        if present.model.spec != record.model.spec:
            raise Conflict(f"The file was fitted with another spec than that of {model_id!r}.", code="model_replaced")
        change = fits.Refit(present, record.model, record.columns, query.fit)
    return await placed(model_id, await call.store.submit(model_id, change))


FitName = Annotated[str, Path(pattern=NAME, examples=["nightly"])]


@router.put("/fits/{name}", status_code=204)
async def begin_fit(call: Writer, model_id: ModelId, name: FitName) -> Response:
    """Mark the start of a fit made elsewhere. Rows learned from now on are kept, for `import` to put on top of it."""
    await call.store.submit(model_id, fits.BeginFit(name))
    return Response(status_code=204)


@router.delete("/fits/{name}", status_code=204)
async def give_up_fit(call: Writer, model_id: ModelId, name: FitName) -> Response:
    """Drop the mark of a fit that will not be imported. One that is left goes after a day."""
    await call.store.submit(model_id, fits.EndFit(name))
    return Response(status_code=204)
