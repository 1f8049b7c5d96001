"""A body that is read while it arrives gives what the same body gives from a file."""

import asyncio
import gzip
import io

import numpy as np
import pyarrow as pa
import pytest

from algorithms.data.rows import Rows
from algorithms.numerics.errors import Cancelled, TooLarge, VermisError
from service.api import early
from service.api.call import Call, Service
from service.formats import lines
from service.formats.catalog import read_body
from service.formats.media_types import MEDIA_TYPES
from service.formats.reading import Reading, Roles
from service.settings import Settings

BLOCK = 1 << 10
TABLE = pa.table({"a": np.arange(900) / 8, "kind": ["red", "blue", None] * 300, "y": np.arange(900) % 7})
CSV = b"a,kind,y\n" + b"".join(b"%g,k%d,%d\n" % (row / 8, row % 3, row % 7) for row in range(900))


def arrow(rows, new=pa.ipc.new_stream):
    sink = io.BytesIO()
    with new(sink, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=rows)
    return sink.getvalue()


BODIES = {
    "CSV": ("csv", CSV.rstrip()),
    "CSV with a bad row": ("csv", CSV.replace(b"\n25,", b"\n25,1,")),
    "CSV without its target": ("csv", CSV.replace(b",y", b",z")),
    "CSV in gzip": ("csv", gzip.compress(CSV, 0)),
    "Arrow": ("arrow", arrow(100)),
    "Arrow in one batch": ("arrow", arrow(900)),
    "Arrow cut short": ("arrow", arrow(100)[:-100]),
    "Arrow's file": ("arrow", arrow(100, pa.ipc.new_file)),
}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(early, "BLOCK", BLOCK)
    monkeypatch.setattr(lines, "BLOCK", BLOCK)
    monkeypatch.setattr(early, "_LONGEST_WAIT", 8 * BLOCK)


def reading():
    return Reading(True, False, Roles(("y",)))


def described(pieces):
    found = []
    try:
        for piece in pieces:
            is_rows = isinstance(piece, Rows)
            found.append((piece.numbers.tobytes(), piece.y.tobytes(), repr(piece.coded)) if is_rows else str(piece))
    except VermisError as error:
        found.append(error.detail)
    return found


def arrive(service, format, body, last="http.request"):
    """The pieces of a chunked body, and whether it was read early."""
    messages = [
        {"type": "http.request", "body": body[at : at + 700], "more_body": True} for at in range(0, len(body), 700)
    ]
    messages.append({"type": last})

    async def receive():
        return messages.pop(0)

    async def read():
        call = Call(service, {b"content-type": MEDIA_TYPES[format].encode(), b"transfer-encoding": b"chunked"}, receive)
        async with early.whole_body(call, reading()) as pieces:
            return described(pieces), service.reads_early

    return asyncio.run(read())


@pytest.mark.parametrize("memory", [1 << 30, 30 * BLOCK])
@pytest.mark.parametrize(("format", "body"), BODIES.values(), ids=BODIES)
def test_it_gives_the_same_pieces_and_errors(format, body, memory):
    service = Service(Settings(in_memory=True, max_memory=memory))
    expected = described(read_body(io.BytesIO(body), MEDIA_TYPES[format], None, reading()))
    assert arrive(service, format, body)[0] == expected
    assert not service.reads_early


def test_it_keeps_to_the_limits_and_gives_up_its_turn():
    service = Service(Settings(in_memory=True, max_body=len(CSV)))
    with pytest.raises(TooLarge, match="MAX_BODY"):
        arrive(service, "csv", CSV + b"\n")
    with pytest.raises(Cancelled):
        arrive(service, "csv", CSV, "http.disconnect")
    assert not service.reads_early
    assert arrive(service, "csv", CSV)[1]
    assert not arrive(service, "csv", CSV[:BLOCK])[1]
