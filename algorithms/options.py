"""The base of everything that users configure, and the number types that its fields share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from algorithms.limits import MAX_MAGNITUDE

Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
NonNegative = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
