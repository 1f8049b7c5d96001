"""Arrow IPC: the stream format, read as it arrives, and the file format, read by its footer."""

import contextlib
import io
import itertools
import mmap
import struct
import sys
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

import pyarrow as pa

from algorithms.numerics.errors import InvalidInput
from service.formats.arrow_messages import BATCH, SCHEMA, Head, file_messages
from service.formats.arrow_types import categories_in, is_elaborate, leaves
from service.formats.reading import BLOCK, Format, Piece, Reading
from service.formats.roles import plan_table
from service.formats.table import Table

_FILE_MAGIC = b"ARROW1"
_CONTINUE = b"\xff\xff\xff\xff"
_SMALL_BATCH = 1 << 18
_CUT_SHORT = "The Arrow data is cut short. Send all of it; with curl, use --data-binary."


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """Report a library's failure to read as the body's fault."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, struct.error, StopIteration) as error:
        raise InvalidInput(f"The body is not valid {what} ({str(error)[:200]}). Write it again.") from None


class TypedTable:
    """The batches of one schema, from Arrow or Parquet."""

    def __init__(self, schema: pa.Schema, reading: Reading, stream: bool) -> None:
        self._reading = reading
        self._elaborate = any(map(is_elaborate, schema))
        flat = schema
        if self._elaborate:
            flat = self._flat(pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)).schema
        # pandas stores its row numbers as a column.
        names = ["" if name.startswith("__index_level_") else name for name in flat.names]
        self._table = Table(plan_table(names, reading), reading, stream)
        self._table.categorical = categories_in(schema)
        self._small: list[pa.RecordBatch] = []
        self._waiting = 0

    def read(self, batch: pa.RecordBatch) -> Iterator[Piece]:
        """Small batches wait for more, or for `flush`, to be read as one."""
        batch.validate(full=True)
        size = batch.get_total_buffer_size()
        if size > _SMALL_BATCH or self._waiting > BLOCK:
            yield from self.flush()
        self._small.append(self._flat(batch) if self._elaborate else batch)
        self._waiting += size + 256 * batch.num_columns
        if size > _SMALL_BATCH:
            yield from self.flush()

    def flush(self) -> Iterator[Piece]:
        batches, self._small, self._waiting = self._small, [], 0
        # Spark's vectors are lists of one type where any is sparse, and of another where none is.
        for _, run in itertools.groupby(batches, lambda batch: self._elaborate and batch.schema):
            alike = list(run)
            yield from self._table.read_batch(alike[0] if len(alike) == 1 else pa.concat_batches(alike))

    def _flat(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(batch.schema, batch.columns, strict=True)
        columns = [leaf for field, array in pairs for leaf in leaves(field, array, self._reading)]
        return pa.record_batch([array for _, array in columns], names=[name for name, _ in columns])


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
        self._table: TypedTable | None = None
        self._file: BinaryIO | None = None
        """What has arrived of a file, which cannot be read before its end."""
        self._held = self._queued = self._unpacked = 0

    def feed(self, *parts: bytes | memoryview) -> Iterator[Piece]:
        with refusing("Arrow"):
            try:
                for part in parts:
                    yield from self._take(memoryview(part))
            except Exception:
                # The batches before a bad message are sound.
                yield from self._flush()
                raise
            if self._stream:
                yield from self._flush()

    def give_back(self) -> list[memoryview]:
        parts, self._parts = self._parts, []
        return parts

    def _take(self, view: memoryview) -> Iterator[Piece]:
        while view:
            if self._file is not None:
                self._file.write(view)
                self._reading.limits.check("max_decompressed", self._file.tell(), "The Arrow file")
                return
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
        with refusing("Arrow"):
            yield from self._flush()
        if self._parts:
            raise InvalidInput(_CUT_SHORT)
        if self._file is not None:
            with self._file:
                yield from FORMAT.read(self._file, self._reading)

    def _message(self, view: memoryview) -> Generator[Piece, None, int]:
        """Read the message that `view` starts with, and return its size; or note the bytes it needs, and return 0."""
        self._needed = 8
        if len(view) < 8:
            return 0
        if view[:6] == _FILE_MAGIC and self._table is None:
            if not self._stream:
                # None of a file can be read before its end, so all of it will be given back.
                self._needed = sys.maxsize
                return 0
            self._file = cast(BinaryIO, SpooledTemporaryFile(BLOCK))  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            return self._file.write(view)
        if view[:4] != _CONTINUE:
            raise InvalidInput("The body is not Arrow IPC data. Write it with pyarrow.ipc.new_stream or the like.")
        start = 8 + int.from_bytes(view[4:8], "little")
        if start == 8:
            # Another stream may follow.
            self._reader = None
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
            self._table, self._held = TypedTable(self._reader.schema, self._reading, self._stream), 0
        elif head.kind == BATCH and self._table:
            yield from self._table.read(self._reader.read_next_batch())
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
        return self._table.flush() if self._table else iter(())

    def read(self, file: BinaryIO) -> Iterator[Piece]:
        size = file.seek(0, 2)
        file.seek(0)
        if size <= BLOCK or isinstance(file, io.BytesIO):
            yield from self._read_rest(memoryview(file.read()))
            return
        # One batch may be the whole table. Mapped, and let go block by block, it is never in memory beside its copy.
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        for piece in self._read_rest(memoryview(mapped)):
            if hasattr(mmap, "MADV_DONTNEED"):
                mapped.madvise(mmap.MADV_DONTNEED)
            yield piece

    def _read_rest(self, data: memoryview) -> Iterator[Piece]:
        if data[:6] == _FILE_MAGIC and self._table is None:
            return _read_file(data, self._reading)
        return itertools.chain(self.feed(data), self.finish())


def _read_file(data: memoryview, reading: Reading) -> Iterator[Piece]:
    if data[-6:] != _FILE_MAGIC:
        raise InvalidInput(_CUT_SHORT)
    with refusing("Arrow"):
        unpacked = 0
        for start, head, body in file_messages(data[-10 - int.from_bytes(data[-10:-6], "little") : -10]):
            # The footer may list one message many times.
            unpacked += max(Head(data[start + 8 : start + head]).unpacked_size(data[start + head :][:body]), body)
            reading.limits.check("max_decompressed", unpacked, "The unpacked Arrow data")
        source = pa.ipc.open_file(pa.py_buffer(data))
        table = TypedTable(source.schema, reading, stream=False)
        for at in range(source.num_record_batches):
            yield from table.read(source.get_batch(at))
        yield from table.flush()


FORMAT = Format.in_blocks(partial(ArrowDecoder, stream=False), ArrowDecoder)
