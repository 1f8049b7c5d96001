"""`learn`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import astuple

from algorithms.data.rows import Rows
from algorithms.model.predict.inference import predictions_in
from algorithms.model.reports.summary import feature_kinds
from algorithms.model.reports.weights import weights
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice, RowError, VermisError
from service.api.answers import VALUE_BYTES
from service.api.call import Call
from service.api.inflow import Inflow
from service.api.problems import out_of_memory, row_detail
from service.api.queries import LearnQuery
from service.api.reading import (
    is_slow_json,
    pieces_of,
    reading_for,
    remembered,
    size_setting,
    small_json,
)
from service.api.replies import MAX_WARNINGS, Reply, encode, with_warnings
from service.formats import catalog, json_body
from service.formats.reading import NO_ROWS, Decoder, Piece, Reading, left_out_notices
from service.store.digests import Sampled
from service.store.draft import Change
from service.store.learning import Learn
from service.store.record import Position, Record
from service.store.run import MAX_CAUSES
from service.store.streams import LearnBlock, LearnRange, More, Passed, not_a_resend
from service.threads import is_long, off_loop, off_loop_if

MAX_INCLUDED_ROWS = 5_000_000
_WEIGHT_WORK = 500
"""Naming and listing one weight takes as long as this much arithmetic."""
PLAIN = LearnQuery()


async def learn(call: Call, model_id: str, query: LearnQuery) -> Reply:
    call.require_write("learn")
    store = call.service.store
    record = (not query.min_version and store.peek(model_id)) or await store.read(model_id, query.min_version)
    reading = reading_for(call, record, query, labelled=True)
    if query.stream is None and query.on_error == "stop" and (body := await small_json(call)) is not None:
        rows = await off_loop(json_body.parse, body, reading) if is_slow_json(body) else json_body.parse(body, reading)
        if reading.resolved is None:
            return Reply(encode(await learn_rows(call, model_id, record, rows, query.include, reading.notices)))
        # It was a table, whose roles are to be kept.
        call.put_back(body)
        reading = reading_for(call, record, query, labelled=True)
    lesson = _Lesson(call, model_id, record, query, reading)
    try:
        media_type, encoding = call.header(b"content-type"), call.header(b"content-encoding")
        if query.end is None and (decoder := catalog.open_stream(media_type, encoding, reading)):
            await lesson.stream(decoder)
        else:
            async with call.spooled(size_setting(call)) as file:
                await lesson.block(await call.work(_held, call, pieces_of(call, file, reading)), whole=True)
        lesson.check_resent()
    except (VermisError, MemoryError) as failure:
        error = failure if isinstance(failure, VermisError) else out_of_memory()
        error.extra = lesson.counts() | error.extra
        raise error from None
    return Reply(await off_loop(lambda: encode(lesson.content())))


def _held(call: Call, pieces: Iterator[Piece]) -> list[Piece]:
    """A packed body's rows may be far larger than it, so they are counted against the memory budget as they come."""
    held, size = [], 0
    for piece in pieces:
        size += 8 * (piece.cells + len(piece)) if isinstance(piece, Rows) else 0
        call.service.settings.limits.check_memory(size, "Holding these rows", "Send them as a stream, or in parts")
        held.append(piece)
    return held


async def learn_rows(
    call: Call, model_id: str, record: Record, rows: Rows, include: Sequence[str], notices: list[Notice]
) -> dict[str, Any]:
    """Learn a small block whole, in one commit with whatever else is waiting."""
    taught = await call.service.store.submit(model_id, Learn(record, rows, "weights" in include))
    record, version, n_samples, outcomes, more = astuple(taught)
    count = len(outcomes)
    call.service.telemetry.rows_learned += count
    loss = outcomes.item(0) if count == 1 else float(outcomes[:, 0].mean())
    content = {"version": version, "n_samples": n_samples, "learned": count, "loss": loss}
    if include:
        long = is_long(_WEIGHT_WORK * record.model.state.width())
        content |= await off_loop_if(long, _included, record, include, outcomes, n_samples == count)
    return with_warnings(content, notices + more) if notices or more else content


def _included(record: Record, include: Sequence[str], outcomes: Floats, first: bool) -> dict[str, Any]:
    model, found = record.model, {}
    if "weights" in include:
        found = weights(model)
    if "losses" in include:
        found["losses"] = outcomes[:, 0].tolist()
    if "predictions" in include:
        found["predictions"] = predictions_in(model, outcomes)
        if first and len(outcomes) and model.config.classifier is not None and model.config.classifier.classes is None:
            found["predictions"][0] = None
    return found


