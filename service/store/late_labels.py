"""Rows remembered at prediction, and learned when their targets arrive. They live in the journal, not in memory."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, cast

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
from service.store.run import MAX_CAUSES, Run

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
        record = draft.same_model(self.seen)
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
                done = labelled.get(name)
                if done is None or not done.note.startswith(digest) or not (done.body or _is_learned(record, done)):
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
    skipped: int
    causes: list[RowError]


@dataclass
class LearnLabels(Change[Labelled]):
    seen: Record
    targets: list[Rows | RowError]
    """For each label, a row with its id, target and weight and no features; or why it cannot be read."""
    skip: bool = False

    def apply(self, draft: Draft) -> Labelled:
        record = draft.same_model(self.seen)
        ids = {place: rows.ids[0] for place, rows in enumerate(self.targets) if isinstance(rows, Rows) and rows.ids}
        pending, labelled = (_live(draft, kind, list(ids.values())) for kind in (PENDING, LABELLED))
        pending |= {name: item for name, item in labelled.items() if item.body and not _is_learned(record, item)}
        found: dict[str, int] = {}
        unknown, duplicates = [], 0
        for place, name in ids.items():
            if name in pending and name not in found:
                found[name] = place
            elif name in found or (name in labelled and _is_learned(record, labelled[name])):
                duplicates += 1
            else:
                unknown.append(place)
        places = list(found.values())
        run = Run(record, self.skip)
        teach(run, [_with_target(pending[name], cast(Rows, self.targets[place])) for name, place in found.items()])
        if run.error is not None:
            raise run.error.shifted(places[run.error.index] - run.error.index)
        if run.learned:
            draft.advance(run.record, run.steps)
            # A row that was skipped stays pending, so that its label can be put right.
            skipped = set(run.skipped)
            mark_learned(draft, [pending[name] for index, name in enumerate(found) if index not in skipped])
        unread = [each for each in self.targets if isinstance(each, RowError)]
        causes = unread + [cause.shifted(places[cause.index] - cause.index) for cause in run.causes]
        causes = sorted(causes, key=lambda cause: cause.index)[:MAX_CAUSES]
        return Labelled(
            run.record, run.outcomes, duplicates, unknown, run.notices, len(unread) + len(run.skipped), causes
        )


def _with_target(item: Item, target: Rows) -> _Pending:
    kept = files.unseal(item.body, _Pending)
    return replace(kept, row=replace(kept.row, y=target.y, labels=target.labels, weight=target.weight))


def teach(run: Run, remembered: list[_Pending]) -> None:
    """Learn rows that have their targets, in order and in as few blocks as their forms allow."""
    for _, alike in groupby(remembered, lambda each: form(each.row)):
        some = list(alike)
        run.learn(Step(merge([each.row for each in some]), [each.served for each in some]))


def mark_learned(draft: Draft, items: list[Item]) -> None:
    """The row is kept, and the note gains the version that learned it, so that a restore can make it pending again."""
    for item in items:
        if item.kind != LABELLED:
            draft.remove(item.kind, item.name)
    for item in items:
        draft.put(LABELLED, item.name, f"{item.note} {draft.record.version}", item.body)
    _trim(draft, LABELLED, len(items))


def _is_learned(record: Record, item: Item) -> bool:
    # The first release noted no version, so any restore may have undone its labels.
    versions = item.note.split()[1:]
    return any(record.includes(int(version)) for version in versions) if versions else not record.undone
