"""An endless body as blocks of pieces. Reading, parsing and learning overlap, and each holds the one before it back."""

import asyncio
import threading
from collections.abc import Iterator
from typing import Self

from algorithms.data.rows import Rows
from service.api.call import Call, stopping
from service.formats.reading import BLOCK, Decoder, Piece
from service.threads import off_loop

_AHEAD = 5
_SOON = 0.025
_MAX_PIECES = 2_000
_MAX_CELLS = 1 << 20


class Inflow:
    """A block is whatever arrived while the last was learned: a slow producer's row, or a fast one's megabytes."""

    def __init__(self, call: Call, decoder: Decoder) -> None:
        self._call, self._decoder = call, decoder
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()
        self._chunks: list[bytes] = []
        self._size = 0
        self._ended = False
        self._failure: Exception | None = None
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._blocks: asyncio.Queue[list[Piece] | Exception | None] = asyncio.Queue(_AHEAD)
        self._last: Exception | list[Piece] | None = []

    async def __aenter__(self) -> Self:
        self._tasks = asyncio.create_task(self._read()), asyncio.create_task(self._parse())
        self._call.service.on_stop.add(self._stop)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._call.service.on_stop.discard(self._stop)
        for task in self._tasks:
            task.cancel()

    async def next(self) -> list[Piece] | None:
        """The next block, or None at the body's clean end. Any other end is raised, after the rows before it."""
        pieces = await self._parsed()
        if not pieces and isinstance(self._last, Exception):
            raise self._last
        return pieces or None

    def more(self) -> list[Piece]:
        """For the thread that is learning the last block: the next, if it comes at once."""
        if threading.current_thread() is self._thread:
            return []
        return asyncio.run_coroutine_threadsafe(self._soon(), self._loop).result()

    async def _soon(self) -> list[Piece]:
        try:
            async with asyncio.timeout(_SOON):
                return await self._parsed()
        except TimeoutError:
            return []

    async def _parsed(self) -> list[Piece]:
        """It waits only while it has nothing, so a timeout loses no rows."""
        pieces: list[Piece] = []
        # All that has been parsed shares one commit, which for a wide model costs as much as learning it.
        while isinstance(self._last, list) and not (pieces and self._blocks.empty()):
            self._last = await self._blocks.get()
            pieces += self._last if isinstance(self._last, list) else ()
        return pieces

    def _stop(self) -> None:
        self._tasks[0].cancel()
        if not self._ended:
            self._end(stopping())

    def _end(self, failure: Exception | None) -> None:
        self._ended, self._failure = True, failure
        self._arrived.set()

    async def _read(self) -> None:
        try:
            while self._call.more:
                while self._size >= BLOCK:
                    self._taken.clear()
                    await self._taken.wait()
                chunk = await self._call.chunk()
                self._chunks.append(chunk)
                self._size += len(chunk)
                self._arrived.set()
        except Exception as error:
            self._end(error)
        else:
            self._end(None)

    async def _parse(self) -> None:
        try:
            while self._chunks or not self._ended:
                if not self._chunks:
                    self._arrived.clear()
                    await self._arrived.wait()
                    continue
                chunks, self._chunks, self._size = self._chunks, [], 0
                self._taken.set()
                await self._pass_on(self._feed(chunks))
            if self._failure is None:
                await self._pass_on(self._finish())
            await self._blocks.put(self._failure)
        except Exception as error:
            await self._blocks.put(error)

    def _feed(self, chunks: list[bytes]) -> Iterator[Piece]:
        yield from self._decoder.feed(*chunks)

    def _finish(self) -> Iterator[Piece]:
        yield from self._decoder.finish()

    async def _pass_on(self, pieces: Iterator[Piece]) -> None:
        full = True
        while full:
            block, full, failure = await off_loop(_some, pieces)
            if block:
                await self._blocks.put(block)
            if failure is not None:
                raise failure


def _some(pieces: Iterator[Piece]) -> tuple[list[Piece], bool, Exception | None]:
    """A bounded block, since a few packed bytes may hold many rows; whether more may follow; and any failure."""
    block: list[Piece] = []
    cells = 0
    try:
        for piece in pieces:
            block.append(piece)
            cells += piece.cells + len(piece) if isinstance(piece, Rows) else 0
            if cells > _MAX_CELLS or len(block) >= _MAX_PIECES:
                return block, True, None
    except Exception as error:
        return block, False, error
    return block, False, None
