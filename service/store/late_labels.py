"""Remembering rows at prediction, and taking their labels when those arrive."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Label, Rows
from algorithms.model.learning import Served
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Conflict, LimitExceeded, Notice, RowError
from service.store import files, windows
from service.store.digests import row_digest
from service.store.draft import Change, Draft
from service.store.journal import WAITING, Item
from service.store.pending import (
    DEFAULTED,
    HELD,
    LABELLED,
    PENDING,
    UNDIGESTED,
    Pending,
    check_ids,
    digest_of,
    is_learned,
    is_time_to_trim,
    mark_learned,
    opened,
    remembered,
    teach,
)
from service.store.record import Record, Step
from service.store.run import MAX_CAUSES, Run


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
        found = remembered(draft, ids)
        labelled = {name: item for name, item in found.items() if item.kind == LABELLED}
        open_rows = {name: item for name, item in found.items() if item.kind != LABELLED}
        digests = {name: digest_of(item) for name, item in open_rows.items()}
        repeated = found.keys() | {name for name, count in Counter(ids).items() if count > 1}
        window, default = record.model.spec.labels, _default(record)
        new: dict[str, bytes] = {}
        for rows, scores in self.blocks:
            # By the version that was served, so that the challengers know no more than the live model did.
            others = {each.standing.key: each.would_serve(rows) for each in self.seen.challengers.values()}
            bare = replace(rows, ids=None, weight=None)
            for index, (name, score) in enumerate(zip(rows.ids or (), scores, strict=True)):
                row = bare[index : index + 1]
                digest = row_digest(row, 0).hex() if window or name in repeated else UNDIGESTED
                if digests.setdefault(name, digest) != digest:
                    detail = f"The id {name!r:.80} is pending with other features. Give each row its own id."
                    raise Conflict(detail, code="id_conflict")
                # A retry must not move its window, nor open the way to learning the row twice.
                if (same := open_rows.get(name)) is not None and (window or same.kind == WAITING):
                    continue
                done = labelled.get(name)
                if done is None or digest_of(done) != digest or not (done.body or is_learned(record, done)):
                    served = Served(score if isinstance(score, list) else [score], self.classes)
                    unserved = {key: each[index] for key, each in others.items() if each is not None}
                    new[name] = files.seal(Pending(row, served, default, unserved))
        if is_time_to_trim(draft, len(new)):
            if window is None:
                draft.keep[PENDING] = draft.settings.max_pending
            else:
                windows.make_room(draft, len(new))
        for name in new.keys() & labelled.keys():
            draft.remove(LABELLED, name)
        kind, delay = (PENDING, 0.0) if window is None else (WAITING, window.window)
        for name, body in new.items():
            draft.put(kind, name, digests[name], body, delay)


def _default(record: Record) -> Label | list[float] | None:
    """A class, or a list with a regression's targets."""
    spec = record.model.spec
    if spec.labels is None:
        return None
    if spec.loss_family.classifies:
        return spec.labels.default
    return cast(list[float], np.array(spec.labels.default, float, ndmin=1).tolist())


@dataclass
class Labelled:
    """What became of a request's labels. Lists of numbers are places in it."""

    record: Record
    outcomes: list[Floats] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    held: int = 0
    duplicates: int = 0
    skipped: int = 0
    causes: list[RowError] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)
    late: list[int] = field(default_factory=list)


@dataclass
class LearnLabels(Change[Labelled]):
    seen: Record
    targets: list[Rows | RowError | None]
    """For each label, a row with its id, target and weight; or why it cannot be read; or None if it has no target."""
    skip: bool = False

    def apply(self, draft: Draft) -> Labelled:
        record = draft.same_model(self.seen)
        done = Labelled(record, causes=[each for each in self.targets if isinstance(each, RowError)])
        done.skipped = len(done.causes)
        found = self._sort(draft, done)
        # A label that is only held is tried all the same, since its sender can be told of a fault now and not later.
        _, held = self._try(replace(record, challengers={}), [each for each in found if each[1].kind == WAITING], done)
        run, learned = self._try(record, [each for each in found if each[1].kind != WAITING], done)
        for item, kept in held:
            draft.update(item._replace(note=item.note + HELD, body=files.seal(kept)))
        if learned:
            run.step(Step(labels=record.labels.with_labels(kept.row for _, kept in learned)))
            draft.advance(run.record, run.steps)
            mark_learned(draft, [item for item, _ in learned])
        done.record, done.outcomes, done.notices, done.held = run.record, run.outcomes, run.notices, len(held)
        done.causes = sorted(done.causes, key=lambda cause: cause.index)[:MAX_CAUSES]
        return done

    def _sort(self, draft: Draft, done: Labelled) -> list[tuple[int, Item]]:
        """The places of the labels that have a row to go to, with those rows. The others are counted."""
        ids = {place: rows.ids[0] for place, rows in enumerate(self.targets) if isinstance(rows, Rows) and rows.ids}
        items, now = remembered(draft, list(ids.values())), time.time_ns()
        found: dict[str, tuple[int, Item]] = {}
        for place, name in ids.items():
            if (item := items.get(name)) is None:
                done.unknown.append(place)
            elif name in found or item.note.endswith(HELD):
                done.duplicates += 1
            elif item.note.endswith(DEFAULTED) or (item.kind == WAITING and item.created <= now):
                done.late.append(place)
            elif item.kind == LABELLED and is_learned(done.record, item):
                done.duplicates += 1
            elif item.body:
                found[name] = place, item
            else:
                done.unknown.append(place)
        return list(found.values())

    def _try(
        self, record: Record, found: list[tuple[int, Item]], done: Labelled
    ) -> tuple[Run, list[tuple[Item, Pending]]]:
        """Learn these rows, and say which could be. One that is skipped stays open, so its label can be put right."""
        rows = [opened(item).with_target(cast(Rows, self.targets[place])) for place, item in found]
        run = Run(record, self.skip, any_cause=self.skip)
        teach(run, rows)
        causes = [
            cause.shifted(found[cause.index][0] - cause.index) for cause in ([run.error] if run.error else run.causes)
        ]
        if run.error is not None:
            raise causes[0]
        done.causes += causes
        done.skipped += len(skipped := set(run.skipped))
        return run, [(found[index][1], kept) for index, kept in enumerate(rows) if index not in skipped]
