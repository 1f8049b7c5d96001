"""How far a model's running fits have come."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from service.api.call import Reader
from service.api.queries import ModelId
from service.api.replies import reply

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Rows"])


class RunningFit(BaseModel):
    stage: str = Field(description="For people, and so not stable.", examples=["Reading rows"])
    share: float | None = Field(description="How much of the stage is done, from 0 to 1, where that is known.")


class Progress(BaseModel):
    fits: list[RunningFit] = Field(description="Those whose body has arrived at this replica, oldest first.")


@router.get("/progress", response_model=Progress)
async def progress(call: Reader, model_id: ModelId) -> Response:
    """The stage of each `fit` that is running."""
    await call.store.read(model_id)
    return reply({"fits": call.service.fits.of(model_id)})
