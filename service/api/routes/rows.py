"""The routes that take rows. The front serves all but `evaluate` itself, through the same functions."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from service.api import evaluating, fitting, labelling, learning, predicting, schemas
from service.api.call import Reader, Writer
from service.api.documenting import BINARY, labels_body, rows_body
from service.api.queries import EvaluateQuery, FitQuery, LabelsQuery, LearnQuery, ModelId, PredictQuery
from service.api.replies import reply
from service.formats import writers

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Rows"])


@router.post("/fit", response_model=schemas.Fit, openapi_extra=rows_body(labelled=True))
async def fit(call: Writer, model_id: ModelId, query: Annotated[FitQuery, Query()]) -> Response:
    """Train on these rows alone. What was learned before is replaced, and kept as a checkpoint."""
    return await fitting.fit(call, model_id, query)


@router.post("/learn", response_model=schemas.Learned, openapi_extra=rows_body(labelled=True))
async def learn(call: Reader, model_id: ModelId, query: Annotated[LearnQuery, Query()]) -> Response:
    """One online update a row, in order. NDJSON, CSV, Arrow and LIBSVM bodies may be endless."""
    return await learning.learn(call, model_id, query)


@router.post(
    "/predict",
    response_model=schemas.Predictions,
    responses={200: {"content": dict.fromkeys(writers.MEDIA_TYPES, BINARY)}},
    openapi_extra=rows_body(labelled=False),
)
async def predict(call: Reader, model_id: ModelId, query: Annotated[PredictQuery, Query()]) -> Response:
    """Predict, as JSON or, by `Accept`, as CSV or Arrow. Rows with an `id` are remembered for `labels`."""
    return await predicting.predict_body(call, model_id, query)


@router.post("/evaluate", response_model=schemas.Evaluated, openapi_extra=rows_body(labelled=True))
async def evaluate(call: Reader, model_id: ModelId, query: Annotated[EvaluateQuery, Query()]) -> Response:
    """Metrics on labelled rows, without learning."""
    return await evaluating.evaluate(call, model_id, query)


@router.post("/labels", response_model=schemas.Labelled, openapi_extra=labels_body())
async def labels(call: Writer, model_id: ModelId, query: Annotated[LabelsQuery, Query()]) -> Response:
    """Learn rows that `predict` remembered, now that their targets are known. Each is learned once."""
    return reply(await labelling.labels_body(call, model_id, query))
