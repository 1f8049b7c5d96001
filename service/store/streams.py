"""Learning one block of a stream: the rows before a bad one, or all but the bad ones, each exactly once."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from algorithms.data.rows import Rows
from algorithms.numerics.errors import Conflict, InvalidInput, RowError
from service.formats.reading import LeftOut, Piece, piece_length
from service.store.digests import Sampled
from service.store.draft import Change, Draft
from service.store.positions import NEW, check_last_row, keep_error, last_digest, position_for
from service.store.record import Columns, Position, Record, Step
from service.store.run import Run

More: TypeAlias = Callable[[], list[Piece]]
"""Gives a stream's next pieces, or none."""

_MANY_CELLS = 50_000
_SECONDS_A_BYTE, _LONGEST = 8e-8, 0.8
"""Ten times what a byte of the model takes to commit; and the longest that other changes should wait."""
_MOST_CELLS = 20_000_000
"""A block holds its rows until its commit."""


@dataclass
class Passed(Run):
    """What became of a block's rows."""

    duplicates: int = 0
    left_out: int = 0
    resent: Sampled = field(default_factory=Sampled)
    """For a request without an offset: its rows so far."""
    unproven: bool = False
    """It ends before the stream's position, so nothing shows yet that its rows are the ones that were learned."""

    def take(self, piece: Piece) -> None:
        if isinstance(piece, LeftOut):
            self.rows += piece.count
            self.left_out += piece.count
            self.last = None
        elif isinstance(piece, RowError):
            self.fail(piece)
        else:
            self.learn(Step(piece))


@dataclass
class LearnBlock(Change[Passed]):
    seen: Record
    pieces: list[Piece]
    on_error: str
    """`stop`, `skip`, or `refuse` for a body that is learned whole or not at all."""
    stream: str | None = None
    offset: int = 0
    """The block's first row in the named stream."""
    columns: Columns | None = None
    more: More | None = None
    resent: Sampled | None = None
    """If the request names no offset, its rows before this block. Only what they show to be a resend is passed over."""

    def work(self, record: Record) -> float:
        return _work(record, self.pieces)

    def apply(self, draft: Draft) -> Passed:
        before = draft.same_model(self.seen)
        done = Passed(before, self.on_error == "skip", resent=self.resent or Sampled())
        position = NEW if self.stream is None else position_for(draft, self.stream, self.offset)
        known, sampled = position.offset - self.offset, Sampled(position.first or 0, position.sampled or 0)
        for piece in self._arriving(done):
            if (repeated := min(known - done.rows, piece_length(piece))) > 0:
                self._pass_over(done, position, piece, repeated)
                if repeated == piece_length(piece):
                    continue
                piece = piece[repeated:] if isinstance(piece, Rows) else LeftOut(piece_length(piece) - repeated)
            start = done.rows
            done.take(piece)
            if self.stream is not None and isinstance(piece, Rows):
                done.resent = sampled = sampled.with_rows(piece, self.offset + start, done.rows - start)
            if done.error is not None:
                break
        done.unproven = self.resent is not None and done.rows < known
        if done.error is not None and self.on_error == "refuse":
            raise done.error
        if done.rows > done.duplicates and (self.stream is not None or done.learned):
            last = b"" if self.stream is None else last_digest(done)
            after = Position(self.offset + done.rows, last, *(() if position.first is None else sampled))
            _finish(draft, done, self.stream, after, self.columns)
        if self.stream is not None and (error := done.error or done.last_error):
            # An error that stopped the stream is over once the stream gets past it.
            stuck = str(self.offset + done.rows) if done.error else ""
            keep_error(draft, self.stream, stuck, f"At offset {self.offset + error.index}: {error.detail}")
        return done

    def _arriving(self, done: Passed) -> Iterator[Piece]:
        """A wide model's commit is long, so its block takes in what arrives meanwhile, for some ten times as long."""
        start, pieces = time.monotonic(), self.pieces
        yield from pieces
        # A slow producer's rows are never held back.
        while self.more and _cells(pieces) > _MANY_CELLS and _cells(self.pieces) < _MOST_CELLS:
            model = done.record.model
            size = model.config.rule.size(model.state.width(), model.state.outputs)
            if time.monotonic() - start > min(size * _SECONDS_A_BYTE, _LONGEST):
                return
            pieces = self.more()
            self.pieces = self.pieces + pieces
            yield from pieces

    def _pass_over(self, done: Passed, position: Position, piece: Piece, count: int) -> None:
        """Count the piece's first rows as duplicates, unless they are seen to differ from those that were learned."""
        assert self.stream is not None
        start = self.offset + done.rows
        done.rows += count
        done.duplicates += count
        at_end = start + count == position.offset
        if self.resent is not None:
            if isinstance(piece, Rows):
                done.resent = done.resent.with_rows(piece, start, count)
            if position.first is None:
                differs = not position.last_row or (at_end and not isinstance(piece, Rows))
            else:
                differs = done.resent.first != position.first or (at_end and done.resent.total != position.sampled)
            if differs:
                raise not_a_resend(self.stream, position.offset)
        if at_end and isinstance(piece, Rows):
            check_last_row(self.stream, position, piece, count - 1)


