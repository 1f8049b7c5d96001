"""The base of everything that users configure, and the number types that its fields share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from algorithms.numerics.limits import MAX_MAGNITUDE


def _moderate(value: float) -> float:
    if value and not 1 / MAX_MAGNITUDE <= abs(value) <= MAX_MAGNITUDE:
        raise ValueError(f"its size must be between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}")
    return value


Number = Annotated[float, AfterValidator(_moderate)]
NonNegative = Annotated[float, Field(ge=0), AfterValidator(_moderate)]
Positive = Annotated[float, Field(gt=0), AfterValidator(_moderate)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
