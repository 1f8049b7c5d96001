"""From the journal back to a record: the snapshot, then each entry learned again."""

import logging
import sys

from msgspec import Struct
from msgspec.structs import replace

from algorithms.model.config import Config
from algorithms.model.migration import refuse_later
from algorithms.model.model import Model
from algorithms.numerics.errors import InvalidInput, Unavailable, require
from algorithms.numerics.limits import Limits
from service import logs
from service.store import files
from service.store.journal import Journal, Stored
from service.store.record import Record

_NO_LIMITS = Limits(sys.maxsize, sys.maxsize, sys.maxsize)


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


def catch_up(journal: Journal, model_id: str, head: Head, limits: Limits) -> Head:
    """The latest head, read as far as `head` does not have it already."""
    record = head.record
    stored = journal.load(model_id, record.uid if record else None, record.version if record else 0)
    if stored is None:
        return Head()
    try:
        return replace(_replay(stored, head, limits), stamp=stored.stamp)
    except MemoryError:
        raise
    except Exception as error:
        logs.event("model_damaged", logging.ERROR, error, model=model_id)
        damage = error.detail if isinstance(error, InvalidInput) else "It cannot be replayed."
        return Head(stored.uid, damage=damage, stamp=stored.stamp)


def damaged(model_id: str, head: Head) -> Unavailable:
    return Unavailable(
        f"The stored record of {model_id!r} cannot be read, and is left as it is. {head.damage} "
        "Clone one of its checkpoints to a new ID, restore the data folder from a backup, or delete the model.",
        code="model_damaged",
    )


def _replay(stored: Stored, head: Head, limits: Limits) -> Head:
    if stored.snapshot is not None:
        head = Head(stored.uid, files.load(stored.snapshot, stored.uid, limits, trusted=True), "", len(stored.snapshot))
    record = head.record
    require(record is not None and record.uid == stored.uid, "its snapshot is missing")
    assert record is not None
    if not stored.entries:
        return head
    # These rows were accepted once, so a limit that has been lowered since must not refuse them.
    config = record.model.config
    record = replace(record, model=Model(Config(config.spec, _NO_LIMITS, record.model.state.l2), record.model.state))
    for version, body in stored.entries:
        entry = files.unseal(body, files.Entry)
        require(entry.follows == record.version, f"the entry before version {version} is missing")
        refuse_later(entry.revision, config.rule.revision)
        for step in entry.steps:
            record, _ = record.after(step, version)
    record = replace(record, model=Model(config, record.model.state))
    return replace(head, record=record, entry_bytes=head.entry_bytes + sum(len(body) for _, body in stored.entries))
