"""The mean, deviation and range of each column, as one table that rows add to and blocks merge."""

from typing import TypeAlias

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutMatrix, Terms, Vector
from algorithms.numerics.compiled import compiled, lean, subroutine
from algorithms.numerics.limits import MAX_MAGNITUDE

# Sums are taken about an origin, a value of the column, so that an offset costs no digits.
WEIGHT, ORIGIN, SUM, SQUARES, LOW, HIGH = range(6)
HAS_GAPS, TOO_LARGE, NEW_CODE, HAS_FAR = 1, 2, 4, 8
FAR = 100.0
"""A value this many times as large as any before it may be a glitch. One that is less so soon fades from a mean."""
_TOGETHER = 4
"""Rows that share one load and store of the table, which takes longer than a row's arithmetic."""
_Sums: TypeAlias = tuple[float, float, float, float, float]
"""A column of the table, without its origin."""


def blank(origins: Floats) -> Floats:
    table = np.zeros((6, len(origins)))
    table[ORIGIN], table[LOW], table[HIGH] = origins, np.inf, -np.inf
    return table


def mean(table: Floats) -> Floats:
    means: Floats = table[ORIGIN] + table[SUM] / np.where(table[WEIGHT] > 0, table[WEIGHT], 1)
    return means


def deviation(table: Floats, constant: float = 0.0) -> Floats:
    """Standard deviations, with `constant` for the columns that never vary."""
    weight = np.where(table[WEIGHT] > 0, table[WEIGHT], 1)
    variance = table[SQUARES] / weight - np.square(table[SUM] / weight)
    return np.where((table[LOW] < table[HIGH]) & (variance > 0), np.sqrt(np.abs(variance)), constant)


def merge(left: Floats, right: Floats) -> Floats:
    table: Floats = np.where(left[WEIGHT] > 0, left, blank(right[ORIGIN]))
    shift = np.where(right[WEIGHT] > 0, right[ORIGIN] - table[ORIGIN], 0)
    table[SQUARES] += right[SQUARES] + shift * (2 * right[SUM] + shift * right[WEIGHT])
    table[SUM] += right[SUM] + shift * right[WEIGHT]
    table[WEIGHT] += right[WEIGHT]
    table[LOW], table[HIGH] = np.minimum(left[LOW], right[LOW]), np.maximum(left[HIGH], right[HIGH])
    return table


def measure(x: Terms, weight: Floats | None = None) -> Floats:
    """The table of one block. In dense terms, NaN is missing."""
    if not isinstance(x, np.ndarray):
        return _measure_sparse(x, np.ones(x.shape[0]) if weight is None else weight)
    origins = x[0].copy()
    for column in np.flatnonzero(np.isnan(origins)):
        origins[column] = np.nan_to_num(x[np.isnan(x[:, column]).argmin(), column])
    table = blank(origins)
    observe(x, NO_FLOATS if weight is None else weight, table.copy(), table)
    return table


def _measure_sparse(x: Terms, weight: Floats) -> Floats:
    assert not isinstance(x, np.ndarray)
    rows, width = x.shape
    full = np.bincount(x.indices, minlength=width) == rows
    origins = np.zeros(width)
    origins[x.indices] = x.data
    table = blank(origins * full)
    values, weights = x.data - table[ORIGIN][x.indices], np.repeat(weight, np.diff(x.indptr))
    table[WEIGHT] = weight.sum()
    table[SUM] = np.bincount(x.indices, weights * values, width)
    table[SQUARES] = np.bincount(x.indices, weights * values * values, width)
    table[LOW:, ~full] = 0
    np.minimum.at(table[LOW], x.indices, x.data)
    np.maximum.at(table[HIGH], x.indices, x.data)
    return table


@subroutine
def is_code(value: float) -> bool:
    """Whether people use this number to mean missing: a run of nines, or a round negative such as −200."""
    size = abs(value)
    nines = size in (99.0, 999.0, 9999.0, 99999.0, 999999.0, 9999999.0, 99.9, 999.9, 9999.9, 99.99, 999.99)
    return nines or (-10_000.0 <= value < 0.0 and size % 100.0 == 0.0)


@lean
def _with(sums: _Sums, origin: float, value: float, share: float) -> _Sums:
    """A column with one more value, unless that is a gap. Without branches, a loop over columns runs on vectors."""
    total, first, second, low, high = sums
    gap = np.isnan(value)
    offset = 0.0 if gap else value - origin
    low, high = value if value < low else low, value if value > high else high
    return total + (0.0 if gap else share), first + share * offset, second + share * offset * offset, low, high


@lean
def add_row(table: OutMatrix, row: Vector, share: float) -> int:
    """Add the values that are not gaps, and count those that are."""
    total, origin, first, second, low, high = table[0], table[1], table[2], table[3], table[4], table[5]
    gaps = 0
    for j in range(len(row)):
        gaps += np.isnan(row[j])
        sums = total[j], first[j], second[j], low[j], high[j]
        total[j], first[j], second[j], low[j], high[j] = _with(sums, origin[j], row[j], share)
    return gaps


@lean
def _add_rows(table: OutMatrix, x: Matrix, weight: Vector, start: int) -> int:
    """`add_row` for `_TOGETHER` rows, with the same result."""
    total, origin, first, second, low, high = table[0], table[1], table[2], table[3], table[4], table[5]
    rows, shares = x[start:], (1.0, 1.0, 1.0, 1.0)
    if len(weight):
        shares = weight[start], weight[start + 1], weight[start + 2], weight[start + 3]
    gaps = 0
    for j in range(x.shape[1]):
        sums = total[j], first[j], second[j], low[j], high[j]
        for i in range(_TOGETHER):
            gaps += np.isnan(rows[i, j])
            sums = _with(sums, origin[j], rows[i, j], shares[i])
        total[j], first[j], second[j], low[j], high[j] = sums
    return gaps


@lean
def largest(table: Floats, column: int) -> float:
    """The magnitude of the column's values at most, and 0 if it has none."""
    return float(max(-table[LOW, column], table[HIGH, column], 0.0))


@compiled
def observe(x: Matrix, weight: Vector, before: Matrix, after: OutMatrix) -> int:
    """`after` = `before` plus the rows.

    Returns the flags that apply: HAS_GAPS, HAS_FAR, TOO_LARGE, and NEW_CODE for a new extreme that `is_code`.
    """
    width = x.shape[1]
    for line in range(6):
        for j in range(width):
            after[line, j] = before[line, j]
    low, high = after[LOW], after[HIGH]
    gaps, grouped = 0, len(x) - len(x) % _TOGETHER
    for i in range(0, grouped, _TOGETHER):
        gaps += _add_rows(after, x, weight, i)
    for i in range(grouped, len(x)):
        gaps += add_row(after, x[i], weight[i] if len(weight) else 1.0)
    flags = HAS_GAPS if gaps else 0
    for j in range(width):
        if largest(after, j) > MAX_MAGNITUDE:
            flags |= TOO_LARGE
        if largest(after, j) > FAR * largest(before, j):
            flags |= HAS_FAR
        if (low[j] < before[LOW, j] and is_code(low[j])) or (high[j] > before[HIGH, j] and is_code(high[j])):
            flags |= NEW_CODE
    return flags
