"""What a column is, judged from a tally of its cells: all of them in `fit`, and a stream's first in `learn`."""

import re
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from algorithms.data import dates, identifiers
from algorithms.data.feature import DAY, HARMONICS, NUMERAL, TIME_KINDS, WAVES, Feature
from algorithms.data.identifiers import MANY_LEVELS
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import TAGS, Coded, Label, spell
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats
from algorithms.numerics.errors import Notice, RowError

_AMBIGUOUS = "date_ambiguous"
NUMERIC_SHARE = 0.95
"""A column with more numbers than this is numeric, and a word in it is an error."""
_ROWS_A_HARMONIC = 20
"""Each further harmonic adds two terms, and a term needs some ten rows."""
HARMONIC_ROWS = _ROWS_A_HARMONIC * HARMONICS["day"][1]
"""A stream gets its harmonics all at once, after this many rows."""
_DOUBTFUL_DAYS = 12
"""Consecutive dates show their order by the thirteenth day. Others may never."""
_NOT_A_NUMBER = frozenset({"NaN", "nan", "Infinity", "-Infinity", "inf", "-inf"})
_CODE = re.compile(r"[A-Z]{1,2}[-.]?[0-9][0-9.]+")
_PADDED = re.compile(r"[+-]?0[0-9]")
_FRACTION = re.compile(r"\.[0-9]*[1-9]|[eE]-")


class Tally(Struct):
    first: Label | None = None
    numbers: int = 0
    words: int = 0
    quoted: int = 0
    """Those of the words that spell a number, as strings in JSON may."""
    levels: dict[str, None] = {}
    """Every distinct cell, numbers too. A set would be stored in an order that differs from run to run."""

    @staticmethod
    def of(column: Coded | None) -> "Tally":
        tally = Tally()
        if column is None or not len(codes := column.codes[column.codes >= 0]):
            return tally
        values = column.values()
        for level, value, count in zip(column.levels, values, np.bincount(codes).tolist(), strict=False):
            if count:
                tally.levels[spell(level)] = None
                if isinstance(value, str):
                    tally.words += count
                    tally.quoted += count if column.readings is None and NUMERAL.fullmatch(value) else 0
        tally.first, tally.numbers = values[codes[0]], len(codes) - tally.words
        return tally

    def merge(self, later: "Tally") -> "Tally":
        """In place."""
        self.first = later.first if self.first is None else self.first
        self.numbers += later.numbers
        self.words += later.words
        self.quoted += later.quoted
        self.levels |= later.levels
        return self

    @property
    def values(self) -> int:
        return self.numbers + self.words

    def kind(self) -> str:
        if any(level.startswith(TAGS) for level in self.levels):
            return "tags"
        numbers = self.numbers + (self.quoted if self.numbers or self._quotes_quantities() else 0)
        if numbers == self.values or self.levels.keys() <= _NOT_A_NUMBER:
            return "number"
        if numbers and not self.levels.keys().isdisjoint(_NOT_A_NUMBER):
            return "number"
        if numbers > NUMERIC_SHARE * self.values and not (self._is_whole() and self._has_codes()):
            return "number"
        return dates.detect(sorted(self.levels)) or "category"

    def kind_in_stream(self) -> str:
        """Among a stream's first few numbers or dates, one bad cell is a large share, but is still a bad cell."""
        kind = self.kind()
        if kind != "category" or self.first is None:
            return kind
        if not isinstance(self.first, str):
            return kind if self._has_codes() or (self._is_whole() and self.words - self.quoted > 2) else "number"
        if dates.detect([self.first]) and self.words < MANY_LEVELS:
            return dates.detect([level for level in sorted(self.levels) if dates.detect([level])]) or kind
        return kind

    def _quotes_quantities(self) -> bool:
        """Codes and versions are quoted too, but they are whole, padded with zeros, or few."""
        if not self.quoted or len(self.levels) < min(self.values / 2, MANY_LEVELS):
            return False
        numerals = list(filter(NUMERAL.fullmatch, self.levels))
        return any(map(_FRACTION.search, numerals)) and not any(map(_PADDED.match, numerals))

    def _is_whole(self) -> bool:
        return not any(map(_FRACTION.search, filter(NUMERAL.fullmatch, self.levels)))

    def _has_codes(self) -> bool:
        """Whether all its words are such as V700, which stands beside 4019 in a list of diagnoses."""
        return all(NUMERAL.fullmatch(level) or _CODE.fullmatch(level) for level in self.levels)


