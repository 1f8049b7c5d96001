"""What a column is, judged from a tally of its cells: all of them in `fit`, and a stream's first in `learn`."""

import re

import numpy as np
from msgspec import Struct

from algorithms.data import dates
from algorithms.data.feature import DAY, HARMONICS, NUMERAL, TIME_KINDS, WAVES, Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import TAGS, Coded, Label, spell
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats
from algorithms.numerics.errors import Notice, RowError

AMBIGUOUS = "date_ambiguous"
NUMERIC_SHARE = 0.95
"""A column with more numbers than this is numeric, and a word in it is an error."""
MANY_LEVELS = 30
_ROWS_A_HARMONIC = 20
"""Each further harmonic adds two terms, and a term needs some ten rows."""
HARMONIC_ROWS = _ROWS_A_HARMONIC * HARMONICS["day"][1]
"""A stream gets its harmonics all at once, after this many rows."""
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
        if column is None or not len(codes := column.codes[column.codes >= 0]):
            return Tally()
        counts, values = np.bincount(codes, minlength=len(column.levels)), column.values()
        words = [code for code, value in enumerate(values) if isinstance(value, str)]
        quoted = [code for code in words if NUMERAL.fullmatch(spell(values[code]))] if column.readings is None else []
        levels = dict.fromkeys([spell(column.levels[code]) for code in np.flatnonzero(counts).tolist()])
        count = int(counts[words].sum())
        return Tally(values[codes[0]], len(codes) - count, count, int(counts[quoted].sum()), levels)

    def merge(self, later: "Tally") -> "Tally":
        """It takes over this tally's levels."""
        self.levels.update(later.levels)
        counts = self.numbers + later.numbers, self.words + later.words, self.quoted + later.quoted
        return Tally(later.first if self.first is None else self.first, *counts, self.levels)

    @property
    def values(self) -> int:
        return self.numbers + self.words

    def kind(self) -> str:
        """It may be AMBIGUOUS."""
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


def new_feature(kind: str, tally: Tally, spec: ColumnOptions, learned: int | None = None) -> Feature:
    """A feature, before `Schema.add` gives it its slot. For a stream, `learned` is its rows so far."""
    if kind in TIME_KINDS:
        seconds = dates.seconds(list(tally.levels), kind)
        seconds = seconds[np.isfinite(seconds)]
        waves = (_fitted_waves if learned is None else _streamed_waves)(seconds, tally.values, kind)
        # A basis makes harmonics of its own, and grows steeply with its inputs.
        is_simple = spec.has_basis or (learned is not None and learned < HARMONIC_ROWS)
        return Feature(kind, 0, tuple(wave for wave in waves if wave in HARMONICS or not is_simple))
    if kind in ("number", "boolean"):
        return Feature("number", -1 if spec.sparse else 0)
    return Feature(kind, head=NO_INDICES, counts=NO_FLOATS) if kind == "category" else Feature(kind)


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


def kind_notices(name: str, kind: str, tally: Tally) -> list[Notice]:
    """What to say of a kind that was inferred, and might have been another."""
    if kind == "category" and tally.numbers:
        detail = f"{name!r:.80} holds both numbers and words, and was read as categories."
        return [Notice("mixed_column", detail)]
    if kind == "number" and tally.quoted:
        detail = f"{name!r:.80} holds numbers in quotes, and was read as numbers. If they are codes, say so in `kinds`."
        return [Notice("quoted_numbers", detail)]
    return []


def ambiguity(name: str, tally: Tally) -> str:
    return (
        f"{name!r:.80} holds dates such as {tally.first!r:.40}, which could be day first or month first. "
        "Send ISO dates, or give it as `date_dmy` or `date_mdy` in `kinds`."
    )


def refuse_ambiguous(name: str, kind: str, tally: Tally) -> None:
    if kind == AMBIGUOUS:
        raise RowError(ambiguity(name, tally), code="ambiguous_date")
