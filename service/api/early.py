"""A large body that is needed whole, read while it arrives. That spares its trip to the disk and back.

These rows are outside the memory budget, since a slow client must hold none of that. So one request at a time may
have them, and only so many. The rest of its body waits in a file, as any other does.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import BinaryIO

from algorithms.data.rows import Rows
from algorithms.numerics.errors import RowError
from service.api.call import Call
from service.api.reading import pieces_of, size_setting
from service.formats import catalog
from service.formats.reading import BLOCK, Piece, Reading, Whole
from service.threads import off_loop

_SHARE = 1 / 8
"""Of the memory budget."""
_PIECE_BYTES = 1 << 10
"""What a piece takes beside its cells, about."""
_LONGEST_WAIT = 8 * BLOCK
"""Bytes without a row. One Arrow batch may be the whole table, which is better read from a file."""
_MOST_CHUNKS = BLOCK // 256
"""Smaller chunks than these would take more room than their bytes."""


@contextlib.asynccontextmanager
async def whole_body(call: Call, reading: Reading) -> AsyncIterator[Iterator[Piece]]:
    """Once it has all arrived, its pieces: the same, and with the same errors, as `pieces_of` would give."""
    service, setting, start = call.service, size_setting(call), _Start(call, reading)
    call.check_declared(setting)
    with contextlib.ExitStack() as stack:
        if not service.reads_early and int(call.headers.get(b"content-length", BLOCK + 1)) > BLOCK:
            service.reads_early = True
            stack.callback(setattr, service, "reads_early", False)
            await start.read(min(_SHARE * service.settings.max_memory, getattr(service.settings, setting)))
            if not start.used:
                stack.close()
        async with call.spooled(setting, start.unread(), start.used) as file:
            yield start.pieces(file)


class _Start:
    def __init__(self, call: Call, reading: Reading) -> None:
        self._call, self._reading = call, reading
        self._reader: Whole | None = None
        self._pieces: deque[Piece] = deque()
        self._unfinished: Iterator[Piece] = iter(())
        self._failure: Exception | None = None
        self._held = self._barren = 0
        self._unread: deque[memoryview] = deque()
        self.used = 0
        """The bytes before those that are `unread`."""

    def unread(self) -> Iterator[memoryview]:
        while self._unread:
            yield self._unread.popleft()

    async def read(self, room: float) -> None:
        """One block is parsed while the next arrives."""
        call, waiting = self._call, 0
        parsing: asyncio.Future[bool] | None = None
        while True:
            while call.more and waiting <= BLOCK and len(self._unread) < _MOST_CHUNKS:
                self._unread.append(memoryview(await call.chunk()))
                waiting += len(self._unread[-1])
            if (parsing and not await parsing) or waiting <= BLOCK or self.used + BLOCK > room:
                break
            if self._reader is None:
                headers = call.header(b"content-type"), call.header(b"content-encoding")
                self._reader = catalog.open_whole(*headers, b"".join(self._unread), self._reading)
                if self._reader is None:
                    return
            self.used, waiting = self.used + BLOCK, waiting - BLOCK
            parsing = off_loop(self._parse, self._reader, self._block(), room)
        if self._reader is not None:
            parts = self._reader.give_back()
            self._unread.extendleft(reversed(parts))
            self.used -= sum(map(len, parts))

    def _block(self) -> list[memoryview]:
        """It ends where a block of the file would."""
        parts, lacking = [], BLOCK
        while len(self._unread[0]) <= lacking:
            parts.append(self._unread.popleft())
            lacking -= len(parts[-1])
        parts.append(self._unread[0][:lacking])
        self._unread[0] = self._unread[0][lacking:]
        return parts

    def _parse(self, reader: Whole, block: list[memoryview], room: float) -> bool:
        """Returns whether to go on."""
        self._unfinished, self._barren = reader.feed(*block), self._barren + BLOCK
        try:
            for piece in self._unfinished:
                self._pieces.append(piece)
                self._held += _PIECE_BYTES + (8 * (piece.cells + len(piece)) if isinstance(piece, Rows) else 0)
                self._barren = 0
                if self._held > room or isinstance(piece, RowError):
                    return False
        except Exception as error:
            self._failure = error
        return self._failure is None and self._barren < _LONGEST_WAIT

    def pieces(self, file: BinaryIO) -> Iterator[Piece]:
        if self._reader is None:
            return pieces_of(self._call, file, self._reading)
        return catalog.checked(self._all(self._reader, file), self._reading)

    def _all(self, reader: Whole, file: BinaryIO) -> Iterator[Piece]:
        while self._pieces:
            yield self._pieces.popleft()
        if self._failure is not None:
            raise self._failure
        yield from self._unfinished
        file.seek(0)
        yield from reader.read(file)