class SoFar(NamedTuple):
    """Where a stream stands, when a column has to be judged before all its cells are seen."""

    rows: int
    later: Coded | None
    """Cells of the same block that are past the tally. They count only to settle the order of a date."""
    may_wait: bool
    """Whether the verdict can still be changed."""


def judge(name: str, tally: Tally, spec: ColumnOptions, notices: list[Notice], so_far: SoFar | None = None) -> Feature:
    """What a column is taken for. Without `so_far`, the tally is of all its cells."""
    kind = spec.declared.get(name) or _inferred(name, tally, notices, so_far)
    if kind in TIME_KINDS:
        return Feature(kind, 0, _cycles(kind, tally, spec, so_far))
    feature = new_feature(kind, spec)
    if so_far is None and kind == "category" and not spec.sparse:
        feature.seen = tally.values
        if identifiers.is_id_like(len(tally.levels), tally.values) and not spec.wants(name):
            return identifiers.left_out(name, tally.levels, tally.values, notices)
    if name not in spec.declared and kind == "category" and tally.numbers:
        notices.append(
            Notice("mixed_column", f"{name!r:.80} holds both numbers and words, and was read as categories.")
        )
    if name not in spec.declared and kind == "number" and tally.quoted:
        detail = f"{name!r:.80} holds numbers in quotes, and was read as numbers. If they are codes, say so in `kinds`."
        notices.append(Notice("quoted_numbers", detail))
    return feature


def new_feature(kind: str, spec: ColumnOptions) -> Feature:
    """Of any kind but a date or time, before `Schema.add` gives it its slot."""
    if kind in ("number", "boolean"):
        return Feature("number", -1 if spec.sparse else 0)
    return Feature(kind, head=NO_INDICES, counts=NO_FLOATS) if kind == "category" else Feature(kind)


def _inferred(name: str, tally: Tally, notices: list[Notice], so_far: SoFar | None) -> str:
    kind = tally.kind() if so_far is None else tally.kind_in_stream()
    if kind == _AMBIGUOUS and so_far is not None:
        kind = tally.merge(Tally.of(so_far.later)).kind_in_stream()
    if kind != _AMBIGUOUS:
        return kind
    detail = (
        f"{name!r:.80} holds dates such as {tally.first!r:.40}, which could be day first or month first. "
        "Send ISO dates, or give it as `date_dmy` or `date_mdy` in `kinds`."
    )
    days = np.unique(dates.seconds(list(tally.levels), "date_dmy") // DAY)
    if so_far is None or not so_far.may_wait or len(days) > _DOUBTFUL_DAYS:
        raise RowError(detail, code="ambiguous_date")
    notices.append(Notice("ambiguous_date", f"{detail} For now the day comes first."))
    return "date_dmy"


def _cycles(kind: str, tally: Tally, spec: ColumnOptions, so_far: SoFar | None) -> tuple[str, ...]:
    seconds = dates.seconds(list(tally.levels), kind)
    waves = (_fitted_waves if so_far is None else _streamed_waves)(seconds[np.isfinite(seconds)], tally.values, kind)
    # A basis makes harmonics of its own, and grows steeply with its inputs.
    is_simple = spec.has_basis or (so_far is not None and so_far.rows < HARMONIC_ROWS)
    return tuple(wave for wave in waves if wave in HARMONICS or not is_simple)


def _fitted_waves(seconds: Floats, rows: int, kind: str) -> list[str]:
    """A cycle that the dates do not go all the way round would mimic the trend, and k waves need 2k + 1 phases."""
    waves: list[str] = []
    for cycle, (length, most) in HARMONICS.items():
        is_clock = kind == "time" and cycle == "day"
        if is_clock or (kind != "time" and len(seconds) and np.ptp(seconds) >= length):
            # A week's phases are its days, whatever the hours; other cycles are judged in twenty-fourths.
            phases = len(np.unique(seconds % length // (DAY if cycle == "week" else length / 24)))
            count = max(min(most, (phases - 1) // 2, max(rows // _ROWS_A_HARMONIC, 1)), is_clock)
            waves += [wave for wave in WAVES if wave.startswith(cycle)][:count]
    return waves


def _streamed_waves(seconds: Floats, rows: int, kind: str) -> list[str]:
    """A stream is taken to go round its days and weeks. A year's waves would mimic the trend for months, so the first
    rows must have gone round one, as those of a shuffled table or a monthly series do."""
    daily = [wave for wave in WAVES if wave.startswith("day")]
    weekly = [wave for wave in WAVES if wave.startswith("week")]
    yearly = [wave for wave in _fitted_waves(seconds, rows, kind) if wave.startswith("year")]
    return daily if kind == "time" else (daily if (seconds % DAY).any() else daily[:1]) + weekly + yearly
