"""`predict` and `evaluate`. A body is read whole before the reply starts, so no client can deadlock on it."""

import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from algorithms.data.rows import Rows, spell
from algorithms.model.inference import Evaluation, predict
from algorithms.model.model import Model
from algorithms.numerics.errors import InvalidInput, Notice, RowError
from algorithms.numerics.partitions import check_wanted
from service.api.call import Call
from service.api.queries import PredictQuery, TableQuery
from service.api.reading import Blocks, is_slow_json, pieces_of, reading_for, size_setting, small_json
from service.api.replies import Reply, encode, preferred, with_warnings
from service.formats import json_body, writers
from service.formats.reading import left_out_notices
from service.store.late_labels import Remember
from service.store.record import Record
from service.threads import LONG_WORK, in_bulk, off_loop

PLAIN = PredictQuery()
_QUICK_INTERVAL = 64
"""Terms up to which the weights' covariance, which costs their cube, is short work."""
_BLOCK_ROWS = 16_384
"""Making Python numbers holds the GIL, so it is done for this many rows at a time."""


async def predict_body(call: Call, model_id: str, query: PredictQuery) -> Reply:
    store = call.service.store
    record = (not query.min_version and store.peek(model_id)) or await store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=False)
    table = _table_type(call.headers.get(b"accept", b"*/*"))
    if table is None and (body := await small_json(call)) is not None:
        rows = await off_loop(json_body.parse, body, reading) if is_slow_json(body) else json_body.parse(body, reading)
        return Reply(encode(await predict_rows(call, model_id, record, rows, query.interval, reading.notices)))
    answers = _Answers(record.model, query.interval, table, reading.notices)
    async with call.spooled(size_setting(call)) as file, call.watched() as stop:
        await in_bulk(answers.add_all, Blocks(pieces_of(call, file, reading)), stop)
    if answers.pending:
        await _remember(call, model_id, record, answers.pending)
    call.service.telemetry.rows_predicted += answers.rows
    return await off_loop(answers.reply, record)


async def predict_rows(
    call: Call, model_id: str, record: Record, rows: Rows, interval: float | None, notices: list[Notice]
) -> dict[str, Any]:
    """The answer for a block that is in memory."""
    model = record.model
    if model.predicting_work(rows) > 4 * LONG_WORK or (interval is not None and model.state.width() > _QUICK_INTERVAL):
        fields = await off_loop(predict, model, rows, notices, interval)
    else:
        fields = predict(model, rows, notices, interval)
    if rows.ids is not None:
        await _remember(call, model_id, record, [(rows, _scores(fields))])
    call.service.telemetry.rows_predicted += len(rows)
    return with_warnings(_heading(record) | fields, notices)


async def evaluate(call: Call, model_id: str, query: TableQuery) -> Reply:
    record = await call.store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=True)
    evaluation = Evaluation(record.model)

    def run(blocks: Blocks, stop: threading.Event) -> bytes:
        for start, rows in _in_steps(blocks, stop):
            try:
                evaluation.add(rows)
            except RowError as error:
                raise error.shifted(start) from None
        content = {"version": record.version, **evaluation.report(), "left_out": blocks.left_out}
        content["n_samples"] = content["metrics"]["n"]
        return encode(with_warnings(content, reading.notices + left_out_notices(blocks.left_out) + evaluation.notices))

    async with call.spooled(size_setting(call)) as file, call.watched() as stop:
        return Reply(await in_bulk(run, Blocks(pieces_of(call, file, reading)), stop))


def _heading(record: Record) -> dict[str, Any]:
    classes = record.model.state.classes
    return {"version": record.version} if classes is None else {"version": record.version, "classes": classes.sorted()}


def _scores(fields: dict[str, Any]) -> Any:
    return fields.get("scores", fields["predictions"])


async def _remember(call: Call, model_id: str, record: Record, blocks: list[tuple[Rows, Any]]) -> None:
    call.require_write("store a pending row, which an `id` asks for")
    await call.store.submit(model_id, Remember(record, blocks, _heading(record).get("classes", [])))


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


def _in_steps(blocks: Blocks, stop: threading.Event) -> Iterable[tuple[int, Rows]]:
    for start, rows in blocks:
        for first in range(0, len(rows), _BLOCK_ROWS):
            check_wanted(stop)
            yield start + first, rows if len(rows) <= _BLOCK_ROWS else rows[first : first + _BLOCK_ROWS]


@dataclass
class _Answers:
    """A large reply while it is gathered: JSON as encoded runs of values, and a table as columns."""

    model: Model
    interval: float | None
    table: str | None
    notices: list[Notice]
    rows: int = 0
    pending: list[tuple[Rows, Any]] = field(default_factory=list)
    _fields: dict[str, list[Any]] = field(default_factory=dict)

    def add_all(self, blocks: Blocks, stop: threading.Event) -> None:
        for start, rows in _in_steps(blocks, stop):
            try:
                fields = predict(self.model, rows, self.notices, self.interval)
            except RowError as error:
                raise error.shifted(start) from None
            if rows.ids is not None:
                self.pending.append((rows, _scores(fields)))
            self.rows += len(rows)
            self.model.config.limits.check_memory(32 * self.rows * len(fields) * self.model.state.outputs, "This reply")
            if self.table is None:
                for name, values in fields.items():
                    self._fields.setdefault(name, []).append(encode(values)[1:-1])
            else:
                for name, values in self._columns(rows, fields).items():
                    self._fields.setdefault(name, []).extend(values)

    def reply(self, record: Record) -> Reply:
        if self.table is not None:
            if any(len(values) != self.rows for values in self._fields.values()):
                raise InvalidInput("Only some rows have an id. For a table, give every row one, or none.")
            table = Reply(
                writers.write_table({**self._fields}, self.table), 200, (b"content-type", self.table.encode())
            )
            table.headers["vermis-version"] = str(record.version)
            if self.notices:
                table.headers["vermis-warnings"] = _header_warnings(self.notices)
            return table
        fields = {name: msgspec.Raw(b"[%b]" % b",".join(runs)) for name, runs in self._fields.items()}
        return Reply(encode(with_warnings(_heading(record) | fields, self.notices)))

    def _columns(self, rows: Rows, fields: dict[str, Any]) -> dict[str, Any]:
        classes = self.model.state.classes
        suffixes = [spell(label) for label in classes.sorted()] if classes else range(1, self.model.state.outputs + 1)
        columns: dict[str, Any] = {} if rows.ids is None else {"id": rows.ids}
        for name, values in fields.items():
            singular = {"predictions": "prediction", "scores": "score", "probabilities": "probability"}.get(name, name)
            if isinstance(values[0], list):
                columns |= {
                    f"{singular}_{suffix}": each
                    for suffix, each in zip(suffixes, zip(*values, strict=True), strict=True)
                }
            else:
                columns[singular] = values
        return columns