def skipped_fields(count: int, causes: list[RowError]) -> dict[str, Any]:
    errors = [{"row": cause.index + 1, "code": cause.code, "detail": row_detail(cause)} for cause in causes]
    return {"skipped": count, "errors": errors}


class _Lesson:
    """A request that learns block by block, and what has become of its rows so far."""

    def __init__(self, call: Call, model_id: str, record: Record, query: LearnQuery, reading: Reading) -> None:
        self._call, self._id, self._query, self._reading = call, model_id, query, reading
        self._seen = self._record = record
        self._rows = self._learned = self._duplicates = self._skipped = self._left_out = 0
        self._resent = Sampled() if query.stream is not None and query.offset is None else None
        self._unproven = False
        self._loss = 0.0
        self._outcomes: list[Floats] = []
        self._notices: dict[Notice, None] = {}
        self._causes: list[RowError] = []

    async def stream(self, decoder: Decoder) -> None:
        if self._query.offset:
            # A gap is refused before the producer has sent anything.
            await self.block([])
        async with Inflow(self._call, decoder) as inflow:
            while (pieces := await inflow.next()) is not None:
                await self.block(pieces, more=inflow.more)
        if not self._rows and self._query.stream is None:
            raise InvalidInput(NO_ROWS)

    async def block(self, pieces: list[Piece], whole: bool = False, more: More | None = None) -> None:
        query = self._query
        on_error = "refuse" if whole and query.on_error == "stop" else query.on_error
        offset = (query.offset or 0) + self._rows
        columns = remembered(self._reading)
        change: Change[Passed]
        if query.end is not None and query.stream is not None:
            change = LearnRange(self._seen, pieces, on_error == "skip", query.stream, offset, query.end, columns)
        else:
            change = LearnBlock(self._seen, pieces, on_error, query.stream, offset, columns, more, self._resent)
        passed = await self._call.store.submit(self._id, change)
        if self._resent is not None:
            self._resent, self._unproven = passed.resent, passed.unproven and bool(self._rows + passed.rows)
        self._record = passed.record
        self._causes += [cause.shifted(self._rows) for cause in passed.causes[: MAX_CAUSES - len(self._causes)]]
        self._learned += passed.learned
        self._duplicates += passed.duplicates
        self._skipped += len(passed.skipped)
        self._left_out += passed.left_out
        self._loss += math.fsum(outcomes[:, 0].sum() for outcomes in passed.outcomes)
        self._call.service.telemetry.rows_learned += passed.learned
        if len(self._notices) < MAX_WARNINGS:
            self._notices |= dict.fromkeys(passed.notices)
        if {"losses", "predictions"} & set(query.include) and self._learned <= self._most_included():
            self._outcomes += passed.outcomes
        if passed.error is not None:
            raise passed.error.shifted(self._rows)
        self._rows += passed.rows

    def check_resent(self) -> None:
        """At the body's end: rows that were passed over must have been shown to be a resend."""
        if self._unproven and (stream := self._query.stream) is not None:
            self._duplicates = 0
            raise not_a_resend(stream, self._record.streams[stream].offset)

    def counts(self) -> dict[str, Any]:
        record, stream = self._record, self._query.stream
        counts: dict[str, Any] = {
            "version": record.version,
            "n_samples": record.model.state.rows,
            "learned": self._learned,
        }
        if stream is not None:
            counts |= {"offset": record.streams.get(stream, Position()).offset, "duplicates": self._duplicates}
        if self._query.on_error == "skip":
            counts |= skipped_fields(self._skipped, self._causes)
        return counts | {"left_out": self._left_out} if self._left_out else counts

    def _most_included(self) -> int:
        state = self._record.model.state
        values = 1 + (state.outputs if state.classes is None else 1)
        return min(MAX_INCLUDED_ROWS, self._call.service.settings.max_memory // (VALUE_BYTES * values))

    def content(self) -> dict[str, Any]:
        record, include = self._record, self._query.include
        notices = [*self._reading.notices, *left_out_notices(self._left_out), *self._notices]
        if self._outcomes and self._learned > (most := self._most_included()):
            notices.append(Notice("too_many_rows", f"Losses and predictions are given for {most:,} rows at most."))
            include = [field for field in include if field == "weights"]
        content = self.counts() | {"loss": self._loss / self._learned if self._learned else None}
        if self._reading.resolved is not None:
            content["features"] = feature_kinds(record.model)
        outcomes = np.concatenate(self._outcomes or [np.empty((0, 2))])
        content |= _included(record, include, outcomes, record.model.state.rows == self._learned)
        return with_warnings(content, notices)
