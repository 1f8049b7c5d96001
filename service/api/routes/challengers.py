"""Challengers: models that learn beside a live one, are compared with it, and can take its place."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Path, Query, Response
from pydantic import BaseModel, Field

from algorithms.metrics.paired import Difference
from algorithms.model.catalog import AnySpec
from service.api import schemas
from service.api.call import Call, Reader, Writer
from service.api.queries import NAME, ModelId, ReadQuery
from service.api.replies import reply
from service.api.routes.models import placed
from service.store.challenger import measures
from service.store.challenges import AddChallenger, DeleteChallenger, Promote, challenger_of
from service.store.record import Record

router = APIRouter(prefix="/v1/models/{model_id}/challengers", tags=["Challengers"])
promoting = APIRouter(prefix=router.prefix, tags=["Versions"])
"""In /docs it comes after the rows have been learned."""

Name = Annotated[str, Path(pattern=NAME, examples=["ridge"])]
NewName = Annotated[str, Path(pattern=NAME, openapi_examples={name: {"value": name} for name in ("ridge", "spare")})]
SpareName = Annotated[str, Path(pattern=NAME, examples=["spare"])]
_EXAMPLES: Any = {"ridge": {"value": {"algorithm": "linear_regression", "l2": 0.1}}}


class ComparisonQuery(ReadQuery):
    interval: float = Field(0.95, gt=0, lt=1, description="The coverage of `lower` and `upper`.")


class Measure(BaseModel):
    live: float | None
    challenger: float | None
    difference: float | None = Field(description="The challenger's less the live model's, so below 0 is a gain.")
    lower: float | None
    upper: float | None
    better: Literal["challenger", "live"] | None = Field(description="Null while the interval holds 0.")


class Comparison(BaseModel):
    n: int
    loss: Measure | None = Field(None, description="Where both have the same loss.")
    mse: Measure | None = None
    mae: Measure | None = None
    error_rate: Measure | None = None


class Challenger(BaseModel):
    name: str
    spec: AnySpec
    n_samples: int
    skipped: int = Field(description="Rows that the live model learned and this one refused.")
    failed: bool
    error: schemas.Notice | None = Field(description="Why it failed, or skipped its last row.")
    overall: Comparison
    recent: Comparison = Field(description="Over the later half of those rows.")


class Challengers(BaseModel):
    version: int
    challengers: list[Challenger]


def _described(call: Call, record: Record, name: str, level: float) -> dict[str, Any]:
    challenger, live = challenger_of(record, name), record.model.spec
    model, standing = challenger.model, challenger.standing
    same_loss = model is not None and model.spec.loss_family == live.loss_family

    def comparison(later_half: bool) -> dict[str, Any]:
        rows, found = standing.compared.report(level, later_half)
        named = zip(measures(live), found, strict=False)
        return {"n": rows} | {measure: _measure(each) for measure, each in named if same_loss or measure != "loss"}

    # An error quotes its row, which the read-only token may not see.
    error = standing.error and {"code": standing.error.code, "detail": standing.error.detail if call.may_write else ""}
    return {
        "name": name,
        "spec": standing.spec,
        "n_samples": 0 if model is None else model.state.rows,
        "skipped": standing.skipped,
        "failed": model is None,
        "error": error,
        "overall": comparison(False),
        "recent": comparison(True),
    }


def _measure(found: Difference) -> dict[str, Any]:
    better = "challenger" if (found.upper or 0) < 0 else "live" if (found.lower or 0) > 0 else None
    return dict(zip(Measure.model_fields, (*found, better), strict=True))


@router.put(
    "/{name}",
    status_code=201,
    response_model=Challenger,
    responses={200: {"model": Challenger, "description": "It exists with this spec, and is left as it is."}},
)
async def add_challenger(
    call: Writer, model_id: ModelId, name: NewName, spec: Annotated[AnySpec, Body(openapi_examples=_EXAMPLES)]
) -> Response:
    """Add a model that learns the live one's rows and late labels from now on, and is never served."""
    done = await call.store.submit(model_id, AddChallenger(name, spec))
    return reply(_described(call, done.record, name, ComparisonQuery().interval), 201 if done.created else 200)


@router.get("", response_model=Challengers)
async def list_challengers(call: Reader, model_id: ModelId, query: Annotated[ComparisonQuery, Query()]) -> Response:
    """Each challenger against the live model, on the rows that both predicted before they learned them."""
    record = await call.store.read(model_id, query.min_version)
    found = [_described(call, record, name, query.interval) for name in sorted(record.challengers)]
    return reply({"version": record.version, "challengers": found})


@router.get("/{name}", response_model=Challenger)
async def read_challenger(
    call: Reader, model_id: ModelId, name: Name, query: Annotated[ComparisonQuery, Query()]
) -> Response:
    """One of them."""
    return reply(_described(call, await call.store.read(model_id, query.min_version), name, query.interval))


@router.delete("/{name}", status_code=204)
async def delete_challenger(call: Writer, model_id: ModelId, name: SpareName) -> Response:
    """Remove a challenger."""
    await call.store.submit(model_id, DeleteChallenger(name))
    return Response(status_code=204)


@promoting.post("/{name}/promote", response_model=schemas.Summary)
async def promote(call: Writer, model_id: ModelId, name: Name) -> Response:
    """Serve it in the live model's place. Stream positions and pending rows stay, and `checkpoint` undoes it."""
    return await placed(model_id, await call.store.submit(model_id, Promote(name)))
