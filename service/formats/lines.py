"""What the line-based formats share: bytes to UTF-8, and holding back a line until it is whole."""

import codecs
import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import Annotated, Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Ints, Layout
from algorithms.numerics.errors import InvalidInput, UnsupportedFormat
from service.formats.reading import BLOCK, Piece, Reading, quote

Bytes: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint8]], Layout("uint8", 1)]
OutBytes: TypeAlias = Annotated[np.ndarray[Any, np.dtype[np.uint8]], Layout("uint8", 1, writable=True)]

_ADVICE = "Save it as UTF-8, or name its encoding in Content-Type, as in 'text/csv; charset=windows-1250'."


def strings(offsets: Ints, text: OutBytes) -> pa.Array:
    """The strings that a kernel has written one after another."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))


def _line_end(data: bytes) -> int:
    """Where the last whole line ends."""
    end = data.rfind(b"\n") + 1
    return data.rfind(b"\r", end) + 1 or end


class Recoder:
    """Bytes to UTF-8. Undeclared text is Unicode as its first bytes show or, where it cannot be, Windows-1252."""

    def __init__(self, charset: str | None) -> None:
        self._first = self._held = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        if charset:
            try:
                "a".encode(charset)
                self._decoder = codecs.getincrementaldecoder(charset)()
            except (LookupError, ValueError):
                raise UnsupportedFormat(f"The charset {quote(charset)} is not known. {_ADVICE}") from None

    def convert(self, data: bytes, final: bool) -> bytes:
        if self._decoder is None:
            self._first += data[: 2 - len(self._first)]
            data, self._held = self._held + data, b""
            unicode = json.detect_encoding(self._first)
            if unicode == "utf-8" and data.isascii() and len(self._first) == 2:
                return data
            lines = data if final or len(data) > BLOCK else data[: _line_end(data)]
            if not lines or (unicode == "utf-8" and lines.isascii()):
                self._held = data[len(lines) :]
                return lines
            windows = unicode == "utf-8" and lines.decode(errors="ignore").encode() != lines
            self._decoder = codecs.getincrementaldecoder("cp1252" if windows else unicode)()
        try:
            return self._decoder.decode(data, final).encode()
        except UnicodeError:
            raise InvalidInput(f"The body is not text in one encoding. {_ADVICE}", code="invalid_encoding") from None


class LineDecoder(ABC):
    def __init__(self, reading: Reading, recoder: Recoder | None) -> None:
        self.reading = reading
        self._recoder = recoder
        self._pending = bytearray()
        self._started = False

    @abstractmethod
    def consume(self, block: bytes, final: bool) -> Generator[Piece, None, int]:
        """Read whole lines, and return how many bytes were used. The rest comes again, with what follows it."""

    def feed(self, *parts: bytes | memoryview) -> Iterator[Piece]:
        data = b"".join(parts)
        yield from self._take(self._recoder.convert(data, False) if self._recoder else data)

    def give_back(self) -> list[memoryview]:
        return []

    def finish(self, data: bytes = b"") -> Iterator[Piece]:
        text = self._recoder.convert(data, True) if self._recoder else data
        # A blank line would send its whole block the slow way.
        yield from self._take(text if text.endswith(b"\n") else text + b"\n")
        if self._pending:
            yield from self._consume(bytes(self._pending), True)

    def read(self, file: BinaryIO) -> Iterator[Piece]:
        """A whole body. An unterminated last line joins the block before it."""
        data = file.read(BLOCK)
        while following := file.read(BLOCK):
            yield from self.feed(data)
            data = following
        yield from self.finish(data)

    def _take(self, text: bytes) -> Iterator[Piece]:
        limits, start = self.reading.limits, 0
        while start < len(text):
            # No part has room for a line past the limit, so a long line is refused however the body was cut.
            part = text[start : start + min(2 * BLOCK, limits.max_line + 1 - len(self._pending))]
            start += len(part)
            end = _line_end(part)
            if end:
                block = b"".join((self._pending, memoryview(part)[:end]))
                self._pending = bytearray()
                yield from self._consume(block, False)
            self._pending += memoryview(part)[end:]
            limits.check("max_line", len(self._pending), "A line, or a quoted cell that is never closed,")

    def _consume(self, block: bytes, final: bool) -> Iterator[Piece]:
        if not self._started:
            block, self._started = block.removeprefix(codecs.BOM_UTF8), True
        used = yield from self.consume(block, final)
        self._pending = bytearray(block[used:])
