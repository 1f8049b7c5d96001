"""Named streams' positions, and metrics as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from algorithms.numerics.errors import VermisError
from algorithms.numerics.options import Options
from service.api import schemas
from service.api.call import Call, Reader, Writer
from service.api.documenting import example
from service.api.problems import problem
from service.api.queries import Count, ModelId, StreamName
from service.api.replies import described, encode, reply
from service.store import positions
from service.store.draft import existing
from service.store.record import Position
from service.threads import off_loop

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Streams"])

_POLL = 0.1
_POLLS_TO_KEEP_ALIVE = 150
_EVENT_FIELDS = ("id", "version", "n_samples", "classes", "metrics", "drift")


class NewPosition(Options):
    offset: Count = Field(description="Where the stream goes on from.")
    expected: Count | None = Field(None, description="Move it only from this offset, so that a retry is safe.")


@router.get("/streams", response_model=schemas.Streams)
async def list_streams(call: Reader, model_id: ModelId) -> Response:
    """Every named stream's position."""
    record = existing(model_id, await call.store.refresh(model_id))
    return reply({"streams": [{"name": name, "offset": at.offset} for name, at in sorted(record.streams.items())]})


@router.get("/streams/{name}", response_model=schemas.Stream)
async def read_stream(call: Reader, model_id: ModelId, name: StreamName) -> Response:
    """Where to send a stream from, which is 0 for a new one, and the last row that it refused."""
    record = existing(model_id, await call.store.refresh(model_id))
    # An error quotes its row, which the read-only token may not see.
    error = await off_loop(positions.last_error, call.store.journal, record, name)
    shown = error if call.may_write or error is None else error.partition(":")[0]
    return reply({"name": name, "offset": record.streams.get(name, Position()).offset, "last_error": shown})


@router.put("/streams/{name}", response_model=schemas.Stream, openapi_extra=example({"offset": 50}))
async def set_stream(call: Writer, model_id: ModelId, name: StreamName, position: NewPosition) -> Response:
    """Set a stream's position, forwards or back. What the model has learned stays."""
    await call.store.submit(model_id, positions.SetPosition(name, position.offset, position.expected))
    return reply({"name": name, "offset": position.offset, "last_error": None})


@router.delete("/streams/{name}", status_code=204)
async def forget_stream(call: Writer, model_id: ModelId, name: StreamName) -> Response:
    """Forget a stream's position. What it taught stays."""
    await call.store.submit(model_id, positions.ForgetStream(name))
    return Response(status_code=204)


@router.get("/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def events(call: Reader, model_id: ModelId) -> Response:
    """A `metrics` event now and after commits, ten a second at most. An `error` event ends the stream."""
    await call.store.read(model_id)
    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return StreamingResponse(_events(call, model_id), media_type="text/event-stream", headers=headers)


async def _events(call: Call, model_id: str) -> AsyncIterator[bytes]:
    sent, quiet = ("", -1), 0
    while not call.service.stopping:
        try:
            record = await call.store.read(model_id)
        except VermisError as error:
            yield b"event: error\ndata: %b\n\n" % encode(problem(error))
            return
        quiet += 1
        if (record.uid, record.version) != sent:
            sent, quiet, summary = (record.uid, record.version), 0, await off_loop(described, model_id, record)
            data = encode({field: summary[field] for field in _EVENT_FIELDS})
            yield b"event: metrics\nid: %d\ndata: %b\n\n" % (record.version, data)
        elif quiet % _POLLS_TO_KEEP_ALIVE == 0:
            yield b": alive\n\n"
        await asyncio.sleep(_POLL)
