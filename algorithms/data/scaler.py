"""Standardised columns: numeric ones by mean and deviation, and sparse ones by their largest value."""

from typing import Any

import numpy as np
from msgspec import Struct

from algorithms.data.encoding import Encoded
from algorithms.data.options import ColumnOptions
from algorithms.data.schema import Schema
from algorithms.data.sums import Cells
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutMatrix
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import require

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

    def apply(self, encoded: Encoded) -> Encoded:
        shift, scale = _shift_and_scale(self.moments, slice(encoded.numbers.shape[1]), self.centred)
        numbers = encoded.numbers - shift
        numbers /= scale
        return Encoded(numbers, self._cells(encoded))

    def follow(self, schema: Schema, encoded: Encoded) -> tuple["Scaler", Encoded]:
        """`apply` for `learn`: each row first moves the columns that are not yet fixed."""
        if self.settled == len(schema.numeric):
            return self, self.apply(encoded)
        table = np.hstack([self.moments, moments.blank(len(schema.numeric) - self.moments.shape[1])])
        numbers = np.empty_like(encoded.numbers)
        _follow(encoded.numbers, table, self.settled, self.centred, numbers)
        return Scaler(table, self.peaks, self.centred, self.settled), Encoded(numbers, self._cells(encoded))

    def by_column(self, schema: Schema) -> tuple[Floats, Floats]:
        """Every column's shift and scale."""
        shift, scale = np.zeros(schema.columns.size), np.ones(schema.columns.size)
        scale[: len(self.peaks)] = self.peaks
        shift[schema.numeric], scale[schema.numeric] = _shift_and_scale(self.moments, slice(None), self.centred)
        return shift, scale

    def _cells(self, encoded: Encoded) -> list[Cells]:
        if not len(self.peaks):
            return encoded.cells
        return [
            Cells(rows, columns, values / np.where(columns < len(self.peaks), self.peaks.take(columns, mode="clip"), 1))
            for rows, columns, values in encoded.cells
        ]

    def check(self, schema: Schema) -> None:
        count, peaks = len(schema.numeric), self.peaks
        require(moments.is_sound(self.moments, count) and self.settled <= count, "the scaler")
        fits = peaks.ndim == 1 and len(peaks) <= schema.columns.size
        require(fits and ((peaks > 0) & (peaks < np.inf)).all(), "the scaler")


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


@inlined
def _shift_and_scale(table: Floats, at: Any, centred: bool) -> tuple[Any, Any]:
    """Of one column or a slice. What is not taken off the mean counts towards the scale."""
    mean = moments.mean(table, at)
    shift = mean * centred
    scale = np.sqrt(moments.variance(table, at) + (mean - shift) ** 2)
    return shift, scale + (scale == 0)


@compiled
def _follow(x: Matrix, table: OutMatrix, settled: int, centred: bool, out: OutMatrix) -> None:
    rows = moments.fields(table).weight
    for i in range(len(x)):
        for j in range(x.shape[1]):
            is_moving = settled < 0 or (j >= settled and rows[j] < SETTLED_ROWS)
            out[i, j] = x[i, j] if is_moving else np.nan
        moments.add_row(table, out[i], 1.0)
        for j in range(x.shape[1]):
            shift, scale = _shift_and_scale(table, j, centred)
            out[i, j] = (x[i, j] - shift) / scale
