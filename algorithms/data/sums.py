"""Running sums of the sparse columns, for their means and deviations, at a cost of O(non-zeros) a row."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from algorithms.numerics.arrays import Floats, Indices, Ints, OutMatrix, Vector
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require

_CELLS_A_PART = 64
"""What holding a part costs beside its cells, about."""


class Cells(NamedTuple):
    """Values of sparse columns, in row order."""

    rows: Ints
    columns: Ints
    values: Floats


class Sums(Struct):
    """A value, so adding to the table means copying it. New cells wait until they are enough to be worth that."""

    weight: float = 0.0
    table: Floats = field(default_factory=lambda: _NO_SUMS)
    """Columns × (Σ wx, Σ wx²), as far as the columns went when it was made."""
    waiting: list[tuple[Cells, Floats]] = []
    """Cells, with their rows' weights, or none."""
    size: int = 0

    def added(self, cells: list[Cells], weight: Floats, count: int, width: int) -> "Sums":
        """With `count` more rows."""
        total = self.weight + (float(weight.sum()) if len(weight) else count)
        size = self.size + sum([len(part.rows) + _CELLS_A_PART for part in cells])
        sums = Sums(total, self.table, self.waiting + [(part, weight) for part in cells], size)
        return Sums(total, sums.totals(width)) if 8 * size > width else sums

    def totals(self, width: int) -> Floats:
        table = np.zeros((width, 2))
        table[: len(self.table)] = self.table
        for cells, weight in self.waiting:
            add(*cells, weight, table)
        return table

    def check(self, width: int) -> None:
        fits = self.table.ndim == 2 and self.table.shape[1] == 2 and len(self.table) <= width
        require(fits and np.isfinite(self.table).all() and 0 <= self.weight < np.inf, "the columns' sums")
        for (rows, columns, values), weight in self.waiting:
            require(
                rows.shape == columns.shape == values.shape == (rows.size,) and weight.ndim == 1, "the columns' sums"
            )
            inside = (columns >= 0) & (columns < width) & (rows >= 0) & ((rows < len(weight)) | (not len(weight)))
            require(inside.all() and np.isfinite(values).all() and np.isfinite(weight).all(), "the columns' sums")


_NO_SUMS: Floats = np.zeros((0, 2))


@compiled
def add(rows: Indices, columns: Indices, values: Vector, weight: Vector, table: OutMatrix) -> None:
    for at in range(len(columns)):
        weighted, column = values[at] * weight[rows[at]] if len(weight) else values[at], np.uint64(columns[at])
        table[column, 0] += weighted
        table[column, 1] += weighted * values[at]
