"""A model's next commit while it is being put together. Nobody else sees it, and dropping it undoes it."""

import math
import time
from collections.abc import Sequence
from itertools import product
from typing import Generic, Protocol, TypeVar

from msgspec.structs import replace

from algorithms.model.model import Model
from algorithms.numerics.errors import Conflict, LimitExceeded, NotFound
from service.settings import Settings
from service.store import files
from service.store.challenger import unlike
from service.store.journal import DURING_FIT, Item, Journal, Write
from service.store.record import Record, Step
from service.store.recovery import Head, damaged

T = TypeVar("T", covariant=True)

MIN_ENTRY_BYTES = 64 << 10
"""Entries give way to a snapshot once they are larger than it, and than this."""
MAX_SNAPSHOT = 990_000_000
"""SQLite and PostgreSQL both keep values of up to about 1 GB."""
_WORK_A_BYTE = 64
_BLOCK_WORK = 50_000
"""What a block costs however few its rows. Counting it keeps a journal of single rows quick to replay."""


def existing(model_id: str, head: Head) -> Record:
    if head.record is not None:
        return head.record
    if head.uid is not None:
        raise damaged(model_id, head)
    raise NotFound(f"There is no model {model_id!r}. Create it with PUT /v1/models/{model_id}.", code="model_not_found")


class Host(Protocol):
    """What a change may ask of the store."""

    journal: Journal
    settings: Settings

    def check_room(self, model_id: str) -> None: ...


class Draft:
    __slots__ = (
        "_now",
        "base",
        "fit_start",
        "frees",
        "head",
        "id",
        "items",
        "journal",
        "keep",
        "settings",
        "steps",
        "store",
        "whole",
    )

    def __init__(self, model_id: str, head: Head, store: Host) -> None:
        self.id, self.store, self.journal, self.settings = model_id, store, store.journal, store.settings
        self.base = self.head = head
        self.fit_start = head.fit_start
        self._now = 0
        self.frees = False
        """It only removes, so it must work on a full disk."""
        self.steps: list[Step] = []
        self.whole = False
        """Only a snapshot can say what changed."""
        self.items: dict[tuple[str, str], Item | None] = {}
        self.keep: dict[str, int] = {}

    @property
    def record(self) -> Record:
        return existing(self.id, self.head)

    def same_model(self, seen: Record) -> Record:
        """The record, if it is still the model that a request read its rows for."""
        record = self.record
        if record.uid != seen.uid or (record.model.config is not seen.model.config and not _goes_on(seen, record)):
            raise Conflict(f"{self.id!r} was replaced while this request ran. Send it again.", code="model_replaced")
        return record

    def advance(self, record: Record, steps: Sequence[Step]) -> None:
        """Take on a record that these steps led to."""
        self.head = Head(record.uid, record)
        self.steps += steps

    def step(self, step: Step) -> None:
        self.advance(self.record.after(step, self.record.version + 1)[0], (step,))

    def replace(self, record: Record | None) -> None:
        if record is None:
            self.items, self.keep, self.steps, self.fit_start = {}, {}, [], -1
        elif self.head.uid is None and self.base.uid is None:
            self.store.check_room(self.id)
        self.head, self.whole = Head(record.uid if record else None, record), True

    def find(self, kind: str, names: Sequence[str]) -> dict[str, Item]:
        """Items as they will be after this commit. It reads the journal, so only long changes may call it."""
        return {item.name: item for item in self.find_among([kind], names)}

    def find_among(self, kinds: Sequence[str], names: Sequence[str]) -> list[Item]:
        """As `find`, in the order of the kinds and then of the names."""
        stored = {item[:2]: item for item in self.journal.items_among(self.head.uid or "", kinds, names)}
        return list(filter(None, map((stored | self.items).get, product(kinds, names))))

    def listing(self, kind: str) -> dict[str, Item]:
        """As `find`, for all items of a kind, but perhaps without their bodies."""
        stored = {(kind, item.name): item for item in self.journal.listing(self.head.uid or "", kind)}
        return {name: item for (each, name), item in (stored | self.items).items() if each == kind and item is not None}

    def taught(self) -> list[Step]:
        return [step for step in self.steps if step.rows is not None]

    def put(self, kind: str, name: str, note: str = "", body: bytes = b"", delay: float = 0.0) -> Item:
        """`delay` dates it that many seconds ahead."""
        # Items are kept and dropped by age, so each has its own, even on a coarse clock.
        self._now = max(time.time_ns(), self._now + 1)
        return self.update(Item(kind, name, self._now + int(delay * 1e9), note, body))

    def update(self, item: Item) -> Item:
        self.items[item.kind, item.name] = item
        return item

    def remove(self, kind: str, name: str) -> None:
        self.items[kind, name] = None

    def write(self) -> tuple[Write, Head]:
        """What to journal, and the head once that is done."""
        if self.fit_start >= 0 and (steps := self.taught()):
            taught = self.record.taught
            if taught - self.fit_start <= self.settings.max_during_fit:
                self.put(DURING_FIT, str(taught), body=files.seal(steps))
        base, head, record = self.base, self.head, self.head.record
        version = record.version if record else -1
        write = Write(self.id, base.uid, head.uid, version, None, None, self.items, self.keep, self.frees)
        if record is not None and (self.whole or self.steps):
            write.entry, entry_bytes = self._entry(record)
            if write.entry is not None:
                head = Head(record.uid, record, "", base.snapshot_bytes, entry_bytes)
            else:
                write.snapshot, record = snapshot(record)
                head = Head(record.uid, record, "", len(write.snapshot))
        return write, head if head.fit_start == self.fit_start else replace(head, fit_start=self.fit_start)

    def _entry(self, record: Record) -> tuple[bytes | None, int]:
        """The steps as an entry, and the bytes that all entries then count for. None if it is time for a snapshot."""
        base, before = self.base, self.base.record
        if before is None or self.whole or base.inherited or not (self.frees or _is_repeatable(before, record)):
            return None, 0
        most = math.inf if self.frees else max(base.snapshot_bytes, MIN_ENTRY_BYTES)
        # Where a row is far more work than it is bytes, that counts too, so that a replay is never long.
        used = base.entry_bytes + (0 if base.snapshot_bytes < MIN_ENTRY_BYTES else _replay_bytes(record, self.steps))
        if used + record.taught - before.taught >= most:
            return None, 0
        entry = files.seal(files.Entry(before.version, record.model.config.rule.revision, self.steps))
        return entry if base.entry_bytes + len(entry) < most else None, used + len(entry)


