"""Ending the windows of remembered predictions. Each row is learned then, so that all labels arrive equally late."""

import time

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Rows, coded
from service.store.draft import Change, Draft
from service.store.journal import WAITING
from service.store.pending import DEFAULTED, HELD, Pending, mark_learned, opened, teach
from service.store.record import Step
from service.store.run import Run

_ROWS_A_COMMIT = 2_000


class EndWindows(Change[int]):
    """Learn some of the rows that are due, and count them. The commit that learns a row also removes it."""

    def apply(self, draft: Draft) -> int:
        return end_windows(draft, time.time_ns(), _ROWS_A_COMMIT)


def make_room(draft: Draft, added: int) -> None:
    """Past the limit the oldest windows end early, since dropping their rows would lose them."""
    uid, room = draft.record.uid, max(draft.settings.max_pending - added, 0)
    if (end := draft.journal.latest_beyond(uid, WAITING, room)) is not None:
        end_windows(draft, end, draft.settings.max_pending)


def end_windows(draft: Draft, until: int, limit: int) -> int:
    record, now = draft.record, time.time_ns()
    items = list(draft.find(WAITING, draft.journal.earliest(record.uid, WAITING, until, limit)).values())
    if not items:
        return 0
    items = [item if item.note.endswith(HELD) else item._replace(note=item.note + DEFAULTED) for item in items]
    run = Run(record, skip=True, any_cause=True)
    teach(run, [_with_default(opened(item)) for item in items])
    skipped, before = set(run.skipped), record.labels
    held = sum(item.note.endswith(HELD) for index, item in enumerate(items) if index not in skipped)
    counts = replace(
        before,
        labelled=before.labelled + held,
        defaulted=before.defaulted + run.learned - held,
        skipped=before.skipped + len(skipped),
        cut_short=before.cut_short + sum(item.created > now for item in items),
        cause=run.last_error.code if run.last_error else before.cause,
    )
    run.step(Step(labels=counts))
    draft.advance(run.record, run.steps)
    mark_learned(draft, items)
    return len(items)


def _with_default(kept: Pending) -> Pending:
    row, default = kept.row, kept.default
    if row.y is not None or row.labels is not None:
        return kept
    if isinstance(default, list):
        return kept.with_target(Rows((), row.numbers, y=np.array([default])))
    return kept.with_target(Rows((), row.numbers, labels=coded([default])))