@dataclass
class LearnRange(Change[Passed]):
    """Rows at some of the offsets from `offset` up to `end`. Nothing says at which, so they are learned all or none."""

    seen: Record
    pieces: list[Piece]
    skip: bool
    stream: str
    offset: int
    end: int
    columns: Columns | None = None

    def work(self, record: Record) -> float:
        return _work(record, self.pieces)

    def apply(self, draft: Draft) -> Passed:
        done = Passed(draft.same_model(self.seen), self.skip, any_cause=self.skip)
        position, count = position_for(draft, self.stream, self.offset), sum(map(piece_length, self.pieces))
        if count > self.end - self.offset:
            raise InvalidInput(f"The body has {count:,} rows, more than there are offsets from `offset` up to `end`.")
        if position.offset >= self.end:
            if position.offset == self.end and self.pieces and isinstance(last := self.pieces[-1], Rows) and len(last):
                check_last_row(self.stream, position, last, len(last) - 1)
            done.rows = done.duplicates = count
            return done
        if position.offset > self.offset:
            raise Conflict(
                f"The stream {self.stream!r} is at offset {position.offset}, inside this range, so some of its rows "
                f"may have been learned. Send it from offset {position.offset}.",
                code="stream_overlap",
                offset=position.offset,
            )
        for piece in self.pieces:
            done.take(piece)
            if done.error is not None:
                raise done.error
        _finish(draft, done, self.stream, Position(self.end, last_digest(done)), self.columns)
        if (error := done.last_error) is not None:
            keep_error(draft, self.stream, "", f"At row {error.index + 1} from offset {self.offset}: {error.detail}")
        return done


def _cells(pieces: list[Piece]) -> int:
    return sum(piece.cells for piece in pieces if isinstance(piece, Rows))


def _work(record: Record, pieces: list[Piece]) -> float:
    return sum(10_000 + (record.learning_work(piece) if isinstance(piece, Rows) else 0) for piece in pieces)


def _finish(draft: Draft, run: Run, stream: str | None, position: Position, columns: Columns | None) -> None:
    """Commit the rows together with the position after them, and the roles of their columns."""
    columns = columns if run.learned and columns != run.record.columns else None
    run.step(Step(stream=None if stream is None else (stream, position), columns=columns))
    draft.advance(run.record, run.steps)


def not_a_resend(stream: str, offset: int) -> Conflict:
    return Conflict(
        f"The stream {stream!r} is at offset {offset}. Without `offset` a body starts at 0, and this one is not seen "
        f"to repeat the rows that were learned. Send new rows with offset={offset}, or under another stream name.",
        code="stream_mismatch",
        offset=offset,
    )
