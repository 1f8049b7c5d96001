"""A stream's first rows, held while they may still change what a column is.

`fit` judges a column by all its cells. `learn` must start at the first, so it judges again as rows come. If the verdict
changes, the held rows are learned anew, and the model is the one that it would have been had it known from the start.
"""

import functools

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.feature import INDICATOR_KINDS, TIME_KINDS, Feature
from algorithms.data.kinds import HARMONIC_ROWS, SoFar, Tally, judge, new_feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Coded, Rows
from algorithms.data.schema import Schema
from algorithms.numerics.errors import Notice

ROWS = 256
MAX_ROWS = 10_000
"""Rows are held this long while dates could be day first or month first."""
_CELLS = 1 << 16
"""Wide rows are held for fewer, since every snapshot stores them."""


class Draft(Struct):
    """Never altered: its methods give new ones."""

    limit: int
    """The verdict is on this many rows."""
    rows: list[Rows] = []
    count: int = 0
    tallies: dict[str, Tally] = {}
    """For the columns that have had more than plain numbers."""
    in_doubt: bool = False
    """Some dates are read day first for now."""

    @staticmethod
    def begin(rows: Rows) -> "Draft | None":
        """None if the first row is all measurements: no word, and no whole number by name that might be a code."""
        first = rows[:1]
        cells = [column.values()[column.codes[0]] for column in first.coded.values() if column.codes[0] >= 0]
        cells += [] if rows.positional else first.numbers[0].tolist()
        if any(isinstance(cell, str) or (not rows.positional and cell % 1 == 0) for cell in cells):
            return Draft(min(ROWS, max(_CELLS // len(cells), 1)))
        return None

    def review(
        self, schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice]
    ) -> tuple["Draft", dict[str, Feature]]:
        """The draft with these rows tallied, and what each tallied column is now taken for."""
        if not (self.tallies or rows.coded):
            return self, {}
        room, may_wait = max(self.limit - self.count, 0), self.count + len(rows) < MAX_ROWS
        tallies, verdicts, doubts = {}, {}, list[Notice]()
        for name in dict.fromkeys([*self.tallies, *(rows.coded if room else ())]):
            tally, more = self._tally_so_far(name), Tally.of(rows.column(name, slice(room)))
            is_news = tally.numbers or tally.quoted or more.numbers or not more.levels.keys() <= tally.levels.keys()
            if not tally.merge(more).values:
                continue
            tallies[name], said = tally, list[Notice]()
            if not is_news and schema.kind_of(name) == "category":
                # More of the same words change nothing, and most rows bring only those.
                verdicts[name] = new_feature("category", spec)
                continue
            later = rows.column(name, slice(room, None)) if len(rows) > room else None
            verdicts[name] = judge(name, tally, spec, said, SoFar(self.count, later, may_wait))
            doubts += [notice for notice in said if notice.code == "ambiguous_date"]
            notices += said if name not in schema or is_changed(schema, name, verdicts[name]) else []
        notices += doubts
        return replace(self, tallies=tallies, in_doubt=bool(doubts)), verdicts

    def turning_row(self, verdicts: dict[str, Feature]) -> int:
        """The row of the next block at which dates get their harmonics; 0 if there is none."""
        has_dates = verdicts and any(feature.cycles for feature in verdicts.values())
        return max(HARMONIC_ROWS - self.count, 0) if has_dates else 0

    def holding(self, rows: Rows) -> "Draft | None":
        """With these rows too, or None once the verdict is final."""
        count = self.count + len(rows)
        return replace(self, rows=[*self.rows, rows], count=count) if count < self.limit or self.in_doubt else None

    def _tally_so_far(self, name: str) -> Tally:
        earlier = [self.tallies[name]] if name in self.tallies else [Tally.of(rows.column(name)) for rows in self.rows]
        return functools.reduce(Tally.merge, earlier, Tally())


def is_changed(schema: Schema, name: str, verdict: Feature) -> bool:
    known = schema.features.get(name)
    return known is not None and (known.kind, known.cycles) != (verdict.kind, verdict.cycles)


def without_strays(rows: Rows, verdicts: dict[str, Feature], notices: list[Notice]) -> Rows:
    """Rows that were accepted before the verdict cannot be refused now, so their unreadable cells become missing."""
    columns = dict(rows.coded)
    for name, feature in verdicts.items():
        if feature.kind not in INDICATOR_KINDS and (column := rows.coded.get(name)) is not None:
            stray = np.append(np.isnan(feature.read(column)), False)[column.codes]
            if stray.any():
                cell = column.levels[column.codes[stray.argmax()]]
                what = "dates" if feature.kind in TIME_KINDS else "numbers"
                detail = f"{name!r:.80} has turned out to hold {what}, so an earlier {cell!r:.80} counts as missing."
                notices.append(Notice("stray_word", detail))
                columns[name] = Coded(np.where(stray, np.int32(-1), column.codes), column.levels, column.readings)
    return replace(rows, coded=columns)
