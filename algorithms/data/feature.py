"""A feature's kind, and how the cells of a number, date or time become numeric columns."""

import re

import numpy as np
from msgspec import Struct

from algorithms.data import dates
from algorithms.data.rows import Coded, Label, spell
from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.errors import RowError

DAY = 86_400.0
HARMONICS = {"day": (DAY, 6), "week": (7 * DAY, 3), "year": (365.2425 * DAY, 2)}
"""Each cycle's length, and its most waves. Six to a day can draw two rush hours, and three to a week any seven days."""
WAVES = {
    cycle if k == 1 else f"{cycle}/{k}": length / k
    for cycle, (length, most) in HARMONICS.items()
    for k in range(1, most + 1)
}
"""The period of each wave, in seconds."""
TIME_KINDS = ("date", "date_dmy", "date_mdy", "time")
INDICATOR_KINDS = ("category", "text", "tags")
WORD_KINDS = (*INDICATOR_KINDS, *TIME_KINDS)
OMITTED = -2
"""The column of a category's reference level, which has none."""
NUMERAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class Feature(Struct, omit_defaults=True):
    kind: str
    """`number`, `ignored`, or one of WORD_KINDS."""
    slot: int = -1
    """Where its columns start among the numeric ones; −1 if it has none, as a sparse model's numbers do."""
    cycles: tuple[str, ...] = ()
    """The WAVES that a date or time is also read as."""
    head: Ints | None = None
    counts: Floats | None = None
    """The columns of a category's first levels, and their weights so far. An unknown level takes their mean."""
    omitted: str | None = None
    """The column name of the reference level, where it has no column."""
    levels: int = 0
    seen: int = 0
    """A category's distinct values, and all its values."""
    closed: bool = False
    """The category is an identifier, and takes no more levels."""
    met: Ints | None = None
    """For one that a fit left out as an identifier: checksums of its values, while they may yet repeat."""
    empty: bool = False
    """A fit left it out for having no value, and `learn` takes it up at its first."""

    def column_names(self, name: str) -> list[str]:
        """The names of its numeric columns. A date counts days since 1970."""
        if self.slot < 0:
            return []
        waves = [f"{wave}({name}:{cycle})" for cycle in self.cycles for wave in ("cos", "sin")]
        return waves if self.kind == "time" else [name, *waves]

    def read(self, column: Coded) -> Floats:
        """Each level as a number, or as seconds; NaN if it is not of this kind."""
        if self.kind == "number":
            return np.array(list(map(_number, column.values())), float)
        return dates.seconds([spell(level) for level in column.levels], self.kind)

    def numbers(self, name: str, column: Coded) -> Floats:
        """Rows × its numeric columns, NaN where missing."""
        cells = np.append(self.read(column), np.nan)[column.codes]
        if (stray := np.isnan(cells) & (column.codes >= 0)).any():
            row = int(stray.argmax())
            raise RowError(
                f"{name!r:.80} holds {column.levels[column.codes[row]]!r:.80}, which is not a {self.kind} like the "
                "other values. Correct it, list it under `missing`, or make the feature a category in `kinds`.",
                row,
            )
        if self.kind == "number":
            return cells[:, None]
        waves = self.waves(cells)
        return waves if self.kind == "time" else np.column_stack([cells / DAY, waves])

    def waves(self, seconds: Floats) -> Floats:
        """Rows × the cosine and sine of each of its cycles."""
        periods = np.array([WAVES[cycle] for cycle in self.cycles])
        phases = 2 * np.pi * (seconds[:, None] % periods) / periods
        return np.stack([np.cos(phases), np.sin(phases)], axis=2).reshape(len(seconds), -1)


def _number(value: Label) -> float:
    if isinstance(value, str):
        value = float(value) if NUMERAL.fullmatch(value) else np.nan
    # JSON integers have no bound, and a float has.
    return float(min(max(value, -1e300), 1e300))
