"""Journalled rows that an earlier release accepted and this one refuses. Their model must open all the same.

The producer was told that they were learned, and will not send them again. So each is learned without the values that
are refused, as if those were missing. Only a row that is refused even then is left out, and the summary says so.
"""

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.numerics.errors import InvalidInput, Notice
from service.store.record import Record, Step


class Salvage:
    """Replays one model's steps, and counts the rows that it could not learn as they were."""

    def __init__(self) -> None:
        self.partial = self.left_out = 0
        self._codes: set[str] = set()

    def after(self, record: Record, step: Step, version: int) -> Record:
        try:
            return record.after(step, version)[0]
        except InvalidInput:
            if step.rows is None:
                raise
        for index in range(len(step.rows)):
            record = self._after_row(record, step.cut(slice(index, index + 1)), version)
        return record.after(replace(step, rows=None, served=[]), version)[0]

    def notices(self) -> list[Notice]:
        # The read-only token sees the summary, so this quotes no value.
        detail = (
            f"This release refuses some rows that were journalled before it ({', '.join(sorted(self._codes))}): "
            f"{self.partial:,} were learned without the refused values, and {self.left_out:,} were left out."
        )
        return [Notice("unlearned_rows", detail)] if self._codes else []

    def _after_row(self, record: Record, step: Step, version: int) -> Record:
        row = step.rows
        assert row is not None
        try:
            return record.after(step, version)[0]
        except InvalidInput as error:
            self._codes.add(error.code)

        def with_only(names: set[str]) -> Record | None:
            try:
                return record.after(replace(step, rows=_only(row, names)), version)[0]
            except InvalidInput:
                return None

        kept: set[str] = set()
        for name in (*row.names, *row.coded):
            if with_only(kept | {name}) is not None:
                kept.add(name)
        if (kept or row.sparse is not None) and (learned := with_only(kept)) is not None:
            self.partial += 1
            return learned
        self.left_out += 1
        return record


def _only(row: Rows, names: set[str]) -> Rows:
    """The row with its other numbers and coded values missing."""
    numbers = np.where([name in names for name in row.names], row.numbers, np.nan)
    coded = {
        name: column if name in names else replace(column, codes=np.full_like(column.codes, -1))
        for name, column in row.coded.items()
    }
    return replace(row, numbers=numbers, coded=coded)
