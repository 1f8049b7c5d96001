"""What a model makes of each column."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from algorithms.model.explain.effects import effects
from service.api import schemas
from service.api.call import Reader
from service.api.queries import ModelId, ReadQuery
from service.api.replies import Reply, encode, heading

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Models"])


class EffectsQuery(ReadQuery):
    top: int = Field(100, ge=1, le=1_000, description="Keep this many of the most important columns.")


class EffectCurve(BaseModel):
    x: list[float | str]
    effect: list[schemas.Values]


class Effect(BaseModel):
    """Effects are on the scale of the score, and relative to its usual value."""

    column: str
    kind: str
    importance: float | None = Field(description="The standard deviation of what the column adds to the score.")
    curve: EffectCurve | None = Field(None, description="For a number, or a date's trend.")
    cycles: dict[str, EffectCurve] | None = Field(None, description="For a date or time: by `day`, `week` and `year`.")
    levels: dict[str, schemas.Values] | None = Field(None, description="For levels, words, gaps and interactions.")


class Pair(BaseModel):
    """Two columns that act together under a basis or a kernel."""

    columns: list[str]
    strength: float | None = Field(description="The standard deviation of what they add beyond their own effects.")
    x: list[float | str] | None = Field(None, description="Values or levels of the first column.")
    y: list[float | str] | None = Field(None, description="Those of the second.")
    effect: list[list[schemas.Values]] | None = Field(None, description="What they add at each `x`, for each `y`.")


class Effects(schemas.Versioned):
    classes: list[schemas.Label] = Field([])
    baseline: schemas.Values
    n_columns: int = Field(description="All the columns and interactions, listed or not.")
    effects: list[Effect]
    pairs: list[Pair]


@router.get("/effects", response_model=Effects)
async def read_effects(call: Reader, model_id: ModelId, query: Annotated[EffectsQuery, Query()]) -> Response:
    """Each column's importance, and its curve or its levels' effects."""
    record = await call.store.read(model_id, query.min_version)
    return Reply(await call.work(lambda: encode(heading(record) | effects(record.model, query.top))))
