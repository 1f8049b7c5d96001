"""Changes to a model as a whole: creating, replacing and deleting it, and its checkpoints."""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from algorithms.model.model import Model
from algorithms.numerics.errors import Conflict, LimitExceeded, NotFound
from algorithms.numerics.limits import Limits
from algorithms.specs.spec import Spec
from service.store import files
from service.store.draft import Change, Draft, snapshot
from service.store.journal import Item, Journal
from service.store.record import Record
from service.store.same_spec import as_written, is_same

KEPT_AUTOMATIC = 5
_MAX_UNDONE = 100
"""Restores that a record remembers. Labels that an earlier one undid count as learned."""
AUTOMATIC_PREFIX = "auto-"
_NAMED, _AUTOMATIC = "checkpoint", "automatic"


class Replaced(NamedTuple):
    record: Record
    created: bool
    checkpoint: str | None = None
    """Where the state that was replaced is kept."""


def new_uid() -> str:
    return secrets.token_hex(8)


@dataclass
class Create(Change[Replaced]):
    model: Model
    sent: Spec | None = None
    """Equal models share one spec, so only the request's own says which fields it left out."""

    def apply(self, draft: Draft) -> Replaced:
        sent = self.sent or self.model.spec
        if draft.head.uid is None:
            draft.replace(Record(new_uid(), 0, self.model, written=as_written(sent)))
            return Replaced(draft.record, True)
        if not is_same(sent, draft.record.model.spec, draft.record.written):
            raise Conflict(
                f"{draft.id!r} exists with another spec. Delete it, or choose another ID.", code="model_exists"
            )
        return Replaced(draft.record, False)


@dataclass
class Install(Change[Replaced]):
    """An imported or cloned record. Under a new ID it keeps its version."""

    record: Record
    overwrite: bool

    def apply(self, draft: Draft) -> Replaced:
        if draft.head.uid is None:
            draft.replace(replace(self.record, uid=new_uid(), taught=0, undone=(), promoted=0))
            return Replaced(draft.record, True)
        if not self.overwrite:
            raise Conflict(
                f"{draft.id!r} exists. Choose another ID, or import with ?replace=true.", code="model_exists"
            )
        return _go_back(draft, self.record)


@dataclass
class Restore(Change[Replaced]):
    name: str

    def apply(self, draft: Draft) -> Replaced:
        item = _found(self.name, draft.find(_kind(self.name), [self.name]))
        return _go_back(draft, files.load(item.body, draft.record.uid, draft.settings.limits, trusted=True))


class Delete(Change[None]):
    frees = True

    def apply(self, draft: Draft) -> None:
        if not draft.head.damage:
            _ = draft.record
        draft.replace(None)


class Compact(Change[None]):
    """Replace the model's entries with a snapshot."""

    def apply(self, draft: Draft) -> None:
        if draft.head.record is not None and draft.base.entry_bytes:
            draft.replace(draft.head.record)


@dataclass
class Checkpoint(Change[dict[str, Any]]):
    name: str | None

    def apply(self, draft: Draft) -> dict[str, Any]:
        record = draft.record
        name = self.name or f"v{record.version}"
        if (taken := draft.find(_NAMED, [name]).get(name)) is not None:
            if json.loads(taken.note)["version"] == record.version:
                return describe(taken)
            raise Conflict(
                f"The checkpoint {name!r} exists. Delete it, or choose another name.", code="checkpoint_exists"
            )
        names = draft.listing(_NAMED)
        if len(names) >= draft.settings.max_checkpoints:
            raise LimitExceeded(
                f"The model has {len(names)} checkpoints. Delete some, or raise VERMIS_MAX_CHECKPOINTS."
            )
        return describe(_keep(draft, name))


@dataclass
class DeleteCheckpoint(Change[None]):
    name: str
    frees = True

    def apply(self, draft: Draft) -> None:
        _ = draft.record
        draft.remove(_found(self.name, draft.find(_kind(self.name), [self.name])).kind, self.name)


def checkpoints(journal: Journal, uid: str) -> list[dict[str, Any]]:
    items = journal.listing(uid, _NAMED) + journal.listing(uid, _AUTOMATIC)
    return [describe(item) for item in sorted(items, key=lambda item: item.created)]


def read_checkpoint(journal: Journal, uid: str, name: str, limits: Limits) -> Record:
    return files.load(_found(name, journal.items(uid, _kind(name), [name])).body, uid, limits, trusted=True)


def describe(item: Item) -> dict[str, Any]:
    created = datetime.fromtimestamp(item.created / 1e9, UTC).isoformat(timespec="milliseconds")
    return {"name": item.name, "created": created, "automatic": item.kind == _AUTOMATIC, **json.loads(item.note)}


def _kind(name: str) -> str:
    return _AUTOMATIC if name.startswith(AUTOMATIC_PREFIX) else _NAMED


def _found(name: str, items: dict[str, Item]) -> Item:
    if name not in items:
        raise NotFound(f"The model has no checkpoint {name!r}.", code="checkpoint_not_found")
    return items[name]


def _keep(draft: Draft, name: str) -> Item:
    record = draft.record
    note = json.dumps({"version": record.version, "n_samples": record.model.state.rows})
    return draft.put(_kind(name), name, note, snapshot(record)[0])


def _go_back(draft: Draft, record: Record) -> Replaced:
    """Note which versions this undoes, since the labels learned in those may be taught again."""
    old = draft.record
    version = max(old.version + 1, record.version)
    own = record.uid == old.uid
    undone = (*record.undone[-_MAX_UNDONE:], (record.version, version)) if own else ((-1, version),)
    # The step in `taught` is a gap to a fit that is running, which cannot then go on top.
    return supersede(draft, replace(record, undone=undone, promoted=0, taught=old.taught + 1))


def supersede(draft: Draft, record: Record) -> Replaced:
    """Put a record in the model's place, at a later version, and keep what it replaces."""
    old = draft.record
    kept = _keep(draft, f"{AUTOMATIC_PREFIX}{old.version}")
    draft.keep[_AUTOMATIC] = KEPT_AUTOMATIC
    draft.replace(replace(record, uid=old.uid, version=max(old.version + 1, record.version)))
    return Replaced(draft.record, False, kept.name)
