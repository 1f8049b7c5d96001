"""`labels`, and the counts of a model's remembered predictions."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from algorithms.data.rows import Rows
from algorithms.numerics.errors import InvalidInput, RowError, Unavailable
from service.api.call import Call
from service.api.learning import PLAIN, skipped_fields
from service.api.queries import LabelsQuery
from service.api.reading import SLOW_JSON, pieces_of, reading_for, size_setting
from service.api.replies import with_warnings
from service.formats import catalog, json_body
from service.formats.json_records import decode
from service.formats.reading import LeftOut, Piece, Reading, left_out_notices
from service.store.journal import WAITING
from service.store.late_labels import LearnLabels
from service.store.pending import PENDING, check_ids
from service.store.record import Record
from service.store.store import Store
from service.threads import off_loop, off_loop_if

_LABEL_BYTES = 2_000
"""What a label and its row take while they are learned, about."""
_FEW_LABELS = 200
"""So many are read in less time than a thread would take to hand them back."""
_COUNT_WAIT = 1.0


async def labels_body(call: Call, model_id: str, query: LabelsQuery) -> dict[str, Any]:
    if catalog.find(call.header(b"content-type")) is json_body.FORMAT:
        body = await call.body("max_json")
        document = await off_loop_if(len(body) > SLOW_JSON, decode, body)
        if not isinstance(document, dict):
            raise InvalidInput('Send an object: {"id": …, "y": …}.')
        return await labels(call, model_id, document, query)
    record = await call.store.read(model_id, query.min_version)
    roles = {"id": query.id or "id", "target": query.target or list(record.columns.target) or ["y"]}
    reading = reading_for(call, record, query.model_copy(update=roles), labelled=True)
    async with call.spooled(size_setting(call)) as file:
        targets = await call.work(_from_table, call, pieces_of(call, file, reading), query.on_error == "skip")
    ids = [rows.ids[0] if isinstance(rows, Rows) and rows.ids else None for rows in targets]
    return await _submit(call, model_id, LearnLabels(record, targets, query.on_error == "skip"), ids)


async def labels(call: Call, model_id: str, document: dict[str, Any], query: LabelsQuery) -> dict[str, Any]:
    call.require_write("learn")
    record = await call.store.read(model_id, query.min_version)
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
    skip, reading = query.on_error == "skip", reading_for(call, record, PLAIN, labelled=True)
    targets = await off_loop_if(len(ids) > _FEW_LABELS, _targets, document, reading, skip)
    return await _submit(call, model_id, LearnLabels(record, targets, skip), ids)


async def _submit(call: Call, model_id: str, change: LearnLabels, ids: Sequence[Any]) -> dict[str, Any]:
    done = await call.store.submit(model_id, change)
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
    if done.record.model.spec.labels is not None or done.held or done.late:
        content |= {"held": done.held, "late": [ids[place] for place in done.late]}
    if left_out := sum(target is None for target in change.targets):
        content["left_out"] = left_out
    if change.skip:
        content |= skipped_fields(done.skipped, done.causes)
    return with_warnings(content, left_out_notices(left_out) + done.notices)


def _from_table(call: Call, pieces: Iterable[Piece], skip: bool) -> list[Rows | RowError | None]:
    """A row for each of the table's, without its features."""
    targets: list[Rows | RowError | None] = []
    for piece in pieces:
        if isinstance(piece, LeftOut):
            targets += [None] * piece.count
        elif isinstance(piece, RowError):
            targets.append(RowError(piece.detail, len(targets), code=piece.code))
        else:
            size = _LABEL_BYTES * (len(targets) + len(piece))
            call.service.settings.limits.check_memory(size, "Holding these labels", "Send them in parts")
            bare = Rows((), piece.numbers[:, :0], y=piece.y, labels=piece.labels, weight=piece.weight, ids=piece.ids)
            targets += [_with_id(bare[at : at + 1], len(targets) + at) for at in range(len(bare))]
    if not skip and (error := next((each for each in targets if isinstance(each, RowError)), None)):
        raise error
    return targets


def _with_id(row: Rows, place: int) -> Rows | RowError:
    try:
        check_ids(row.ids or [])
    except RowError as error:
        return error.shifted(place)
    return row if row.ids else RowError("It needs the id that its row was predicted with.", place)


def _targets(document: dict[str, Any], reading: Reading, skip: bool) -> list[Rows | RowError | None]:
    """A row for each label. With `skip`, one that cannot be read is its error."""
    try:
        rows = _read(document, reading)
        return [rows[place : place + 1] for place in range(len(rows))]
    except InvalidInput:
        if not skip:
            raise
    targets: list[Rows | RowError | None] = []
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


async def counts(store: Store, record: Record) -> dict[str, Any]:
    """The summary's `labels`, if there is anything to say. The summary is answered even while the journal is not."""
    oldest = max(time.time_ns() - int(min(store.settings.max_pending_age * 1e9, 2**62)), 0)

    def count() -> list[int | None]:
        return [store.journal.count_items(record.uid, kind, after) for kind, after in ((PENDING, oldest), (WAITING, 0))]

    found: list[int | None] = [None, None]
    if store.is_current():
        with contextlib.suppress(Unavailable, TimeoutError):
            found = await asyncio.wait_for(off_loop(count), _COUNT_WAIT)
    kept = record.labels
    fields = {"unlabelled": found[0], "waiting": found[1], "labelled": kept.labelled}
    fields |= {"defaulted": kept.defaulted, "skipped": kept.skipped}
    return {"labels": fields} if any(fields.values()) or record.model.spec.labels else {}
