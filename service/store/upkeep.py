"""What a store does between requests: windows, expiry, the memory budget, shrinking, snapshots at start and stop."""

import asyncio
import contextlib
import logging
import time

from algorithms.numerics.errors import Unavailable, VermisError
from service import logs
from service.store import fits, sizes
from service.store.journal import DURING_FIT, FIT
from service.store.pending import LABELLED, PENDING
from service.store.store import Store
from service.store.versions import Compact
from service.store.windows import EndWindows
from service.threads import off_loop

_TICK = 0.25
_EXPIRY_INTERVAL = 3_600.0
_SHRINK_INTERVAL, _SHRINK_PAUSE = 1.0, 60.0
_WINDOWS_PAUSE = 5.0
_LONGEST_FIT = 86_400.0
"""Seconds after which a mark is taken for that of a fit which died."""
_OTHERS_FIRST = 2_000_000_000
"""Nanoseconds for which a replica leaves the windows of a model that it does not hold to those that do."""
_PAUSE_A_MODEL, _PAUSE_A_CHANGE = 1e-4, 1e-3
"""Seconds between rounds of measuring, so that those take about 1% of the time. Changes add a second at most."""
_SLICE = 0.002
"""Seconds of measuring between turns of the event loop."""


async def run(store: Store) -> None:
    await asyncio.gather(
        _keep_budget(store), _keep_expiring(store), _keep_shrinking(store), _keep_ending_windows(store)
    )


async def _keep_budget(store: Store) -> None:
    while True:
        changed = await measure(store)
        store.now = time.monotonic()
        evict(store)
        await asyncio.sleep(max(_TICK, _PAUSE_A_MODEL * len(store.slots), min(_PAUSE_A_CHANGE * changed, 1.0)))


async def _keep_expiring(store: Store) -> None:
    started = time.time_ns()
    with contextlib.suppress(Unavailable):
        if await off_loop(store.journal.is_alone):
            await off_loop(fits.forget_own, store.journal, started)
    while True:
        await expire(store)
        await asyncio.sleep(_EXPIRY_INTERVAL)


async def _keep_shrinking(store: Store) -> None:
    while True:
        await asyncio.sleep(_SHRINK_INTERVAL)
        try:
            while await off_loop(store.journal.shrink):
                pass
        except Unavailable:
            await asyncio.sleep(_SHRINK_PAUSE)


async def _keep_ending_windows(store: Store) -> None:
    ending: set[str] = set()
    try:
        await _look_for_windows(store, ending)
    finally:
        # The service is stopping, and the rest can wait for the next start.
        ending.clear()


async def _look_for_windows(store: Store, ending: set[str]) -> None:
    while True:
        asked, now = time.monotonic(), time.time_ns()
        with contextlib.suppress(Unavailable):
            for model_id, end in await off_loop(store.journal.due, now):
                held = not store.journal.shared or ((slot := store.slots.get(model_id)) and not slot.outdated)
                if model_id is not None and model_id not in ending and (held or now - end > _OTHERS_FIRST):
                    ending.add(model_id)
                    store.spawn(_end_windows(store, model_id, ending))
        # A long backlog is slow to look through, and must not keep the journal busy.
        await asyncio.sleep(_TICK + min(10 * (time.monotonic() - asked), 2.0))


async def _end_windows(store: Store, model_id: str, ending: set[str]) -> None:
    try:
        while await store.submit(model_id, EndWindows()) and model_id in ending:
            pass
    except Exception as error:
        code = error.code if isinstance(error, VermisError) else None
        logs.event("windows_delayed", logging.WARNING, error, model=model_id, code=code)
        await asyncio.sleep(_WINDOWS_PAUSE)
    finally:
        ending.discard(model_id)


async def expire(store: Store) -> None:
    """Free the room of pending rows that are past their age. Nothing counts them from that moment on."""
    with contextlib.suppress(Unavailable):
        for kinds, age in ((PENDING, LABELLED), store.settings.max_pending_age), ((FIT, DURING_FIT), _LONGEST_FIT):
            for kind in kinds:
                await off_loop(store.journal.expire, kind, int(max(time.time_ns() - age * 1e9, 0)))


async def measure(store: Store) -> int:
    """Bring the slots' sizes up to date, and count those that had changed."""
    pause, changed = time.monotonic() + _SLICE, 0
    for slot in list(store.slots.values()):
        head = slot.head
        if (which := (head.uid, head.record and head.record.version, head.snapshot_bytes)) != slot.measured:
            if (shape := sizes.shape(head)) not in store.sizes:
                store.sizes[shape] = sizes.measure(head)
            slot.measured, slot.size = which, store.sizes[shape]
            changed += 1
        if time.monotonic() > pause:
            await asyncio.sleep(0)
            pause = time.monotonic() + _SLICE
    return changed


def resident_bytes(store: Store) -> int:
    return sum([slot.size for slot in store.slots.values()])


def evict(store: Store) -> None:
    """Let go of the models that were used longest ago, until the rest fit. The journal has them all."""
    excess = resident_bytes(store) - store.settings.max_resident
    for slot in sorted(store.slots.values(), key=lambda slot: slot.used) if excess > 0 else ():
        if excess > 0 and not (slot.busy or slot.queue) and store.now - slot.used > 2 * _TICK:
            excess -= store.slots.pop(slot.id).size


async def compact(store: Store) -> None:
    """Snapshot every model that has entries, so that no later release has to replay them."""
    with contextlib.suppress(Unavailable):
        if not store.cut_off and await off_loop(store.journal.is_alone):
            ids = await off_loop(store.journal.with_entries)
        else:
            # While others run, a replica answers only for the models that nobody has changed after it.
            ids = [slot.id for slot in store.slots.values() if slot.head.entry_bytes and not slot.outdated]
        for start in range(0, len(ids), 256):
            await asyncio.gather(
                *(store.submit(model_id, Compact()) for model_id in ids[start : start + 256]), return_exceptions=True
            )
