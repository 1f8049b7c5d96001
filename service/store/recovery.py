"""From the journal back to a record: the snapshot, then each entry learned again."""

import logging
import sys
import threading

from msgspec import Struct
from msgspec.structs import replace

from algorithms.model.config import Config
from algorithms.model.model import Model
from algorithms.model.stored.migration import refuse_later
from algorithms.numerics.errors import InvalidInput, Unavailable, require
from algorithms.numerics.limits import Limits
from service import logs
from service.store import files
from service.store.journal import Journal, Stored
from service.store.record import Record
from service.store.salvage import Salvage

_NO_LIMITS = Limits(sys.maxsize, sys.maxsize, sys.maxsize)
_turn = threading.Lock()
"""Short replays are mostly Python. Side by side they take the GIL from each other at every compiled call."""
_LONGEST_WAIT = 0.05
"""Seconds: enough for all other threads' short replays. A longer one is mostly arithmetic, and is not waited for."""


class Head(Struct):
    """What the journal holds under an ID."""

    uid: str | None = None
    """None if there is no such model."""
    record: Record | None = None
    """None also if the model is damaged."""
    damage: str = ""
    snapshot_bytes: int = 0
    entry_bytes: int = 0
    stamp: int = 0
    """Among replicas, how many writes the model has had."""
    inherited: bool = False
    """The snapshot is an earlier release's, or its entries were not learned as they stand. None may be added."""
    fit_start: int = -1
    """The record's `taught` when the latest fit that is still running began."""


def catch_up(journal: Journal, model_id: str, head: Head, limits: Limits) -> Head:
    """The latest head, read as far as `head` does not have it already."""
    record = head.record
    stored = journal.load(model_id, record.uid if record else None, record.version if record else 0)
    if stored is None:
        return Head()
    has_turn = _turn.acquire(timeout=_LONGEST_WAIT)
    try:
        return replace(_replay(model_id, stored, head, limits), stamp=stored.stamp, fit_start=stored.fit_start)
    except MemoryError:
        raise
    except Exception as error:
        logs.event("model_damaged", logging.ERROR, error, model=model_id)
        damage = error.detail if isinstance(error, InvalidInput) else "It cannot be replayed."
        return Head(stored.uid, damage=damage, stamp=stored.stamp)
    finally:
        if has_turn:
            _turn.release()


def damaged(model_id: str, head: Head) -> Unavailable:
    return Unavailable(
        f"The stored record of {model_id!r} cannot be read, and is left as it is. {head.damage} "
        "Clone one of its checkpoints to a new ID, restore the data folder from a backup, or delete the model.",
        code="model_damaged",
    )


def _replay(model_id: str, stored: Stored, head: Head, limits: Limits) -> Head:
    if stored.snapshot is not None:
        loaded, inherited = files.load_dated(stored.snapshot, stored.uid, limits, trusted=True)
        head = Head(stored.uid, loaded, "", len(stored.snapshot), inherited=inherited)
    record = head.record
    require(record is not None and record.uid == stored.uid, "its snapshot is missing")
    assert record is not None
    if not stored.entries:
        return head
    # These rows were accepted once, so a limit that has been lowered since must not refuse them.
    config = record.model.config
    record = replace(record, model=Model(Config(config.spec, _NO_LIMITS, record.model.state.l2), record.model.state))
    salvage = Salvage()
    for version, body in stored.entries:
        entry = files.unseal(body, files.Entry)
        require(entry.follows == record.version, f"the entry before version {version} is missing")
        refuse_later(entry.revision, config.rule.revision)
        for step in entry.steps:
            record = salvage.after(record, step, version)
    if notices := salvage.notices():
        counts = {"partial": salvage.partial, "left_out": salvage.left_out}
        logs.event("unlearned_rows", logging.WARNING, None, model=model_id, **counts)
    record = replace(record, model=Model(config, record.model.state), notices=(*record.notices, *notices))
    entry_bytes = head.entry_bytes + sum(len(body) for _, body in stored.entries)
    return replace(head, record=record, entry_bytes=entry_bytes, inherited=head.inherited or bool(notices))
