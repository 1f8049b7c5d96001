"""Models in memory, each with one writer, and the queue through which their changes share commits.

A change waits in its model's slot. When the slot is free, all that wait are applied to one draft, and all drafts
that are ready share one journal transaction. Only then are the new heads published and the replies sent.
Readers take a slot's head and never wait, unless another replica is known to have a later one.

Among replicas a write may turn out to be stale. Its slot then catches up, and its changes are applied again.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from algorithms.numerics.errors import Conflict, LimitExceeded, Unavailable, VermisError
from service import logs
from service.settings import Settings
from service.store.draft import Change, Draft, existing
from service.store.journal import Journal, Write
from service.store.learning import apply_all
from service.store.record import Record
from service.store.recovery import Head, catch_up
from service.store.versions import Compact
from service.threads import is_long, off_loop

T = TypeVar("T")

_Waiting: TypeAlias = list[tuple[Change[Any], asyncio.Future[Any]]]

_LONG_SNAPSHOT = 1 << 20
_SMALL_WRITE = 1 << 16
_GATHERING_TURNS = 3
_FEW, _GROUP = 8, 32
"""The most models in a commit on the loop, and the most that are drafted in one turn of it."""
_VERSION_WAIT = 5.0
_LONGEST_PAUSE, _LEAST_PATIENCE, _MOST_PATIENCE = 0.05, 0.5, 120.0


def cut_off() -> Unavailable:
    return Unavailable(
        "This replica is cut off from its database, so nothing changed. Send it again, here or to another replica.",
        code="database_unavailable",
    )


class Slot:
    __slots__ = ("afresh", "behind", "busy", "head", "id", "measured", "outdated", "queue", "since", "size", "used")

    def __init__(self, model_id: str) -> None:
        self.id = model_id
        self.head = Head()
        self.behind = True
        """The journal may hold more than `head`, so the writer reads it first."""
        self.outdated = False
        """Another replica has changed the model, so readers too wait for that."""
        self.afresh = False
        """The journal may have gone back, so `head` is no place to go on from."""
        self.since = 0
        """When the changes that wait were first tried, if they were stale."""
        self.busy = False
        self.queue: _Waiting = []
        self.used = 0.0
        self.size = 0
        self.measured: Hashable = None
        """Tells apart the head whose bytes `size` gives."""


class _Prepared(Struct):
    slot: Slot
    waiting: _Waiting
    results: list[Any]
    """For each change, what it returned or raised."""
    write: Write
    head: Head
    postponed: _Waiting = []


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
        self.sizes: dict[Hashable, int] = {}
        """A model's bytes in memory, by its `sizes.shape`."""
        self.now = time.monotonic()
        """A coarse clock, which upkeep winds."""
        self.trusted_until = 0.0
        """Among replicas, until when the heads that are not outdated are known to be recent enough to read."""
        self.cut_off = False
        self._shared = journal.shared
        self._room = threading.Lock()
        self._creating: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._free: list[Slot] = []
        self._prepared: list[_Prepared] = []
        self._committing = self._scheduled = False
        self._arrivals = self._turns = 0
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

    def is_current(self) -> bool:
        """Whether what is in memory is known to be less than a second behind."""
        return not self._shared or (not self.cut_off and time.monotonic() < self.trusted_until)

    def outdate(self, ids: list[str] | None) -> None:
        """Note that other replicas have changed these models; or with None, that anything may have happened."""
        for slot in self.slots.values() if ids is None else filter(None, map(self.slots.get, ids)):
            slot.behind = slot.outdated = True
            slot.afresh |= ids is None

    def peek(self, model_id: str) -> Record | None:
        """The model's latest committed version, if it is in memory."""
        slot = self.slots.get(model_id)
        if slot is None or (self._shared and (slot.outdated or not (self.cut_off or self.is_current()))):
            return None
        slot.used = self.now
        return slot.head.record

    async def read(self, model_id: str, min_version: int = 0) -> Record:
        try:
            record = self.peek(model_id) or existing(model_id, await self.refresh(model_id))
        except Unavailable:
            # A read that was waiting when the database was lost is answered as later ones are.
            if (held := self.peek(model_id)) is None:
                raise
            record = held
        deadline = time.monotonic() + _VERSION_WAIT
        while record.version < min_version:
            if time.monotonic() > deadline:
                detail = f"{model_id!r} is at version {record.version}, and did not reach {min_version} in time."
                raise Conflict(detail, code="version_not_reached")
            record = existing(model_id, await self.refresh(model_id))
            await asyncio.sleep(0.05 if record.version < min_version else 0)
        return record

    async def refresh(self, model_id: str) -> Head:
        """Load the model, or what it lacks, from the journal."""
        slot = self._slot(model_id)
        slot.behind |= self._shared
        await self.submit(model_id, _Refresh())
        if slot.head.inherited and slot.head.entry_bytes:
            # An earlier release's rows are learned once, here, and other replicas and later starts take the result.
            with contextlib.suppress(VermisError):
                await self.submit(model_id, Compact())
        return slot.head

    def submit(self, model_id: str, change: Change[T]) -> asyncio.Future[T]:
        """The change's result, once it is durable and visible."""
        slot = self.slots.get(model_id) or self._slot(model_id)
        future: asyncio.Future[T] = self._loop.create_future()
        slot.queue.append((change, future))
        self._arrivals += slot.busy
        if not slot.busy:
            slot.busy, slot.used = True, self.now
            self._free.append(slot)
            self._schedule()
        return future

    def submit_with_next(self, model_id: str, change: Change[T]) -> asyncio.Future[T]:
        """As `submit`, but it waits for the model's next change, and goes just before that in the same commit."""
        future: asyncio.Future[T] = self._loop.create_future()
        self._slot(model_id).queue.append((change, future))
        return future

    async def drain(self) -> None:
        """Finish what has been submitted."""
        while any(slot.busy for slot in self.slots.values()):
            await asyncio.sleep(0.01)

    def close(self) -> None:
        self._committer.shutdown()
        self.journal.close()

    def _slot(self, model_id: str) -> Slot:
        slot = self.slots.setdefault(model_id, Slot(model_id))
        slot.used = self.now
        return slot

    def _schedule(self) -> None:
        if not self._scheduled and (not self._committing or len(self._free) >= _GROUP):
            self._scheduled = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        """Draft free slots' changes, and start a commit. While that runs, the next ones gather.

        Many slots go in groups, so that one group is drafted while another is written.
        """
        if self._arrivals > 1 and self._turns < _GATHERING_TURNS:
            # Requests for one model are pouring in, and another turn of the loop makes their block larger.
            self._arrivals, self._turns = 0, self._turns + 1
            self._loop.call_soon(self._loop.call_soon, self._pump)
            return
        self._scheduled, self._arrivals, self._turns = False, 0, 0
        free, self._free = self._free[:_GROUP], self._free[_GROUP:]
        for slot in free:
            waiting, slot.queue = slot.queue, []
            record = slot.head.record
            if self.cut_off:
                self._finish(slot, waiting, _for_each(cut_off(), waiting))
            elif (
                slot.behind
                or record is None
                or slot.head.snapshot_bytes > _LONG_SNAPSHOT
                or is_long(sum([change.work(record) for change, _ in waiting]))
            ):
                self.spawn(self._prepare_off_loop(slot, waiting))
            else:
                self._stage(self._prepare(slot, waiting))
        if self.cut_off:
            for each in self._prepared:
                self._finish(each.slot, each.waiting, _for_each(cut_off(), each.waiting))
            self._prepared = []
        elif self._prepared and not self._committing:
            prepared, self._prepared, self._committing = self._prepared, [], True
            if freeing := [each for each in prepared if each.write.frees]:
                # On a full disk the others would take these down with them.
                prepared, self._prepared = freeing, [each for each in prepared if not each.write.frees]
            if len(prepared) <= _FEW and self.journal.is_quick() and all(_is_small(each.write) for each in prepared):
                self._publish(prepared, self._commit(prepared))
            else:
                self._committer.submit(self._commit_off_loop, prepared)
        if self._free:
            self._schedule()

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _prepare_off_loop(self, slot: Slot, waiting: _Waiting) -> None:
        try:
            if slot.behind:
                await self._catch_up(slot)
        except Exception as error:
            return self._finish(slot, waiting, _for_each(error, waiting))
        for change, future in waiting:
            if type(change) is _Refresh and not future.cancelled():
                future.set_result(None)
        if not (waiting := [each for each in waiting if type(each[0]) is not _Refresh]):
            return self._finish(slot, [], [])
        self._stage(await off_loop(self._prepare, slot, waiting))
        return self._schedule()

    async def _catch_up(self, slot: Slot) -> None:
        afresh, slot.afresh, slot.behind = slot.afresh, False, False
        try:
            start = Head() if afresh else slot.head
            slot.head = await off_loop(catch_up, self.journal, slot.id, start, self.settings.limits)
        except Exception:
            slot.behind, slot.afresh = True, slot.afresh or afresh
            raise
        slot.outdated &= slot.behind

    def _prepare(self, slot: Slot, waiting: _Waiting) -> _Prepared:
        changes = [change for change, _ in waiting]
        if len(changes) > 1 and any(frees := [change.frees for change in changes]):
            count = max(frees.index(True), 1)
            first = self._prepare(slot, waiting[:count])
            return replace(first, postponed=first.postponed + waiting[count:])
        draft = Draft(slot.id, slot.head, self)
        draft.frees = changes[0].frees
        try:
            results = apply_all(draft, changes)
            return _Prepared(slot, waiting, results, *draft.write())
        except Exception as error:
            if len(waiting) > 1:
                # Whose fault it is shows only when they go one at a time.
                return replace(self._prepare(slot, waiting[:1]), postponed=waiting[1:])
            unchanged = Draft(slot.id, slot.head, self)
            return _Prepared(slot, waiting, _for_each(error, waiting), *unchanged.write())

    def _stage(self, prepared: _Prepared) -> None:
        slot, waiting, results, write, head, postponed = astuple(prepared)
        slot.queue[:0] = postponed
        changed = head is not slot.head or bool(write.items)
        if self._shared:
            # Even a refusal must be checked, since it may rest on a version that is out of date.
            now = time.time_ns()
            slot.since = write.since = slot.since or now
            write.patience = min(_LEAST_PATIENCE + 2e-9 * max(now - slot.since, 0), _MOST_PATIENCE)
            write.stamp = slot.head.stamp
            write.new_stamp = write.stamp + changed if write.uid == write.new_uid else 0
            self._prepared.append(replace(prepared, head=replace(head, stamp=write.new_stamp)))
        elif changed:
            self._prepared.append(prepared)
        else:
            self._finish(slot, waiting, results)

    def _commit(self, prepared: list[_Prepared]) -> set[str] | Exception:
        try:
            return self.journal.commit([each.write for each in prepared])
        except Exception as error:
            return error

    def _commit_off_loop(self, prepared: list[_Prepared]) -> None:
        self._loop.call_soon_threadsafe(self._publish, prepared, self._commit(prepared))

    def _publish(self, prepared: list[_Prepared], outcome: set[str] | Exception) -> None:
        self._committing = False
        if isinstance(outcome, Exception):
            logs.event(
                "commit_failed", logging.ERROR, outcome, code=outcome.code if isinstance(outcome, VermisError) else None
            )
        else:
            self.commits += 1
        for slot, waiting, results, write, head, _ in map(astuple, prepared):
            if isinstance(outcome, Exception):
                # A commit that fails at its last step may yet have happened.
                slot.behind = True
                slot.outdated |= isinstance(outcome, Unavailable) and outcome.code == "commit_unknown"
                self._finish(slot, waiting, _for_each(outcome, waiting))
            elif slot.id in outcome:
                slot.behind, slot.queue = True, waiting + slot.queue
                # The longer it has been kept waiting, the less often it asks.
                self._loop.call_later(min(1e-10 * (time.time_ns() - slot.since), _LONGEST_PAUSE), self._retry, slot)
            else:
                self.count += (write.uid is None) - (write.new_uid is None)
                slot.head = head
                self._finish(slot, waiting, results)
        if self._free or self._prepared:
            self._schedule()

    def _retry(self, slot: Slot) -> None:
        self._free.append(slot)
        self._schedule()

    def _finish(self, slot: Slot, waiting: _Waiting, results: list[Any]) -> None:
        slot.since = 0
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


def _is_small(write: Write) -> bool:
    if write.uid not in (None, write.new_uid) or write.items or write.frees:
        return False
    return len(write.snapshot or write.entry or b"") < _SMALL_WRITE


def _for_each(error: Exception, waiting: _Waiting) -> list[Any]:
    """A request adds its own counts to the error that it gets, so no two may share one."""
    if isinstance(error, Unavailable):
        return [Unavailable(error.detail, code=error.code) for _ in waiting]
    return [error] * len(waiting)
