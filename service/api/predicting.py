"""`predict`. A body is read whole before the reply starts, so no client can deadlock on it."""

import json
from typing import Any

import numpy as np

from algorithms.data.rows import Rows, spell
from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked, predict
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput, Notice
from service.api.answers import Answers, JsonAnswers, row_values, scores_of
from service.api.call import Call
from service.api.queries import PredictQuery
from service.api.reading import Blocks, is_slow_json, pieces_of, reading_for, size_setting, small_json
from service.api.replies import Reply, encode, heading, preferred, with_warnings
from service.formats import json_body, writers
from service.store.late_labels import Remember
from service.store.record import Record
from service.threads import is_long, off_loop

PLAIN = PredictQuery()
_QUICK_INTERVAL = 64
"""Terms up to which the weights' covariance, which costs their cube, is short work."""
_QUICK_VALUES = 1 << 14


async def predict_body(call: Call, model_id: str, query: PredictQuery) -> Reply:
    store = call.service.store
    record = (not query.min_version and store.peek(model_id)) or await store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=False)
    table = _table_type(call.headers.get(b"accept", b"*/*"))
    reading.keep = tuple(query.keep)
    if table is None and not query.keep and (body := await small_json(call)) is not None:
        rows = await off_loop(json_body.parse, body, reading) if is_slow_json(body) else json_body.parse(body, reading)
        return Reply(await predict_rows(call, model_id, record, rows, query.asked, reading.notices))
    answers = (JsonAnswers if table is None else Answers)(record.model, query.asked, reading.notices)
    async with call.spooled(size_setting(call)) as file, call.watched() as stop:
        await call.work(answers.add_all, Blocks(pieces_of(call, file, reading)), stop, passing=True)
    kept = reading.kept
    if query.keep and set(map(len, kept.values())) != {answers.rows}:
        raise InvalidInput("?keep= names columns, and these rows have no names. Send a table, or objects.")
    await _account(call, model_id, record, answers.rows, answers.pending)
    if isinstance(answers, JsonAnswers):
        others = heading(record) | ({"kept": kept} if kept else {})
        return Reply(await off_loop(answers.body, with_warnings(others, answers.notices)))
    return await off_loop(_table_reply, answers, record, str(table), kept)


async def predict_rows(
    call: Call, model_id: str, record: Record, rows: Rows, asked: Asked, notices: list[Notice]
) -> bytes:
    """The answer, as JSON, for a block that is in memory."""
    model = record.model
    if not _is_quick(model, rows, asked):
        answers = JsonAnswers(model, asked, notices)
        await gather(call, model_id, record, rows, answers)
        others = with_warnings(heading(record), notices)
        return await off_loop(answers.body, others) if is_large(model, rows, asked) else answers.body(others)
    waiting = call.service.gathering.join(model, rows) if len(rows) == 1 and asked == PLAIN.asked else None
    fields = (waiting and await waiting) or predict(model, rows, notices, asked)
    if rows.ids is not None:
        await _remember(call, model_id, record, [(rows, scores_of(fields))])
    call.service.telemetry.rows_predicted += len(rows)
    return encode(with_warnings(heading(record) | fields, notices))


async def gather(call: Call, model_id: str, record: Record, rows: Rows, answers: Answers) -> None:
    """Add the answers for a block that is in memory."""
    if _is_quick(record.model, rows, answers.asked):
        answers.add_all([(0, rows)])
    else:
        await call.work(answers.add_all, [(0, rows)])
    await _account(call, model_id, record, answers.rows, answers.pending)


def is_large(model: Model, rows: Rows, asked: Asked) -> bool:
    """Whether the reply is too long to write on the event loop."""
    return len(rows) * row_values(model, asked) > _QUICK_VALUES


def _is_quick(model: Model, rows: Rows, asked: Asked) -> bool:
    return (
        not asked.contributions
        and not is_long(model.predicting_work(rows) / 4)
        and (asked.interval is None or model.state.width() <= _QUICK_INTERVAL)
        and not is_large(model, rows, asked)
    )


async def _account(call: Call, model_id: str, record: Record, rows: int, pending: list[tuple[Rows, Any]]) -> None:
    if pending:
        await _remember(call, model_id, record, pending)
    call.service.telemetry.rows_predicted += rows


async def _remember(call: Call, model_id: str, record: Record, blocks: list[tuple[Rows, Any]]) -> None:
    call.require_write("store a pending row, which an `id` asks for")
    await call.store.submit(model_id, Remember(record, blocks, heading(record).get("classes", [])))


def _table_type(accept: bytes) -> str | None:
    """The table format that the client puts first, if it puts one before JSON."""
    if accept == b"*/*":
        return None
    first = preferred(accept.decode("latin-1"), (*writers.MEDIA_TYPES, "application/json"))
    return first if first in writers.MEDIA_TYPES else None


def _header_warnings(notices: list[Notice]) -> str:
    """One for each code, as ASCII JSON that is short enough for a proxy."""
    first = {code: detail[:200] for code, detail in reversed(notices)}
    return json.dumps([{"code": code, "detail": detail} for code, detail in reversed(first.items())][:3])


def _table_fields(answers: Answers) -> dict[str, Array]:
    """With a field for each column's contributions, which are 0 for a sparse row that lacks it."""
    fields = answers.arrays()
    if "contributions" in fields:
        each, baseline = fields.pop("contributions"), np.array(answers.baseline()["baseline"])
        names = dict.fromkeys(name for row in each for name in row)
        answers.model.config.limits.check_memory(
            32 * len(each) * len(names) * baseline.size, "This table", "Ask for JSON"
        )
        fields["baseline"], none = np.array([baseline] * len(each)), (0 * baseline).tolist()
        fields |= {f"contribution_{name}": np.array([row.get(name, none) for row in each]) for name in names}
    return fields


def _table_reply(answers: Answers, record: Record, media_type: str, kept: dict[str, list[Any]]) -> Reply:
    if len(answers.ids) not in (0, answers.rows):
        raise InvalidInput("Only some rows have an id. For a table, give every row one, or none.")
    state = record.model.state
    suffixes = [spell(label) for label in state.classes.sorted()] if state.classes else range(1, state.outputs + 1)
    columns: dict[str, Any] = {"id": answers.ids} if answers.ids else {}
    for name, values in _table_fields(answers).items():
        singular = {"predictions": "prediction", "scores": "score", "probabilities": "probability"}.get(name, name)
        if values.ndim == 2:
            columns |= {f"{singular}_{suffix}": each for suffix, each in zip(suffixes, values.T, strict=True)}
        else:
            columns[singular] = values
    # A file that was scored before has a column `prediction` of its own.
    columns = {f"{name}_kept" if name in columns else name: cells for name, cells in kept.items()} | columns
    table = Reply(writers.write_table(columns, media_type), 200, (b"content-type", media_type.encode()))
    table.headers["vermis-version"] = str(record.version)
    if answers.notices:
        table.headers["vermis-warnings"] = _header_warnings(answers.notices)
    return table
