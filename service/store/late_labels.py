"""Rows remembered at prediction, and learned when their targets arrive. They live in the journal, not in memory."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.rows import Label, Rows
from algorithms.model.learning import Served
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Conflict, LimitExceeded, Notice, RowError
from service.formats.merge import form, merge
from service.store import files
from service.store.digests import row_digest
from service.store.draft import Change, Draft
from service.store.journal import Item
from service.store.record import Record, Step

PENDING, LABELLED = "pending", "labelled"
MAX_ID_LENGTH = 256


class _Pending(Struct, array_like=True):
    row: Rows
    served: Served


def _live(draft: Draft, kind: str, ids: Sequence[str]) -> dict[str, Item]:
    oldest = time.time_ns() - draft.settings.max_pending_age * 1e9
    return {name: item for name, item in draft.find(kind, ids).items() if item.created > oldest}


def _trim(draft: Draft, kind: str, added: int) -> None:
    # Finding the oldest costs as much as there are rows, so a long list is trimmed only each 1% or so.
    if random.random() * draft.settings.max_pending < 100 * added:
        draft.keep[kind] = draft.settings.max_pending


def check_ids(ids: Sequence[str]) -> None:
    for row, name in enumerate(ids):
        if len(name) > MAX_ID_LENGTH or "\0" in name:
            raise RowError(f"Its id must be at most {MAX_ID_LENGTH} characters, none of them NUL.", row)


@dataclass
class Remember(Change[None]):
    seen: Record
    blocks: list[tuple[Rows, list[Any]]]
    """Rows with ids, and the scores that they were served."""
    classes: list[Label]

    def apply(self, draft: Draft) -> None:
        draft.same_model(self.seen)
        ids = [name for rows, _ in self.blocks for name in rows.ids or ()]
        if len(ids) > draft.settings.max_pending:
            detail = f"{len(ids):,} ids are more than may be pending. Send fewer, or raise VERMIS_MAX_PENDING."
            raise LimitExceeded(detail)
        check_ids(ids)
        digests = {name: item.note for name, item in _live(draft, PENDING, ids).items()}
        labelled = _live(draft, LABELLED, ids)
        new: dict[str, bytes] = {}
        for rows, scores in self.blocks:
            for index, (name, score) in enumerate(zip(rows.ids or (), scores, strict=True)):
                row = replace(rows[index : index + 1], ids=None, weight=None)
                digest = row_digest(row, 0).hex()
                if digests.setdefault(name, digest) != digest:
                    detail = f"The id {name!r:.80} is pending with other features. Give each row its own id."
                    raise Conflict(detail, code="id_conflict")
                # A retry that arrives after its label must not open the way to learning the row twice.
                if name not in labelled or labelled[name].note != digest:
                    new[name] = files.seal(
                        _Pending(row, Served(score if isinstance(score, list) else [score], self.classes))
                    )
        for name in new.keys() & labelled.keys():
            draft.remove(LABELLED, name)
        for name, body in new.items():
            draft.put(PENDING, name, digests[name], body)
        _trim(draft, PENDING, len(new))


class Labelled(NamedTuple):
    record: Record
    outcomes: list[Floats]
    duplicates: int
    unknown: list[int]
    """Places in the request."""
    notices: list[Notice]


@dataclass
class LearnLabels(Change[Labelled]):
    seen: Record
    targets: Rows
    """Ids, targets and weights, without features."""

    def apply(self, draft: Draft) -> Labelled:
        record, ids = draft.same_model(self.seen), self.targets.ids or []
        check_ids(ids)
        pending, labelled = _live(draft, PENDING, ids), _live(draft, LABELLED, ids)
        found: dict[str, tuple[int, Rows, Served]] = {}
        unknown = []
        for index, name in enumerate(ids):
            if name in pending and name not in found:
                kept, target = files.unseal(pending[name].body, _Pending), self.targets[index : index + 1]
                found[name] = (
                    index,
                    replace(kept.row, y=target.y, labels=target.labels, weight=target.weight),
                    kept.served,
                )
            elif name not in pending and name not in labelled:
                unknown.append(index)
        version, steps, outcomes, notices = record.version + 1, [], [], []
        for _, run in groupby(found.values(), lambda each: form(each[1])):
            places, rows, served = zip(*run, strict=True)
            steps.append(Step(merge(list(rows)), list(served)))
            try:
                record, learned = record.after(steps[-1], version)
            except RowError as error:
                raise RowError(error.detail, places[error.index], code=error.code) from None
            assert learned is not None
            outcomes.append(learned.outcomes)
            notices += learned.notices
        if found:
            draft.advance(record, steps)
            for name in found:
                draft.remove(PENDING, name)
            for name in found:
                draft.put(LABELLED, name, pending[name].note)
            _trim(draft, LABELLED, len(found))
        return Labelled(record, outcomes, len(ids) - len(found) - len(unknown), unknown, notices)
