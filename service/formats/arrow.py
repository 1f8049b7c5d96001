"""Arrow IPC: the stream format, and the file format, which holds a stream."""

import contextlib
import io
import mmap
import struct
from collections import deque
from collections.abc import Generator, Iterator
from typing import BinaryIO

import pyarrow as pa

from algorithms.numerics.errors import InvalidInput
from service.formats.arrow_messages import BATCH, SCHEMA, Head
from service.formats.reading import BLOCK, Format, Piece, Reading
from service.formats.roles import plan_table
from service.formats.table import Table

_FILE_MAGIC = b"ARROW1\0\0"
_CONTINUE = b"\xff\xff\xff\xff"
_SMALL_BATCH = 1 << 18


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """Report a library's failure to read as the body's fault."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, struct.error, StopIteration) as error:
        raise InvalidInput(f"The body is not valid {what} ({str(error)[:200]}). Write it again.") from None


def typed_table(schema: pa.Schema, reading: Reading, stream: bool) -> Table:
    # pandas stores its row numbers as a column.
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    return Table(plan_table(names, reading), reading, stream)


class _Arrived:
    """Whole messages, for pyarrow to pull without a copy."""

    closed = False

    def __init__(self) -> None:
        self.messages: deque[memoryview] = deque()

    def read(self, size: int = -1) -> memoryview:
        message = self.messages.popleft() if self.messages else memoryview(b"")
        if len(message) > size:
            self.messages.appendleft(message[size:])
        return message[:size]


class ArrowDecoder:
    def __init__(self, reading: Reading, stream: bool = True) -> None:
        self._reading = reading
        self._stream = stream
        self._parts: list[memoryview] = []
        self._needed = self._lacking = 0
        self._arrived = _Arrived()
        self._reader: pa.RecordBatchStreamReader = None
        self._table: Table | None = None
        self._small: list[pa.RecordBatch] = []
        self._in_file = self._ended = False
        self._held = self._queued = self._unpacked = self._waiting = 0

    def feed(self, data: bytes | memoryview) -> Iterator[Piece]:
        with refusing("Arrow"):
            try:
                yield from self._take(memoryview(data))
            except Exception:
                # The batches before a bad message are sound.
                yield from self._flush()
                raise
            yield from self._flush()

    def _take(self, view: memoryview) -> Iterator[Piece]:
        while view and not self._ended:
            if self._parts:
                # Only a message that arrives in parts is copied.
                self._parts.append(view[: self._lacking])
                view, self._lacking = view[self._lacking :], self._lacking - len(self._parts[-1])
                if not self._lacking:
                    whole, self._parts = memoryview(b"".join(self._parts)), []
                    yield from self._step(whole)
            else:
                view = yield from self._step(view)

    def _step(self, view: memoryview) -> Generator[Piece, None, memoryview]:
        """Read one message and return what follows it, or keep its start."""
        used = yield from self._message(view)
        if not used:
            self._parts, self._lacking = [view], self._needed - len(view)
        return view[used or len(view) :]

    def finish(self) -> Iterator[Piece]:
        if self._parts or (self._in_file and not self._ended):
            raise InvalidInput("The Arrow data is cut short. Send whole messages; with curl, use --data-binary.")
        return iter(())

    def _message(self, view: memoryview) -> Generator[Piece, None, int]:
        """Read the message that `view` starts with, and return its size; or note the bytes it needs, and return 0."""
        self._needed = 8
        if len(view) < 8:
            return 0
        if view[:8] == _FILE_MAGIC and self._table is None:
            self._in_file = True
            return 8
        if self._in_file and self._table is None and view[:8] == bytes(8):
            return 8
        if view[:4] != _CONTINUE:
            raise InvalidInput("The body is not Arrow IPC data. Write it with pyarrow.ipc.new_stream or the like.")
        start = 8 + int.from_bytes(view[4:8], "little")
        if start == 8:
            # A file ends in a footer, but another stream may follow a stream.
            self._reader, self._ended = None, self._in_file
            return 8
        if not self._has(view, start):
            return 0
        head = Head(view[8:start])
        if not self._has(view, start + head.body_size):
            return 0
        self._check(head, view[start : self._needed])
        self._arrived.messages.append(view[: self._needed])
        if head.kind == SCHEMA or self._reader is None:
            yield from self._flush()
            self._reader = pa.ipc.open_stream(pa.PythonFile(self._arrived, "r"))
            self._table, self._held = typed_table(self._reader.schema, self._reading, self._stream), 0
        elif head.kind == BATCH:
            batch = self._reader.read_next_batch()
            batch.validate(full=True)
            size = batch.get_total_buffer_size()
            if size > _SMALL_BATCH or self._waiting > BLOCK:
                yield from self._flush()
            self._small.append(batch)
            self._waiting += size + 256 * batch.num_columns
            if size > _SMALL_BATCH:
                yield from self._flush()
        return self._needed

    def _has(self, view: memoryview, size: int) -> bool:
        if self._stream:
            self._reading.limits.check("max_json", size, "An Arrow message")
        self._needed = size
        return len(view) >= size

    def _check(self, head: Head, body: memoryview) -> None:
        limits, unpacked = self._reading.limits, head.unpacked_size(body)
        self._unpacked = unpacked + (0 if self._stream else self._unpacked)
        limits.check("max_decompressed", self._unpacked, "The unpacked Arrow data")
        # Dictionaries wait for the next batch, and additions to them are kept for good.
        cost = max(unpacked, len(body)) + 256
        self._queued = cost + (self._queued if self._arrived.messages else 0)
        self._held += cost if head.is_delta else 0
        if self._stream:
            limits.check("max_json", max(self._queued, self._held), "An unpacked Arrow message, or its dictionaries,")

    def _flush(self) -> Iterator[Piece]:
        """Read the waiting batches as one."""
        batches, self._small, self._waiting = self._small, [], 0
        if batches and self._table:
            yield from self._table.read_batch(batches[0] if len(batches) == 1 else pa.concat_batches(batches))


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    decoder = ArrowDecoder(reading, stream=False)
    size = file.seek(0, 2)
    file.seek(0)
    if size <= BLOCK or isinstance(file, io.BytesIO):
        yield from decoder.feed(file.read())
    else:
        # One batch may be the whole table. Mapped, and let go block by block, it is never in memory beside its copy.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        for piece in decoder.feed(memoryview(mapped)):
            if hasattr(mmap, "MADV_DONTNEED"):
                mapped.madvise(mmap.MADV_DONTNEED)
            yield piece
    yield from decoder.finish()


FORMAT = Format(
    ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file", "application/x-arrow"),
    read,
    ArrowDecoder,
)
