"""The values of a model's terms, so that its basis functions can be plotted."""

from typing import Annotated, Any

import numpy as np
import scipy.sparse
from fastapi import APIRouter, Query, Response
from msgspec.structs import replace
from pydantic import Field

from algorithms.data.rows import Rows
from algorithms.model.model import Model
from algorithms.numerics.errors import LimitExceeded, Notice
from algorithms.terms.bases.polynomial import Polynomial
from algorithms.terms.bases.rbf import RbfOptions
from algorithms.terms.expansion import BasisBlock, Expansion
from service.api import schemas
from service.api.call import Reader
from service.api.documenting import body, rows_body
from service.api.queries import ModelId, ReadQuery, TableQuery
from service.api.reading import reading_for
from service.api.replies import Reply, encode, with_warnings
from service.formats import json_body
from service.threads import off_loop

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Rows"])

MAX_ROWS = 2_000
MAX_VALUES = 1 << 22
"""Of the terms that are computed, before `limit` picks among them."""

_JSON_ROWS = {"application/json": rows_body(labelled=False)["requestBody"]["content"]["application/json"]}


class TermsQuery(ReadQuery):
    limit: int = Field(
        64, ge=1, le=256, description="The most terms. Of more, an even spread of those not 0 on these rows is sent."
    )


class Terms(schemas.Versioned):
    n_terms: int = Field(description="All the model's terms, sent or not.")
    terms: dict[str, list[float | None]] = Field(description="Each term's value on every row, named as in `weights`.")


@router.post("/terms", response_model=Terms, openapi_extra=body(_JSON_ROWS))
async def terms(call: Reader, model_id: ModelId, query: Annotated[TermsQuery, Query()]) -> Response:
    """The terms that the weights multiply, on up to 2,000 JSON rows."""
    record = await call.store.read(model_id, query.min_version)
    for basis in record.model.spec.bases:
        if isinstance(basis, RbfOptions) and basis.grid is None and not isinstance(basis.centers, list):
            call.require_write("see basis functions that are centred on stored rows")
    reading = reading_for(call, record, TableQuery(), labelled=False)
    sent = await call.body("max_request")

    def content() -> bytes:
        found = term_values(record.model, json_body.parse(sent, reading), query.limit, reading.notices)
        return encode(with_warnings({"version": record.version} | found, reading.notices))

    return Reply(await off_loop(content))


def term_values(model: Model, rows: Rows, limit: int, notices: list[Notice]) -> dict[str, Any]:
    state = model.state
    active = len(state.schema.numeric) + (state.expansion.active if state.expansion else 0)
    most = max(1, min(MAX_ROWS, MAX_VALUES // max(1, active)))
    if len(rows) > most:
        raise LimitExceeded(f"`terms` takes {most:,} rows at most for this model. Send fewer at a time.")
    blocks = [scipy.sparse.csr_array(block) for block in _as_named(model).terms(rows, notices)]
    values = scipy.sparse.vstack(blocks, format="csr")
    names = state.term_names()
    chosen = np.arange(len(names)) if len(names) <= limit else np.unique(values.indices[values.data != 0])
    if len(chosen) > limit:
        chosen = chosen[np.linspace(0, len(chosen) - 1, limit).round().astype(int)]
    columns = values[:, chosen].toarray().T.tolist()
    return {"n_terms": len(names), "terms": {names[at]: each for at, each in zip(chosen, columns, strict=True)}}


def _as_named(model: Model) -> Model:
    """The model without the centring and scaling that it does for accuracy, which `weights` also undoes."""
    expansion = model.state.expansion and Expansion(list(map(_uncentred, model.state.expansion.blocks)))
    return Model(model.config, replace(model.state, scaler=None, expansion=expansion))


def _uncentred(block: BasisBlock) -> BasisBlock:
    if not isinstance(basis := block.basis, Polynomial):
        return block
    return replace(block, basis=replace(basis, centre=np.zeros_like(basis.centre), gain=np.ones_like(basis.gain)))
