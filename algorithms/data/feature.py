"""A feature's kind, and how its cells become numbers or named indicators."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array

from algorithms.data import dates
from algorithms.data.rows import Coded, Label, Rows, coded, spell
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats, Ints
from algorithms.numerics.errors import RowError
from algorithms.numerics.limits import MAX_MAGNITUDE

DAY = 86_400.0
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
TIME_KINDS = ("date", "date_dmy", "date_mdy", "time")
INDICATOR_KINDS = ("category", "text")
WORD_KINDS = (*INDICATOR_KINDS, *TIME_KINDS)
OMITTED = -2
"""The column of a category's reference level, which has none."""

_NOT_A_NUMBER = frozenset({"NaN", "nan", "Infinity", "-Infinity", "inf", "-inf"})
_WORD = re.compile(r"\w+")
_WHOLE = re.compile(r"-?\d+\.0+")


class Feature(Struct, omit_defaults=True):
    kind: str
    """`number`, `ignored`, or one of WORD_KINDS."""
    slot: int = -1
    """Where its columns start among the numeric ones; −1 if it has none, as a sparse model's numbers do."""
    cycles: tuple[str, ...] = ()
    """The CYCLES that a date or time is also read as."""
    head: Ints | None = None
    counts: Floats | None = None
    """The columns of a category's first levels, and their weights so far. A missing value takes their mean."""
    omitted: str | None = None
    """The column name of the reference level, where it has no column."""
    levels: int = 0
    seen: int = 0
    closed: bool = False
    """The category is an identifier, and takes no more levels."""

    def column_names(self, name: str) -> list[str]:
        """The names of its numeric columns. A date counts days since 1970."""
        waves = [f"{wave}({name}:{cycle})" for cycle in self.cycles for wave in ("cos", "sin")]
        return waves if self.kind == "time" else [name, *waves]

    def numbers(self, name: str, column: Coded) -> Floats:
        """Rows × its numeric columns, NaN where missing."""
        if self.kind == "number":
            values = np.array([np.nan if isinstance(value, str) else _clipped(value) for value in column.values()])
            advice = "is not a number. Correct it, list it under `missing`, or declare the feature a category"
        else:
            values = dates.seconds([spell(level) for level in column.levels], self.kind)
            advice = f"is not a {self.kind} like the other values. Correct it, or list it under `missing`"
        cells = np.append(values, np.nan)[column.codes]
        if (stray := np.isnan(cells) & (column.codes >= 0)).any():
            row = int(stray.argmax())
            raise RowError(f"{name!r:.80} holds {column.levels[column.codes[row]]!r:.80}, which {advice}.", row)
        if self.kind == "number":
            return cells[:, None]
        phases = [2 * np.pi * (cells % CYCLES[cycle]) / CYCLES[cycle] for cycle in self.cycles]
        waves = [wave(phase) for phase in phases for wave in (np.cos, np.sin)]
        return np.column_stack(waves if self.kind == "time" else [cells / DAY, *waves])


class Entries(NamedTuple):
    """Values by name, in row order. Index i stands for `names[i]`, or for array position i without names."""

    rows: Ints
    indices: Ints
    values: Floats
    names: Sequence[str] | None
    feature: str | None = None
    """The category or text that they come from."""


def level_entries(name: str, column: Coded | None) -> Entries:
    """An indicator `name=level` for each row that has a level."""
    if column is None:
        return Entries(NO_INDICES, NO_INDICES, NO_FLOATS, [], name)
    rows = np.flatnonzero(column.codes >= 0).astype(np.int32)
    names = [f"{name}={_level(text, value)}" for text, value in zip(column.levels, column.values(), strict=True)]
    return Entries(rows, column.codes[rows], np.ones(len(rows)), names, name)


def word_entries(name: str, column: Coded) -> Entries:
    """An indicator `name:word` for each distinct word of a row, in lower case."""
    found: dict[str, int] = {}
    indices: list[int] = []
    ends = [0]
    for text in column.levels:
        words = dict.fromkeys(_WORD.findall(spell(text).casefold()))
        indices += [found.setdefault(word, len(found)) for word in words]
        ends.append(len(indices))
    # The extra, empty text serves code −1.
    texts = csr_array((np.ones(len(indices)), indices, [*ends, len(indices)]), (len(ends), len(found)))
    bags = texts[column.codes]
    return Entries(row_numbers(bags.indptr), bags.indices, bags.data, [f"{name}:{word}" for word in found], name)


def number_entries(names: Sequence[str], numbers: Floats) -> Entries:
    """The non-zeros of columns whose absence means 0."""
    rows, indices = np.nonzero(np.nan_to_num(numbers))
    return Entries(rows.astype(np.int32), indices.astype(np.int32), numbers[rows, indices], names)


def row_numbers(indptr: Ints) -> Ints:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def as_coded(rows: Rows, name: str) -> Coded | None:
    """A column by name, also if the format took it for numbers."""
    if name in rows.coded or name not in rows.names:
        return rows.coded.get(name)
    values: list[Label | None] = rows.numbers[:, rows.names.index(name)].tolist()
    return coded([value if value == value else None for value in values])


def kind_of_words(name: str, words: list[str], row: int) -> str:
    """What a column of these words is, when nothing declares it."""
    if _NOT_A_NUMBER.issuperset(words):
        return "number"
    kind = dates.detect(words) or "category"
    if kind == "date_ambiguous":
        raise RowError(
            f"{name!r:.80} holds dates such as {words[0]!r:.40}, which could be day first or month first. "
            "Send ISO dates, or list every feature in `features`, this one as `date_dmy` or `date_mdy`.",
            row,
            code="ambiguous_date",
        )
    return kind


def spells_no_number(column: Coded) -> bool:
    return column.readings is None and not _NOT_A_NUMBER.isdisjoint(column.levels)


def too_large(name: str, value: float, row: int) -> RowError:
    detail = f"{name!r:.80} is {value:g}, past the limit of ±{MAX_MAGNITUDE:g}. Correct it, or send it in other units."
    return RowError(detail, row, code="value_too_large")


def _clipped(value: float) -> float:
    # JSON integers have no bound, and a float has.
    return float(min(max(value, -1e300), 1e300))


def _level(text: Label, value: Label) -> str:
    """A level keeps its spelling, as a postcode must, except where formats differ: `1.0` is `1`, `TRUE` is `true`."""
    if not isinstance(text, str) or isinstance(value, bool):
        return spell(value)
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else unicodedata.normalize("NFC", text)
