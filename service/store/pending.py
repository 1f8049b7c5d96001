"""Rows that `predict` remembered. They are items in the journal, and are not held in memory.

A row is PENDING until its label comes or, under a window, WAITING until that ends. Then it is LABELLED, so that a
repeated label is known. An item's note is the row's digest, followed by HELD or DEFAULTED under a window, and otherwise
by the versions that learned it. A WAITING item is dated by the end of its window. Without a window the row itself is
kept to the end, so UNDIGESTED stands for its digest, which is worked out only if its id comes again.
"""

import functools
import random
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any, cast

import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace

from algorithms.data.merge import form, merge
from algorithms.data.rows import Label, Rows
from algorithms.model.learning import Served
from algorithms.model.stored import codec
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import Link
from service.store import files
from service.store.digests import row_digest
from service.store.draft import Draft
from service.store.journal import WAITING, Item
from service.store.record import Record, Step
from service.store.run import Run

PENDING, LABELLED = "pending", "labelled"
HELD, DEFAULTED, UNDIGESTED = "+", "-", "?"
MAX_ID_LENGTH = 256


class Pending(Struct, array_like=True):
    row: Rows
    served: Served
    """A classifier's scores, or a regression's predictions."""
    default: Label | list[float] | None = None
    """Under a window. A row keeps its own, as it does its end, whatever becomes of the spec."""
    unserved: dict[str, Served] = {}
    """The challengers' scores, by their keys."""

    def with_target(self, target: Rows) -> "Pending":
        return replace(self, row=replace(self.row, y=target.y, labels=target.labels, weight=target.weight))


class _StoredRow(Rows):
    names: Raw  # type: ignore[assignment]


class _StoredPending(Pending):
    row: _StoredRow


def opened(item: Item) -> Pending:
    """Its names are decoded once for all the rows that have them, since they are most of the work on a wide row."""
    kept: Any = files.unseal(item.body, _StoredPending)
    kept.row.names = _names(bytes(kept.row.names))
    return cast(Pending, kept)


@functools.lru_cache(1)
def _names(packed: bytes) -> tuple[str, ...]:
    return codec.unpack(packed, tuple[str, ...])


def digest_of(item: Item) -> str:
    digest = item.note.partition(" ")[0].rstrip(HELD + DEFAULTED)
    return row_digest(opened(item).row, 0).hex() if digest == UNDIGESTED else digest


def check_ids(ids: Sequence[str]) -> None:
    for row, name in enumerate(ids):
        if len(name) > MAX_ID_LENGTH or "\0" in name:
            raise RowError(f"Its id must be at most {MAX_ID_LENGTH} characters, none of them NUL.", row)


def remembered(draft: Draft, ids: Sequence[str]) -> dict[str, Item]:
    """The rows that have these ids. A row in its window never expires."""
    oldest = time.time_ns() - draft.settings.max_pending_age * 1e9
    found = draft.find_among((LABELLED, PENDING, WAITING), ids)
    return {item.name: item for item in found if item.created > oldest or item.kind == WAITING}


def is_time_to_trim(draft: Draft, added: int) -> bool:
    # Finding the oldest costs as much as there are rows, so a long list is trimmed only each 1% or so.
    return random.random() * draft.settings.max_pending < 100 * added


def teach(run: Run, pending: list[Pending]) -> None:
    """Learn rows that have their targets, in order and in as few blocks as their forms allow."""
    for _, alike in groupby(pending, lambda each: (form(each.row), tuple(each.unserved))):
        some = list(alike)
        rows = merge([each.row for each in some])
        if (rows.labels is None) == run.record.model.config.family.classifies:
            # An import has put a regression in a classifier's place, or the reverse.
            run.fail_all(
                len(some), RowError("Its target is not of the kind that the model learns.", code="wrong_target")
            )
        else:
            unserved = {key: [each.unserved[key] for each in some] for key in some[0].unserved}
            run.learn(Step(rows, _as_scores(run.record, some), unserved=unserved))


def _as_scores(record: Record, pending: list[Pending]) -> list[Served]:
    family = record.model.config.family
    if family.classifies or family.link is Link.IDENTITY:
        return [each.served for each in pending]
    return [Served(family.link.score(np.array(each.served.scores)).tolist()) for each in pending]


def mark_learned(draft: Draft, items: list[Item]) -> None:
    """Without a window the row is kept, with the version that learned it, so a restore can make it pending again."""
    for item in items:
        if item.kind != LABELLED:
            draft.remove(item.kind, item.name)
    for item in items:
        if item.note.endswith((HELD, DEFAULTED)):
            draft.put(LABELLED, item.name, item.note)
        else:
            draft.put(LABELLED, item.name, f"{item.note} {draft.record.version}", item.body)
    if is_time_to_trim(draft, len(items)):
        draft.keep[LABELLED] = draft.settings.max_pending


def is_learned(record: Record, item: Item) -> bool:
    """Of a LABELLED row. One whose window has ended is never opened again: only its labels would come back."""
    if item.note.endswith((HELD, DEFAULTED)):
        return True
    # The first release noted no version, so any restore may have undone its labels.
    versions = item.note.split()[1:]
    return any(record.includes(int(version)) for version in versions) if versions else not record.undone
