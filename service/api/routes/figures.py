"""All that a model's figures are drawn from, in one reply and of one version: for the dashboard and `vermis plot`."""

import contextlib
import itertools
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from algorithms.data.rows import Rows
from algorithms.model.explain.effects import effects
from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked, predict
from algorithms.model.reports import summary
from algorithms.model.reports.weights import weights
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput
from service.api import schemas
from service.api.call import Reader
from service.api.queries import ModelId, ReadQuery
from service.api.replies import Reply, described, encode
from service.api.routes.terms import term_values
from service.store.record import Record

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Models"])

_WEIGHTS, _BASIS_TERMS = 16, 24
"""As many as one figure can show."""
_EFFECTS = 100
"""The columns whose curves can be picked from a list."""
_GRID_STEPS, _BASIS_STEPS = (200, 60), (200, 30)
"""Points along each axis, with one input and with two."""
_MARGIN = 0.05
"""How far a grid reaches past the sample, as a share of its range."""
_MOST_FIELDS, _MOST_LEVELS = 36, 5_000
"""A form has no room for more fields, nor a browser's list for more levels."""


class Figures(BaseModel):
    """The first four are the replies of the routes of those names. The last three need one or two numeric inputs."""

    summary: schemas.Summary
    trace: schemas.Trace
    weights: schemas.Weights = Field(description=f"The {_WEIGHTS} most important, with their standard errors.")
    sample: schemas.Sample | None = Field(description="Null for the read-only token.")
    levels: dict[str, list[str]] | None = Field(
        description=f"Up to {_MOST_LEVELS:,} levels of each category. Null with more than {_MOST_FIELDS} features."
    )
    effects: dict[str, Any] | None = Field(None, description="As from `effects`, unless the model refuses it.")
    grid: dict[str, Any] | None = Field(None, description="`predict` over the `axes`, of which the last runs fastest.")
    scored: dict[str, Any] | None = Field(None, description="An SVM's `predict` on the sample.")
    basis: dict[str, Any] | None = Field(None, description="`terms` over the `axes`.")


@router.get("/figures", response_model=Figures)
async def figures(call: Reader, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Response:
    """What the dashboard draws a model's figures from, all of one version."""
    record = await call.store.read(model_id, query.min_version)
    return Reply(await call.work(lambda: encode(_gather(model_id, record, call.may_write))))


def _gather(model_id: str, record: Record, sees_rows: bool) -> dict[str, Any]:
    model, version = record.model, {"version": record.version}
    found: dict[str, Any] = {
        "summary": described(model_id, record),
        "trace": version | summary.trace(model),
        "weights": version | weights(model, _WEIGHTS, errors=True, importance=True),
        "sample": version | summary.sample(model) if sees_rows else None,
        "levels": _levels(model),
    }
    if model.is_trained:
        with contextlib.suppress(InvalidInput):
            found["effects"] = effects(model, _EFFECTS)
    kinds, sample = found["summary"]["features"], found["sample"]
    if not sees_rows:
        # Support vectors are stored rows.
        found["weights"].pop("support_vectors", None)
    elif sample["X"] and all(kinds.get(name) == "number" for name in sample["features"]):
        # A grid that the model refuses costs its figures, and not the others.
        with contextlib.suppress(InvalidInput):
            found |= _over_inputs(model, Rows(tuple(sample["features"]), np.array(sample["X"], float)))
    return found


def _levels(model: Model) -> dict[str, list[str]] | None:
    schema = model.state.schema
    if len(schema.features) + schema.loose > _MOST_FIELDS:
        return None
    found = {}
    for name, feature in schema.features.items():
        if feature.kind == "category":
            columns = [feature.omitted, *map(schema.columns.name, schema.columns_of(name)[: _MOST_LEVELS - 1])]
            # The indicator of a blank is among its columns, and is no level.
            found[name] = sorted(each[len(name) + 1 :] for each in columns if each and each.startswith(f"{name}="))
    return found


def _over_inputs(model: Model, sample: Rows) -> dict[str, Any]:
    axes, grid = _grid(sample, _GRID_STEPS)
    banded = model.state.classes is None and len(axes) == 1
    found = {"grid": {"axes": axes} | predict(model, grid, [], Asked(0.95 if banded else None))}
    if model.spec.algorithm == "svm":
        found["scored"] = predict(model, sample, [])
    if model.spec.basis is not None and not model.spec.grows:
        axes, grid = _grid(sample, _BASIS_STEPS)
        with contextlib.suppress(InvalidInput):
            found["basis"] = {"axes": axes} | term_values(model, grid, _BASIS_TERMS, [])
    return found


def _grid(sample: Rows, steps: tuple[int, int]) -> tuple[list[Floats], Rows]:
    axes = []
    for low, high in zip(sample.numbers.min(axis=0), sample.numbers.max(axis=0), strict=True):
        margin = _MARGIN * (high - low or abs(high) or 1)
        axes.append(np.linspace(low - margin, high + margin, steps[len(sample.names) - 1]))
    return axes, Rows(sample.names, np.array(list(itertools.product(*axes))))