def _goes_on(seen: Record, record: Record) -> bool:
    """A challenger has learned the same rows all along, so its promotion disturbs no request."""
    before, now = seen.model.spec, record.model.spec
    return before == now or (record.promoted > seen.version and unlike(before, now) is None)


def snapshot(record: Record) -> tuple[bytes, Record]:
    """The file, and the record that it holds: challengers give way if there is no room for them."""
    file = files.dump(record)
    if len(file) <= MAX_SNAPSHOT:
        return file, record
    error = LimitExceeded(f"The model would take {len(file):,} bytes, and the journal holds {MAX_SNAPSHOT:,} at most.")
    if len(record.models()) == 1:
        raise error
    failed = {name: each.failed(error) if each.model else each for name, each in record.challengers.items()}
    return snapshot(replace(record, challengers=failed))


def _is_repeatable(before: Record, after: Record) -> bool:
    """Whether a replay may be left to do the same again.

    Not if a basis grew: that is slow, and another machine might round differently. Nor if names began to share
    columns, which depends on a limit that a replay does not apply. Nor if a challenger failed.
    """
    if not before.challengers:
        return _turns(before.model) == _turns(after.model)
    return list(map(_turns, before.models())) == list(map(_turns, after.models()))


def _turns(model: Model) -> tuple[int, int]:
    return model.state.grown, model.state.schema.buckets


def _replay_bytes(record: Record, steps: list[Step]) -> int:
    blocks = [step.rows for step in steps if step.rows is not None]
    work = sum(map(record.learning_work, blocks)) + _BLOCK_WORK * len(blocks)
    return int(work / _WORK_A_BYTE) if work < math.inf else 0


class Change(Generic[T]):
    """Something that a model's writer does. It may be applied again to a later draft, so it keeps no state, and it
    touches the draft only once nothing can fail."""

    frees = False
    """It only removes. Then it has a commit to itself, which may use the room that is kept for a full disk."""

    def apply(self, draft: Draft) -> T:
        raise NotImplementedError

    def work(self, record: Record) -> float:
        """Its arithmetic, about. Long changes, and all that read the journal, run off the event loop."""
        return float("inf")
