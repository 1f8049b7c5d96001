"""What a store does between requests: expiry, the memory budget, and snapshots at start and stop."""

import asyncio
import contextlib
import time

from algorithms.errors import Unavailable
from service.store.late_labels import LABELLED, PENDING
from service.store.store import Slot, Store
from service.store.versions import Compact
from service.threads import off_loop

_TICK = 0.25
_EXPIRY_INTERVAL = 3_600.0
_OVERHEAD = 6_000
"""A model's bytes in memory beyond its snapshot's, about."""


async def run(store: Store) -> None:
    next_expiry = 0.0
    while True:
        store.now = time.monotonic()
        evict(store)
        if store.now >= next_expiry:
            next_expiry = store.now + _EXPIRY_INTERVAL
            before = time.time_ns() - min(int(store.settings.max_pending_age * 1e9), time.time_ns())
            with contextlib.suppress(Unavailable):
                for kind in (PENDING, LABELLED):
                    await off_loop(store.journal.expire, kind, before)
        await asyncio.sleep(max(_TICK, len(store.slots) / 10_000))


def resident_bytes(store: Store) -> int:
    return sum(map(_size, store.slots.values()))


def evict(store: Store) -> None:
    """Let go of the models that were used longest ago, until the rest fit. The journal has them all."""
    excess = resident_bytes(store) - store.settings.max_resident
    for slot in sorted(store.slots.values(), key=lambda slot: slot.used) if excess > 0 else ():
        if excess > 0 and not slot.busy and store.now - slot.used > 2 * _TICK:
            excess -= _size(store.slots.pop(slot.id))


async def compact(store: Store) -> None:
    """Snapshot every model that has entries, so that no later release has to replay them."""
    with contextlib.suppress(Unavailable):
        ids = await off_loop(store.journal.with_entries)
        # Among replicas, each answers for the models that it holds.
        ids = [model_id for model_id in ids if model_id in store.slots or not store.journal.shared]
        for start in range(0, len(ids), 256):
            await asyncio.gather(
                *(store.submit(model_id, Compact()) for model_id in ids[start : start + 256]), return_exceptions=True
            )


def _size(slot: Slot) -> int:
    return _OVERHEAD + slot.head.snapshot_bytes + min(slot.head.entry_bytes, 1) * 20_000
