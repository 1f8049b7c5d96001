"""Named streams' positions: checking a request against one, setting and forgetting one, and its last error."""

from dataclasses import dataclass

from algorithms.data.rows import Rows
from algorithms.numerics.errors import Conflict, LimitExceeded, NotFound
from service.store.digests import row_digest
from service.store.draft import Change, Draft
from service.store.journal import Journal
from service.store.record import Position, Record, Step
from service.store.run import Run

NEW = Position(0, b"", 0, 0)
_ERROR = "stream_error"


def position_for(draft: Draft, stream: str, offset: int) -> Position:
    """That of a stream which is to go on from this offset."""
    streams, most = draft.record.streams, draft.settings.max_streams
    position = streams.get(stream, NEW)
    if offset > position.offset:
        raise Conflict(
            f"The stream {stream!r} is at offset {position.offset}, so {offset} would leave a gap. "
            f"Send it from offset {position.offset}.",
            code="stream_gap",
            offset=position.offset,
        )
    if stream not in streams and len(streams) >= most:
        raise LimitExceeded(f"The model has {most:,} named streams. Delete some, or raise VERMIS_MAX_STREAMS.")
    return position


def check_last_row(stream: str, position: Position, rows: Rows, index: int) -> None:
    if position.last_row and row_digest(rows, index) != position.last_row:
        raise Conflict(
            f"The row at offset {position.offset - 1} is not the one that {stream!r} learned there. "
            "Send other data under another stream name.",
            code="stream_mismatch",
            offset=position.offset,
        )


def last_digest(run: Run) -> bytes:
    return b"" if run.last is None else row_digest(run.last, len(run.last) - 1)


def keep_error(draft: Draft, stream: str, stuck: str, detail: str) -> None:
    draft.put(_ERROR, stream, stuck, detail.encode())
    draft.keep[_ERROR] = draft.settings.max_streams


@dataclass
class SetPosition(Change[None]):
    name: str
    offset: int
    expected: int | None = None

    def apply(self, draft: Draft) -> None:
        offset = position_for(draft, self.name, 0).offset
        if offset == self.offset and self.name in draft.record.streams:
            return
        if self.expected not in (None, offset):
            detail = f"The stream {self.name!r} is at offset {offset}, not {self.expected}, so it is left there."
            raise Conflict(detail, code="stream_mismatch", offset=offset)
        draft.step(Step(stream=(self.name, Position(self.offset) if self.offset else NEW)))
        draft.remove(_ERROR, self.name)


@dataclass
class ForgetStream(Change[None]):
    name: str
    frees = True

    def apply(self, draft: Draft) -> None:
        if self.name not in draft.record.streams:
            raise NotFound(f"The model has no stream {self.name!r}.", code="stream_not_found")
        draft.step(Step(forget=self.name))
        draft.remove(_ERROR, self.name)


def last_error(journal: Journal, record: Record, name: str) -> str | None:
    item = journal.items(record.uid, _ERROR, [name]).get(name)
    current = item is not None and item.note in ("", str(record.streams.get(name, Position()).offset))
    return item.body.decode() if item is not None and current else None
