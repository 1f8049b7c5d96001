"""Experiments on conditioning, the cerebellum and motor learning. Each can keep the model that it trained."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from algorithms.brain import capacity, conditioning, eyeblink, feedback_error, forward_model
from algorithms.brain.experiment import Lab, Parameters, Report
from algorithms.model.model import Model
from algorithms.numerics.options import Options
from service.api.call import Call, Reader
from service.api.documenting import example
from service.api.queries import NAME
from service.api.replies import reply
from service.store.record import Record
from service.store.versions import Install

router = APIRouter(prefix="/v1/experiments", tags=["Experiments"])


class Keeping(Options):
    model_id: str | None = Field(None, pattern=NAME, description="Keep the trained model under this ID.")
    replace: bool = Field(False, description="Keep it in place of an existing model, which is checkpointed first.")


class Kept(BaseModel):
    model_id: str | None = Field(description="Where the trained model is kept, if that was asked for.")


class ConditioningRequest(Keeping, conditioning.Conditioning): ...


class ConditioningReply(Kept, conditioning.ConditioningReport): ...


class EyeblinkRequest(Keeping, eyeblink.Eyeblink): ...


class EyeblinkReply(Kept, eyeblink.EyeblinkReport): ...


class CerebellumRequest(Keeping, capacity.Cerebellum): ...


class CerebellumReply(Kept, capacity.CerebellumReport): ...


class InternalModelRequest(Keeping, forward_model.InternalModel): ...


class InternalModelReply(Kept, forward_model.InternalModelReport): ...


class FeedbackErrorLearningRequest(Keeping, feedback_error.FeedbackErrorLearning): ...


class FeedbackErrorLearningReply(Kept, feedback_error.FeedbackErrorLearningReport): ...


class ExperimentEntry(BaseModel):
    name: str
    description: str
    defaults: dict[str, Any]


class ExperimentList(BaseModel):
    experiments: list[ExperimentEntry]


_CATALOG: dict[str, type[Parameters]] = {
    "conditioning": conditioning.Conditioning,
    "eyeblink": eyeblink.Eyeblink,
    "cerebellum": capacity.Cerebellum,
    "internal-model": forward_model.InternalModel,
    "feedback-error-learning": feedback_error.FeedbackErrorLearning,
}


def _route(name: str) -> dict[str, Any]:
    parameters = _CATALOG[name]
    return {
        "path": f"/{name}",
        "description": parameters.__doc__,
        "openapi_extra": example(parameters().model_dump(mode="json", exclude_none=True)),
    }


async def _run(call: Call, run: Callable[[Any, Lab], tuple[Report, Model]], request: Keeping) -> Response:
    if request.model_id is not None:
        call.require_write("keep a model")
    async with call.watched() as stop:
        report, model = await call.work(run, request, Lab(call.service.settings.limits, stop), training=True)
    if request.model_id is not None:
        await call.store.submit(request.model_id, Install(Record("", int(model.is_trained), model), request.replace))
    return reply({"model_id": request.model_id} | report.model_dump())


@router.get("", response_model=ExperimentList)
async def list_experiments(call: Reader) -> Response:
    """The experiments, with their parameters' defaults."""
    entries = [
        {"name": name, "description": parameters.__doc__, "defaults": parameters().model_dump()}
        for name, parameters in _CATALOG.items()
    ]
    return reply({"experiments": entries})


@router.post(**_route("conditioning"), response_model=ConditioningReply)
async def run_conditioning(call: Reader, request: ConditioningRequest | None = None) -> Response:
    return await _run(call, conditioning.run, request or ConditioningRequest())


@router.post(**_route("eyeblink"), response_model=EyeblinkReply)
async def run_eyeblink(call: Reader, request: EyeblinkRequest | None = None) -> Response:
    return await _run(call, eyeblink.run, request or EyeblinkRequest())


@router.post(**_route("cerebellum"), response_model=CerebellumReply)
async def run_cerebellum(call: Reader, request: CerebellumRequest | None = None) -> Response:
    return await _run(call, capacity.run, request or CerebellumRequest())


@router.post(**_route("internal-model"), response_model=InternalModelReply)
async def run_internal_model(call: Reader, request: InternalModelRequest | None = None) -> Response:
    return await _run(call, forward_model.run, request or InternalModelRequest())


@router.post(**_route("feedback-error-learning"), response_model=FeedbackErrorLearningReply)
async def run_feedback_error_learning(call: Reader, request: FeedbackErrorLearningRequest | None = None) -> Response:
    return await _run(call, feedback_error.run, request or FeedbackErrorLearningRequest())
