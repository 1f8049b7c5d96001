"""gzip, unpacked a bounded amount at a time."""

import zlib
from collections.abc import Iterator

from algorithms.numerics.errors import InvalidInput
from service.formats.reading import BLOCK, Decoder, Piece

MAGIC = b"\x1f\x8b"
_GZIP = 16 + zlib.MAX_WBITS


class Gunzip:
    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)

    def feed(self, data: bytes) -> Iterator[bytes]:
        # zlib copies its unread input at each member's end, so small bites keep many members linear.
        for start in range(0, len(data), 1 << 18):
            yield from self._inflate(data[start : start + (1 << 18)])

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        parts: list[bytes] = []
        room = BLOCK
        while True:
            if self._member.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                self._member = zlib.decompressobj(_GZIP)
            try:
                parts.append(self._member.decompress(data, room))
            except zlib.error as error:
                raise InvalidInput(f"The body is not valid gzip ({error}). Compress it again.") from None
            data = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            room -= len(parts[-1])
            if not room:
                yield b"".join(parts)
                parts, room = [], BLOCK
            elif not data:
                break
        yield b"".join(parts)

    def finish(self) -> None:
        if not self._member.eof:
            raise InvalidInput("The gzip data is cut short. Send the whole file; with curl, use --data-binary.")


class Unpacking:
    """Puts gunzip in front of a decoder if the body is declared as gzip, or starts like it."""

    def __init__(self, decoder: Decoder, declared: bool) -> None:
        self._decoder = decoder
        self._gunzip = Gunzip() if declared else None
        self._head = None if declared else b""

    def feed(self, *parts: bytes) -> Iterator[Piece]:
        if self._head is not None:
            data = b"".join((self._head, *parts))
            if len(data) < len(MAGIC) and MAGIC.startswith(data):
                self._head = data
                return
            self._head, parts = None, (data,)
            self._gunzip = Gunzip() if data.startswith(MAGIC) else None
        if self._gunzip is None:
            yield from self._decoder.feed(*parts)
        else:
            for plain in self._gunzip.feed(b"".join(parts)):
                yield from self._decoder.feed(plain)

    def finish(self) -> Iterator[Piece]:
        if self._gunzip:
            self._gunzip.finish()
        elif self._head:
            yield from self._decoder.feed(self._head)
        yield from self._decoder.finish()
