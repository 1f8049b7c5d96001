"""Creating, listing, reading and deleting models."""

import asyncio
import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from algorithms.model.catalog import AnySpec
from algorithms.model.model import Model
from algorithms.model.reports import summary, weights
from algorithms.numerics.errors import NotFound, Unavailable
from service.api import labelling, schemas
from service.api.call import Call, Reader, Writer
from service.api.problems import problem
from service.api.queries import ListQuery, ModelId, ReadQuery, WeightsQuery
from service.api.replies import Reply, described, encode, is_slow_to_describe, reply
from service.store.record import Record
from service.store.versions import Create, Delete, Replaced
from service.threads import off_loop, off_loop_if

router = APIRouter(prefix="/v1/models", tags=["Models"])
cleaning_up = APIRouter(prefix="/v1/models", tags=["Cleaning up"])

_EXAMPLES: Any = {
    "regression": {"value": {"algorithm": "linear_regression"}},
    "textbook rule": {"value": {"algorithm": "svm", "rule": "pegasos", "l2": 1.0, "classes": [-1, 1]}},
    "basis": {"value": {"algorithm": "logistic_regression", "basis": {"type": "rbf", "centers": 50}}},
}
SpecBody = Annotated[AnySpec, Body(openapi_examples=_EXAMPLES)]
# A second spec under the same ID would be refused.
FirstSpecBody = Annotated[AnySpec, Body(openapi_examples={"regression": _EXAMPLES["regression"]})]
Read = Annotated[ReadQuery, Query()]


async def placed(model_id: str, done: Replaced) -> Reply:
    """The reply to a request that made or replaced a model."""
    content = await off_loop_if(is_slow_to_describe(done.record.model), described, model_id, done.record)
    response = reply(
        content | {"checkpoint": done.checkpoint} if done.checkpoint else content, 201 if done.created else 200
    )
    if done.created:
        response.headers["location"] = f"/v1/models/{model_id}"
    return response


@router.put(
    "/{model_id}",
    status_code=201,
    response_model=schemas.Summary,
    responses={200: {"model": schemas.Summary, "description": "It exists with this spec, and is left as it is."}},
)
async def create(call: Writer, model_id: ModelId, spec: FirstSpecBody) -> Response:
    """Create a model from a spec."""
    model = Model.create(spec, call.service.settings.limits)
    return await placed(model_id, await call.store.submit(model_id, Create(model, spec)))


@router.post("", status_code=201, response_model=schemas.Summary)
async def create_with_new_id(call: Writer, spec: SpecBody) -> Response:
    """Create a model under a generated ID."""
    return await create(call, secrets.token_hex(8), spec)


@router.get("", response_model=schemas.Page)
async def list_models(call: Reader, query: Annotated[ListQuery, Query()]) -> Response:
    """The models' summaries, in order of ID."""
    ids = await off_loop(call.store.journal.ids, query.after or "", query.limit + 1, query.search)
    total = await off_loop(call.store.journal.count, query.search)
    page = ids[: query.limit]
    records = await asyncio.gather(*(_listed(call, model_id) for model_id in page))

    def content() -> bytes:
        pairs = zip(page, records, strict=True)
        models = [described(name, found) if isinstance(found, Record) else found for name, found in pairs if found]
        return encode({"models": models, "next": page[-1] if len(ids) > len(page) else None, "total": total})

    return Reply(await off_loop(content))


async def _listed(call: Call, model_id: str) -> Record | dict[str, Any] | None:
    try:
        return await call.store.read(model_id)
    except NotFound:
        return None
    except Unavailable as error:
        return {"id": model_id, "error": problem(error)}


@router.get("/{model_id}", response_model=schemas.Summary)
async def read(call: Reader, model_id: ModelId, query: Read) -> Response:
    """The model's summary."""
    record = await call.store.read(model_id, query.min_version)
    return reply(await off_loop(described, model_id, record) | await labelling.counts(call.store, record))


@cleaning_up.delete("/{model_id}", status_code=204)
async def delete(call: Writer, model_id: ModelId) -> Response:
    """Remove the model, with its checkpoints and pending rows."""
    await call.store.submit(model_id, Delete())
    return Response(status_code=204)


@router.get("/{model_id}/weights", response_model=schemas.Weights)
async def read_weights(call: Reader, model_id: ModelId, query: Annotated[WeightsQuery, Query()]) -> Response:
    """The weights by name, in the units sent."""
    record = await call.store.read(model_id, query.min_version)
    found = await off_loop(weights.weights, record.model, query.top, query.std_errors, True)
    if not call.may_write:
        # Support vectors are stored rows.
        found.pop("support_vectors", None)
    return Reply(await off_loop(encode, {"version": record.version} | found))


@router.get("/{model_id}/trace", response_model=schemas.Trace)
async def read_trace(call: Reader, model_id: ModelId, query: Read) -> Response:
    """The loss of the last `fit` by iteration, and of `learn` by row, at a bounded size."""
    record = await call.store.read(model_id, query.min_version)
    return reply({"version": record.version} | await off_loop(summary.trace, record.model))


@router.get("/{model_id}/sample", response_model=schemas.Sample)
async def read_sample(call: Writer, model_id: ModelId, query: Read) -> Response:
    """Up to 500 rows of a model with one or two numeric inputs, and a regression's residuals."""
    record = await call.store.read(model_id, query.min_version)
    return reply({"version": record.version} | await off_loop(summary.sample, record.model))
