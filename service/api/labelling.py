"""`labels`."""

from typing import Any

import numpy as np

from algorithms.data.rows import Rows
from algorithms.numerics.errors import InvalidInput, RowError
from service.api.call import Call
from service.api.learning import PLAIN, skipped_fields
from service.api.queries import LabelsQuery
from service.api.reading import reading_for
from service.api.replies import with_warnings
from service.formats import json_body
from service.formats.reading import Reading
from service.store.late_labels import LearnLabels, check_ids
from service.threads import off_loop


async def labels(call: Call, model_id: str, document: dict[str, Any], query: LabelsQuery) -> dict[str, Any]:
    call.require_write("learn")
    record = await call.store.read(model_id)
    if not {"id", "y"} <= document.keys() <= {"id", "y", "weight"}:
        raise InvalidInput('Send {"id": …, "y": …}, with a list in each for several rows, and `weight` if you wish.')
    if not isinstance(document["id"], list):
        document = {field: [value] for field, value in document.items()}
    ids = document["id"]
    if not ids or None in ids:
        raise InvalidInput("Every label needs the id that its row was predicted with.")
    for field, values in document.items():
        if values is not None and (not isinstance(values, list) or len(values) != len(ids)):
            raise InvalidInput(f"id is a list of {len(ids)}, so {field} must be one too, with an entry for each.")
    skip = query.on_error == "skip"
    targets = await off_loop(_targets, document, reading_for(call, record, PLAIN, labelled=True), skip)
    done = await call.store.submit(model_id, LearnLabels(record, targets, skip))
    losses = np.concatenate([outcomes[:, 0] for outcomes in done.outcomes] or [np.empty(0)])
    call.service.telemetry.rows_learned += len(losses)
    content = {
        "version": done.record.version,
        "n_samples": done.record.model.state.rows,
        "learned": len(losses),
        "loss": float(losses.mean()) if len(losses) else None,
        "duplicates": done.duplicates,
        "unknown": [ids[place] for place in done.unknown],
    }
    return with_warnings(content | skipped_fields(done.skipped, done.causes) if skip else content, done.notices)


def _targets(document: dict[str, Any], reading: Reading, skip: bool) -> list[Rows | RowError]:
    """A row for each label. With `skip`, one that cannot be read is its error."""
    try:
        rows = _read(document, reading)
        return [rows[place : place + 1] for place in range(len(rows))]
    except InvalidInput:
        if not skip:
            raise
    targets: list[Rows | RowError] = []
    for place in range(len(document["id"])):
        try:
            targets.append(_read({field: values and [values[place]] for field, values in document.items()}, reading))
        except InvalidInput as error:
            targets.append(RowError(error.detail, place, code=error.code))
    return targets


def _read(document: dict[str, Any], reading: Reading) -> Rows:
    count = len(document["id"])
    rows = json_body.from_object({"X": [{}] * count, **document}, reading)
    if len(rows) < count:
        raise InvalidInput("A label is one of the model's `missing` values. Leave it out.")
    check_ids(rows.ids or [])
    return rows
