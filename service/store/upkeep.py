"""What a store does between requests: expiry, the memory budget, shrinking, and snapshots at start and stop."""

import asyncio
import contextlib
import time

from algorithms.numerics.errors import Unavailable
from service.store import fits, sizes
from service.store.journal import DURING_FIT, FIT
from service.store.late_labels import LABELLED, PENDING
from service.store.store import Store
from service.store.versions import Compact
from service.threads import off_loop

_TICK = 0.25
_EXPIRY_INTERVAL = 3_600.0
_SHRINK_INTERVAL, _SHRINK_PAUSE = 1.0, 60.0
_LONGEST_FIT = 86_400.0
"""Seconds after which a mark is taken for that of a fit which died."""
_SLICE = 0.002
"""Seconds of measuring between turns of the event loop."""


async def run(store: Store) -> None:
    await asyncio.gather(_keep_budget(store), _keep_expiring(store), _keep_shrinking(store))


async def _keep_budget(store: Store) -> None:
    while True:
        await measure(store)
        store.now = time.monotonic()
        evict(store)
        await asyncio.sleep(max(_TICK, len(store.slots) / 10_000))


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


async def expire(store: Store) -> None:
    """Free the room of pending rows that are past their age. Nothing counts them from that moment on."""
    with contextlib.suppress(Unavailable):
        for kinds, age in ((PENDING, LABELLED), store.settings.max_pending_age), ((FIT, DURING_FIT), _LONGEST_FIT):
            for kind in kinds:
                await off_loop(store.journal.expire, kind, int(max(time.time_ns() - age * 1e9, 0)))


async def measure(store: Store) -> None:
    pause = time.monotonic() + _SLICE
    for slot in list(store.slots.values()):
        if (shape := sizes.shape(slot.head)) != slot.shape:
            if shape not in store.sizes:
                store.sizes[shape] = sizes.measure(slot.head)
            slot.shape, slot.size = shape, store.sizes[shape]
        if time.monotonic() > pause:
            await asyncio.sleep(0)
            pause = time.monotonic() + _SLICE


def resident_bytes(store: Store) -> int:
    return sum([slot.size for slot in store.slots.values()])


def evict(store: Store) -> None:
    """Let go of the models that were used longest ago, until the rest fit. The journal has them all."""
    excess = resident_bytes(store) - store.settings.max_resident
    for slot in sorted(store.slots.values(), key=lambda slot: slot.used) if excess > 0 else ():
        if excess > 0 and not slot.busy and store.now - slot.used > 2 * _TICK:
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
