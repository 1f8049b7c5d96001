"""Standardised columns: numeric ones by mean and deviation, and sparse ones by their largest value."""

import math

import numpy as np
from msgspec import Struct

from algorithms.data.encoding import Encoded
from algorithms.data.options import ColumnOptions
from algorithms.data.schema import Schema
from algorithms.data.sums import Cells
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutMatrix
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.numerics.moments import HIGH, LOW, ORIGIN, SQUARES, SUM, WEIGHT, add_row

SETTLED_ROWS = 256


class Scaler(Struct):
    moments: Floats
    peaks: Floats
    """By column, as far as the columns went when it was made."""
    centred: bool
    """Without a bias to take up the shift, columns are only scaled."""
    settled: int
    """This many numeric columns are fixed. Later ones follow their rows up to SETTLED_ROWS. With −1, all
    follow them always: a textbook rule diverges once a column leaves the range of its first rows."""

    def shift_and_scale(self, count: int) -> tuple[Floats, Floats]:
        table = self.moments[:, :count]
        means, deviations = moments.mean(table), moments.deviation(table)
        if not self.centred:
            means, deviations = np.zeros(count), np.hypot(means, deviations)
        return means, np.where(deviations > 0, deviations, 1.0)

    def apply(self, encoded: Encoded) -> Encoded:
        shift, scale = self.shift_and_scale(encoded.numbers.shape[1])
        numbers = encoded.numbers - shift
        numbers /= scale
        return Encoded(numbers, self._cells(encoded))

    def follow(self, schema: Schema, encoded: Encoded) -> tuple["Scaler", Encoded]:
        """`apply` for `learn`: each row first moves the columns that are not yet fixed."""
        if self.settled == len(schema.numeric):
            return self, self.apply(encoded)
        table = np.hstack([self.moments, moments.blank(schema.moments[ORIGIN, self.moments.shape[1] :])])
        numbers = np.empty_like(encoded.numbers)
        _follow(encoded.numbers, table, self.settled, self.centred, numbers)
        return Scaler(table, self.peaks, self.centred, self.settled), Encoded(numbers, self._cells(encoded))

    def by_column(self, schema: Schema) -> tuple[Floats, Floats]:
        """Every column's shift and scale."""
        shift, scale = np.zeros(schema.columns.size), np.ones(schema.columns.size)
        scale[: len(self.peaks)] = self.peaks
        shift[schema.numeric], scale[schema.numeric] = self.shift_and_scale(len(schema.numeric))
        return shift, scale

    def _cells(self, encoded: Encoded) -> list[Cells]:
        if not len(self.peaks):
            return encoded.cells
        return [
            Cells(rows, columns, values / np.where(columns < len(self.peaks), self.peaks.take(columns, mode="clip"), 1))
            for rows, columns, values in encoded.cells
        ]

    def check(self, schema: Schema) -> None:
        require(self.moments.shape == schema.moments.shape and self.settled <= len(schema.numeric), "the scaler")
        require(np.isfinite(self.moments[:LOW]).all() and np.isfinite(self.peaks).all(), "the scaler")
        require(
            self.peaks.ndim == 1 and len(self.peaks) <= schema.columns.size and (self.peaks > 0).all(), "the scaler"
        )


def new_scaler(schema: Schema, spec: ColumnOptions, largest: Floats, follows: bool) -> Scaler:
    """From the schema's moments as they stand, and each column's `peaks`. One that `follows` never settles."""
    settled = -1 if follows else len(schema.numeric)
    return Scaler(
        schema.moments, np.where(largest > 0, largest, 1.0) if largest.any() else NO_FLOATS, spec.bias, settled
    )


def peaks(width: int, encoded: Encoded) -> Floats:
    """The largest magnitude in each sparse column."""
    largest = np.zeros(width)
    for _, columns, values in encoded.cells:
        np.maximum.at(largest, columns, np.abs(values))
    return largest


@compiled
def _follow(x: Matrix, table: OutMatrix, settled: int, centred: bool, out: OutMatrix) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            is_moving = settled < 0 or (j >= settled and table[WEIGHT, j] < SETTLED_ROWS)
            out[i, j] = x[i, j] if is_moving else math.nan
        add_row(table, out[i], 1.0)
        for j in range(x.shape[1]):
            offset = x[i, j] - table[ORIGIN, j]
            weight = table[WEIGHT, j] if table[WEIGHT, j] > 0 else 1.0
            drift = table[SUM, j] / weight
            variance = max(table[SQUARES, j] / weight - drift * drift, 0.0) if table[LOW, j] < table[HIGH, j] else 0.0
            if not centred:
                variance += (table[ORIGIN, j] + drift) ** 2
            out[i, j] = (offset - drift if centred else x[i, j]) / (math.sqrt(variance) if variance > 0 else 1.0)
