"""Learning a request's rows whole, and those of several waiting requests as one block."""

from collections.abc import Hashable
from typing import Any, cast

from msgspec import Struct

from algorithms.data.merge import layout, merge
from algorithms.data.rows import Rows
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from service.store.draft import Change, Draft
from service.store.record import Record, Step


class Taught(Struct):
    record: Record
    """After the block that the rows were in."""
    version: int
    n_samples: int
    outcomes: Floats
    notices: list[Notice]


class Learn(Change[Taught]):
    __slots__ = ("alone", "rows", "seen")

    def __init__(self, seen: Record, rows: Rows, alone: bool = False) -> None:
        """`alone` is for a request that wants the model as its own rows leave it."""
        self.seen, self.rows, self.alone = seen, rows, alone

    def work(self, record: Record) -> float:
        return record.learning_work(self.rows)

    def joins(self) -> Hashable | None:
        """Equal for changes that can be one block; None for one that goes alone."""
        shape = None if self.alone else layout(self.rows)
        return shape and (shape, id(self.seen.model.config))

    def apply(self, draft: Draft) -> Taught:
        before, step = draft.same_model(self.seen), Step(self.rows)
        record, learned = before.after(step, before.version + 1)
        assert learned is not None
        draft.advance(record, (step,))
        return Taught(record, record.version, learned.model.state.rows, learned.outcomes, learned.notices)


def apply_all(draft: Draft, changes: list[Change[Any]]) -> list[Any]:
    """Apply changes in order. Each gives its result or its exception, so a bad request fails alone."""
    if len(changes) == 1:
        return [_attempt(draft, changes[0])]
    results: list[Any] = []
    group: list[Learn] = []
    shape: Hashable = None
    for change in changes:
        key = change.joins() if isinstance(change, Learn) else None
        if key != shape and group:
            results += _together(draft, group)
            group = []
        if key is None:
            results.append(_attempt(draft, change))
        else:
            group.append(cast(Learn, change))
        shape = key
    return results + _together(draft, group) if group else results


def _attempt(draft: Draft, change: Change[Any]) -> Any:
    try:
        return change.apply(draft)
    except Exception as error:
        return error


def _together(draft: Draft, group: list[Learn]) -> list[Any]:
    """One block for all, with a version for each; or one by one, if an error or a warning needs its owner."""
    if len(group) > 1:
        try:
            before = draft.same_model(group[0].seen)
            step = Step(merge([change.rows for change in group]))
            record, learned = before.after(step, before.version + len(group))
        except Exception:
            learned = None
        if learned is not None and all(notice.code == "absent_feature" for notice in learned.notices):
            draft.advance(record, (step,))
            results, start, rows = [], 0, before.model.state.rows
            for version, change in enumerate(group, before.version + 1):
                stop = start + len(change.rows)
                results.append(Taught(record, version, rows + stop, learned.outcomes[start:stop], learned.notices))
                start = stop
            return results
    return [_attempt(draft, change) for change in group]
