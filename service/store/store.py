"""Models in memory, each with one writer, and the queue through which their changes share commits.

A change waits in its model's slot. When the slot is free, all that wait are applied to one draft, and all drafts
that are ready share one journal transaction. Only then are the new heads published and the replies sent.
Readers take a slot's head and never wait.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias, TypeVar

from algorithms.errors import LimitExceeded, Unavailable, VermisError
from service import logs
from service.settings import Settings
from service.store.draft import Change, Draft, existing
from service.store.journal import Journal, Write
from service.store.learning import apply_all
from service.store.record import Record
from service.store.recovery import Head, catch_up
from service.threads import LONG_WORK, off_loop

T = TypeVar("T")

_Waiting: TypeAlias = list[tuple[Change[Any], asyncio.Future[Any]]]

_LONG_SNAPSHOT = 1 << 20
_VERSION_WAIT = 5.0


class Slot:
    __slots__ = ("behind", "busy", "head", "id", "queue", "used")

    def __init__(self, model_id: str) -> None:
        self.id = model_id
        self.head = Head()
        self.behind = True
        """The journal may hold more than `head`, so the writer reads it first."""
        self.busy = False
        self.queue: _Waiting = []
        self.used = 0.0


class _Prepared(NamedTuple):
    slot: Slot
    waiting: _Waiting
    results: list[Any]
    """For each change, what it returned or raised."""
    write: Write
    head: Head


class _Refresh(Change[None]):
    def apply(self, draft: Draft) -> None:
        """The writer catches up before any change, so this has nothing more to do."""


class Store:
    """Belongs to one event loop."""

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.journal, self.settings = journal, settings
        self.slots: dict[str, Slot] = {}
        self.count = journal.count()
        self.commits = 0
        self.now = time.monotonic()
        """A coarse clock, which upkeep winds."""
        self._room = threading.Lock()
        self._creating: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._free: list[Slot] = []
        self._prepared: list[_Prepared] = []
        self._committing = self._scheduled = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._committer = ThreadPoolExecutor(1, thread_name_prefix="vermis-journal")

    def check_room(self, model_id: str) -> None:
        """Refuse a new model past the limit. Those that are on their way to the journal count too."""
        with self._room:
            if self.count + len(self._creating - {model_id}) >= self.settings.max_models:
                raise LimitExceeded(
                    f"The store has {self.settings.max_models:,} models. Delete some, or raise VERMIS_MAX_MODELS."
                )
            self._creating.add(model_id)

    def peek(self, model_id: str) -> Record | None:
        """The model's latest committed version, if it is in memory."""
        slot = self.slots.get(model_id)
        if slot is None:
            return None
        slot.used = self.now
        return slot.head.record

    async def read(self, model_id: str, min_version: int = 0) -> Record:
        record = self.peek(model_id) or existing(model_id, await self.refresh(model_id))
        deadline = time.monotonic() + _VERSION_WAIT
        while record.version < min_version:
            if time.monotonic() > deadline:
                detail = f"{model_id!r} is at version {record.version}, and did not reach {min_version} in time."
                raise Unavailable(detail, code="version_not_reached")
            record = existing(model_id, await self.refresh(model_id))
            await asyncio.sleep(0.05 if record.version < min_version else 0)
        return record

    async def refresh(self, model_id: str) -> Head:
        """Load the model, or what it lacks, from the journal."""
        slot = self._slot(model_id)
        slot.behind |= self.journal.shared
        await self.submit(model_id, _Refresh())
        return slot.head

    def submit(self, model_id: str, change: Change[T]) -> asyncio.Future[T]:
        """The change's result, once it is durable and visible."""
        slot = self.slots.get(model_id) or self._slot(model_id)
        future: asyncio.Future[T] = self._loop.create_future()
        slot.queue.append((change, future))
        if not slot.busy:
            slot.busy = True
            self._free.append(slot)
            self._schedule()
        return future

    async def close(self) -> None:
        """Finish what has been submitted, and close the journal."""
        while any(slot.busy for slot in self.slots.values()):
            await asyncio.sleep(0.01)
        self._committer.shutdown()
        self.journal.close()

    def _slot(self, model_id: str) -> Slot:
        slot = self.slots.setdefault(model_id, Slot(model_id))
        slot.used = self.now
        return slot

    def _schedule(self) -> None:
        if not (self._scheduled or self._committing):
            self._scheduled = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        """Draft every free slot's changes, and start a commit. While that runs, the next ones gather."""
        self._scheduled = False
        free, self._free = self._free, []
        for slot in free:
            waiting, slot.queue = slot.queue, []
            record = slot.head.record
            if (
                slot.behind
                or record is None
                or slot.head.snapshot_bytes > _LONG_SNAPSHOT
                or (sum(change.work(record) for change, _ in waiting) > LONG_WORK)
            ):
                self._spawn(self._prepare_off_loop(slot, waiting))
            else:
                self._stage(self._prepare(slot, waiting))
        if self._prepared:
            prepared, self._prepared, self._committing = self._prepared, [], True
            self._committer.submit(self._commit, prepared)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _prepare_off_loop(self, slot: Slot, waiting: _Waiting) -> None:
        try:
            if slot.behind:
                slot.behind = False
                slot.head = await off_loop(catch_up, self.journal, slot.id, slot.head, self.settings.limits)
        except Exception as error:
            slot.behind = True
            self._finish(slot, waiting, [error] * len(waiting))
        else:
            self._stage(await off_loop(self._prepare, slot, waiting))
            self._schedule()

    def _prepare(self, slot: Slot, waiting: _Waiting) -> _Prepared:
        draft = Draft(slot.id, slot.head, self)
        results = apply_all(draft, [change for change, _ in waiting])
        try:
            return _Prepared(slot, waiting, results, *draft.write())
        except Exception as error:
            unchanged = Draft(slot.id, slot.head, self)
            return _Prepared(slot, waiting, [error] * len(waiting), *unchanged.write())

    def _stage(self, prepared: _Prepared) -> None:
        slot, waiting, results, write, head = prepared
        # Among replicas even a refusal must be checked, since it may rest on a version that is out of date.
        fenced = self.journal.shared and not all(type(change) is _Refresh for change, _ in waiting)
        if head is not slot.head or write.items or fenced:
            self._prepared.append(prepared)
        else:
            self._finish(slot, waiting, results)

    def _commit(self, prepared: list[_Prepared]) -> None:
        outcome: set[str] | Exception
        try:
            outcome = self.journal.commit([each.write for each in prepared])
        except Exception as error:
            outcome = error
        self._loop.call_soon_threadsafe(self._publish, prepared, outcome)

    def _publish(self, prepared: list[_Prepared], outcome: set[str] | Exception) -> None:
        self._committing = False
        if isinstance(outcome, Exception):
            logs.event(
                "commit_failed", logging.ERROR, outcome, code=outcome.code if isinstance(outcome, VermisError) else None
            )
        else:
            self.commits += 1
        for slot, waiting, results, write, head in prepared:
            if isinstance(outcome, Exception):
                # A commit that fails at its last step may yet have happened.
                slot.behind = True
                self._finish(slot, waiting, [outcome] * len(waiting))
            elif slot.id in outcome:
                slot.behind, slot.queue = True, waiting + slot.queue
                self._free.append(slot)
            else:
                self.count += (write.uid is None) - (write.new_uid is None)
                slot.head = head
                self._finish(slot, waiting, results)
        if self._free or self._prepared:
            self._schedule()

    def _finish(self, slot: Slot, waiting: _Waiting, results: list[Any]) -> None:
        for (_, future), result in zip(waiting, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
        if self._creating:
            with self._room:
                self._creating.discard(slot.id)
        if slot.queue:
            self._free.append(slot)
            self._schedule()
            return
        slot.busy = False
        if slot.head.uid is None:
            del self.slots[slot.id]
