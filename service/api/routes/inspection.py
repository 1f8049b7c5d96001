"""How a body would be read, before there is a model for it."""

import threading
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from algorithms.data.merge import joined
from algorithms.data.survey import Part
from algorithms.model.fitting import numbered
from algorithms.model.reports import inspection
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import check_wanted
from service.api import schemas
from service.api.call import Reader
from service.api.documenting import rows_body
from service.api.fitting import held
from service.api.queries import Parameters
from service.api.reading import Blocks, pieces_of, size_setting
from service.api.replies import Reply, encode, with_warnings
from service.formats.reading import Reading, Roles

router = APIRouter(prefix="/v1", tags=["Rows"])

MAX_COLUMNS = 1_000


class InspectQuery(Parameters):
    target: list[str] = Field([], description="A table's target. Without one, every column is listed.")
    ignore: list[str] = Field([], description="Columns to leave out.")
    sheet: str | None = Field(None, description="A workbook's sheet. By default, the one that `fit` would read.")
    limit: int = Field(
        MAX_COLUMNS, ge=0, le=MAX_COLUMNS, description="The most columns to list: the first ones and the last."
    )


class Target(BaseModel):
    name: str | None = Field(description="Null where the rows are not a table.")
    examples: list[str]
    algorithm: str = Field(description="What suits this column as the target.")
    reason: str


class Column(Target):
    kind: str | None = Field(description="As in a summary's `features`. Null where `fit` would refuse the column.")
    missing: int
    warnings: list[schemas.Notice]


class Inspection(BaseModel):
    n_samples: int
    n_columns: int = Field(description="Listed or not. Sparse features, as in LIBSVM, are not columns.")
    columns: list[Column]
    target: Target | None = Field(description="The one that was named, or that the rows bring with them.")
    sheets: list[str] = Field(description="A workbook's visible sheets. A refusal lists them too.")
    sheet: str | None = Field(description="The one that was read.")
    warnings: list[schemas.Notice] = []


@router.post("/inspect", response_model=Inspection, openapi_extra=rows_body(labelled=True))
async def inspect(call: Reader, query: Annotated[InspectQuery, Query()]) -> Response:
    """How `fit` would read each column, and which algorithm suits the target. Nothing is stored."""
    settings = call.service.settings
    async with call.spooled(size_setting(call)) as file, call.watched() as stop:

        def read(labelled: bool, classify: bool) -> tuple[Reading, list[Part]]:
            roles = Roles(tuple(query.target), tuple(query.ignore))
            reading = Reading(labelled, classify, roles, limits=settings.body_limits, sheet=query.sheet)
            try:
                blocks = held(Blocks(pieces_of(call, file, reading)), settings.limits, stop)
                return reading, list(numbered(joined(rows for _, rows in blocks)))
            except InvalidInput as error:
                if reading.sheets:
                    error.extra["sheets"] = reading.sheets
                raise

        return Reply(await call.work(lambda: encode(_described(*_read(read, query), query, settings.limits, stop))))


def _read(read: Callable[[bool, bool], tuple[Reading, list[Part]]], query: InspectQuery) -> tuple[Reading, list[Part]]:
    if not query.target:
        reading, parts = read(False, False)
        if reading.resolved is not None:
            return reading, parts
        # Not a table, so the rows bring their own target.
        del parts
    try:
        return read(True, True)
    except LimitExceeded:
        raise
    except InvalidInput:
        # Several targets do not read as labels. Any other fault comes again.
        return read(True, False)


def _described(
    reading: Reading, parts: list[Part], query: InspectQuery, limits: Limits, stop: threading.Event
) -> dict[str, Any]:
    names = inspection.column_names(parts)
    columns = []
    for name in names if len(names) <= query.limit else [*names[: query.limit - 1], names[-1]][: query.limit]:
        check_wanted(stop)
        columns.append(inspection.column(parts, name, limits))
    target = None
    if reading.labelled:
        target = {"name": reading.resolved and ", ".join(reading.resolved.target)} | inspection.target(parts)
    found = {"n_samples": sum(len(rows) for _, rows in parts), "n_columns": len(names), "columns": columns}
    return with_warnings(found | {"target": target, "sheets": reading.sheets, "sheet": reading.sheet}, reading.notices)
