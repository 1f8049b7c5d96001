"""Learning one block of a stream: the rows before a bad one, or all but the bad ones, each exactly once."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Conflict, LimitExceeded, NotFound, Notice, RowError
from service.formats.reading import LeftOut, Piece, piece_length
from service.store.digests import row_digest
from service.store.draft import Change, Draft
from service.store.journal import Journal
from service.store.record import Columns, Position, Record, Step

More: TypeAlias = Callable[[], list[Piece]]
"""Gives a stream's next pieces, or none."""

MAX_CAUSES = 10
_MANY_CELLS = 50_000
_SECONDS_A_BYTE, _LONGEST = 4e-8, 0.4
_ERROR = "stream_error"
_AFTER_AN_ERROR = 8
"""Rows to try at once after a bad one. It doubles with each success, so many bad rows still cost linear time."""


@dataclass
class Passed:
    """What became of a block's rows. Errors count rows from the block's start."""

    record: Record
    rows: int = 0
    learned: int = 0
    duplicates: int = 0
    skipped: int = 0
    left_out: int = 0
    outcomes: list[Floats] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    causes: list[RowError] = field(default_factory=list)
    error: RowError | None = None
    """The row at which it stopped."""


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

    def work(self, record: Record) -> float:
        return sum(
            10_000 + (record.model.learning_work(piece) if isinstance(piece, Rows) else 0) for piece in self.pieces
        )

    def apply(self, draft: Draft) -> Passed:
        before = draft.same_model(self.seen)
        run = _Run(before, self.on_error == "skip")
        done = run.passed
        position = before.streams.get(self.stream or "", Position())
        known = self._already_learned(draft, position) if self.stream is not None else 0
        for piece in self._arriving(done):
            if (repeated := min(known - done.rows, piece_length(piece))) > 0:
                done.rows += repeated
                done.duplicates += repeated
                if done.rows == known and isinstance(piece, Rows):
                    self._check_resent(position, row_digest(piece, repeated - 1))
                if repeated == piece_length(piece):
                    continue
                piece = piece[repeated:] if isinstance(piece, Rows) else LeftOut(piece_length(piece) - repeated)
            run.take(piece)
            if done.error is not None:
                break
        if done.error is not None and self.on_error == "refuse":
            raise done.error
        if done.rows > done.duplicates and (self.stream is not None or done.learned):
            stream = None if self.stream is None else (self.stream, Position(self.offset + done.rows, run.last_row()))
            columns = self.columns if done.learned and self.columns != before.columns else None
            run.step(Step(stream=stream, columns=columns))
            draft.advance(done.record, run.steps)
        if self.stream is not None and (error := done.error or run.last_error):
            # An error that stopped the stream is over once the stream gets past it.
            stuck = str(self.offset + done.rows) if done.error else ""
            draft.put(_ERROR, self.stream, stuck, f"At offset {self.offset + error.index}: {error.detail}".encode())
            draft.keep[_ERROR] = draft.settings.max_streams
        return done

    def _arriving(self, done: Passed) -> Iterator[Piece]:
        """A wide model's commit is long, so its block takes in what arrives meanwhile, for some ten times as long."""
        start, pieces = time.monotonic(), self.pieces
        yield from pieces
        # A slow producer's rows are never held back.
        while self.more and sum(piece.cells for piece in pieces if isinstance(piece, Rows)) > _MANY_CELLS:
            model = done.record.model
            size = model.config.rule.size(model.state.width(), model.state.outputs)
            if time.monotonic() - start > min(size * _SECONDS_A_BYTE, _LONGEST):
                return
            pieces = self.more()
            self.pieces = self.pieces + pieces
            yield from pieces

    def _already_learned(self, draft: Draft, position: Position) -> int:
        if self.offset > position.offset:
            raise Conflict(
                f"The stream {self.stream!r} is at offset {position.offset}, so {self.offset} would leave a gap. "
                f"Send it from offset {position.offset}.",
                code="stream_gap",
                offset=position.offset,
            )
        streams, most = draft.record.streams, draft.settings.max_streams
        if self.stream not in streams and len(streams) >= most:
            raise LimitExceeded(f"The model has {most:,} named streams. Delete some, or raise VERMIS_MAX_STREAMS.")
        return position.offset - self.offset

    def _check_resent(self, position: Position, digest: bytes) -> None:
        if position.last_row and digest != position.last_row:
            raise Conflict(
                f"The row at offset {position.offset - 1} is not the one that {self.stream!r} learned there. "
                "Send other data under another stream name.",
                code="stream_mismatch",
                offset=position.offset,
            )


class _Run:
    def __init__(self, record: Record, skip: bool) -> None:
        self.passed, self.skip = Passed(record), skip
        self.version = record.version + 1
        self.steps: list[Step] = []
        self.last_error: RowError | None = None
        self._last: Rows | None = None

    def take(self, piece: Piece) -> None:
        if isinstance(piece, LeftOut):
            self.passed.rows += piece.count
            self.passed.left_out += piece.count
            self._last = None
        elif isinstance(piece, RowError):
            self._fail(piece)
        else:
            self._learn(piece)

    def step(self, step: Step) -> None:
        done = self.passed
        done.record, learned = done.record.after(step, self.version)
        self.steps.append(step)
        if learned is not None:
            done.rows += len(learned.outcomes)
            done.learned += len(learned.outcomes)
            done.outcomes.append(learned.outcomes)
            done.notices += learned.notices
            self._last = step.rows

    def last_row(self) -> bytes:
        return b"" if self._last is None else row_digest(self._last, len(self._last) - 1)

    def _learn(self, rows: Rows) -> None:
        start, count = 0, len(rows)
        while start < len(rows) and self.passed.error is None:
            some = rows if count == len(rows) and not start else rows[start : start + count]
            try:
                self.step(Step(some))
            except RowError as error:
                if error.index:
                    # Learn up to it. That may find an earlier fault, of a kind that is checked later.
                    count = error.index
                    continue
                self._fail(error)
                start, count = start + 1, _AFTER_AN_ERROR
            else:
                start, count = start + len(some), 2 * count

    def _fail(self, error: RowError) -> None:
        done = self.passed
        self.last_error = RowError(error.detail, done.rows, code=error.code)
        if not self.skip:
            done.error = self.last_error
            return
        if len(done.causes) < MAX_CAUSES:
            done.causes.append(self.last_error)
        done.rows += 1
        done.skipped += 1
        self._last = None


@dataclass
class ForgetStream(Change[None]):
    name: str

    def apply(self, draft: Draft) -> None:
        record = draft.record
        if self.name not in record.streams:
            raise NotFound(f"The model has no stream {self.name!r}.", code="stream_not_found")
        streams = {name: position for name, position in record.streams.items() if name != self.name}
        draft.replace(replace(record, version=record.version + 1, streams=streams))
        draft.remove(_ERROR, self.name)


def last_error(journal: Journal, record: Record, name: str) -> str | None:
    item = journal.items(record.uid, _ERROR, [name]).get(name)
    current = item is not None and item.note in ("", str(record.streams.get(name, Position()).offset))
    return item.body.decode() if item is not None and current else None
