"""Running means and variances, all by one update (Welford, 1962; Chan, Golub and LeVeque, 1979).

Rows of weight w join earlier ones of weight W. With δ their mean less the earlier mean, and S the weighted sum of
squares about the mean,

    mean += δ·w/(W + w)        S += δ²·W·w/(W + w) + their own S

One row is the case where their own S is 0. A scatter matrix takes δδᵀ for δ². To forget, let W fade first.
A mean is kept as origin + offset, where the origin is among the values, so that a column far from 0 loses no digits.

A *table* is a matrix with a row for each field of `Moments`, and a column for each column of the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.numerics.arrays import (
    NO_FLOATS,
    Array,
    Floats,
    Indices,
    Matrix,
    OutMatrix,
    OutVector,
    Terms,
    Vector,
    flat,
)
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.double_double import two_sum

_ALL = slice(None)
_NO_VALUES = np.array([[0.0], [0.0], [0.0], [0.0], [np.inf], [-np.inf]])


class Moments(NamedTuple):
    weight: Floats
    origin: Floats
    offset: Floats
    squares: Floats
    low: Floats
    high: Floats


@inlined
def shares(before: Any, weight: Any, constant: float = 1.0) -> tuple[Any, Any]:
    """The factors of δ and of δ² in the update, for numbers or arrays. Both are 0 while there is no weight.

    A mean is the weight of a constant term. Where that is not 1, δ is a value less `constant` times the mean.
    """
    total = before + weight * constant * constant
    share = weight / (total + (total == 0))
    return share * constant, before * share


@inlined.exact
def fields(table: Floats) -> Moments:
    """Views of the table's rows."""
    return Moments(table[0], table[1], table[2], table[3], table[4], table[5])


def blank(width: int) -> Floats:
    return _NO_VALUES.repeat(width, axis=1)


def is_sound(table: Floats, width: int) -> bool:
    """For a table from a file."""
    if table.shape != (len(Moments._fields), width):
        return False
    columns = fields(table)
    return bool(np.isfinite([columns.weight, columns.origin, columns.offset, columns.squares]).all())


@inlined
def mean(table: Floats, at: Any = _ALL) -> Any:
    columns = fields(table)
    return columns.origin[at] + columns.offset[at]


@inlined
def variance(table: Floats, at: Any = _ALL) -> Any:
    columns = fields(table)
    return columns.squares[at] / (columns.weight[at] + (columns.weight[at] == 0))


def deviation(table: Floats, constant: float = 0.0) -> Floats:
    """Standard deviations, with `constant` for the columns that never vary."""
    variances = variance(table)
    return np.where(variances > 0, np.sqrt(np.abs(variances)), constant)


@inlined
def largest(table: Floats, at: Any = _ALL) -> Any:
    """The magnitude of a column's values at most, and 0 if it has none."""
    columns = fields(table)
    return np.maximum(np.maximum(-columns.low[at], columns.high[at]), 0.0)


@inlined
def _with(column: tuple[float, ...], value: float, weight: float) -> tuple[float, ...]:
    """One column's fields with one more value, unless that is a gap."""
    total, origin, offset, squares, low, high = column
    is_gap = np.isnan(value)
    origin = value if (total == 0) & (not is_gap) else origin
    weight, distance = (0.0, 0.0) if is_gap else (weight, (value - origin) - offset)
    step, novelty = shares(total, weight)
    low, high = value if value < low else low, value if value > high else high
    return total + weight, origin, offset + step * distance, squares + novelty * distance * distance, low, high


@inlined
def _add(columns: Moments, j: Any, value: float, weight: float) -> None:
    """Every field is stored, changed or not, so that a loop over columns can run on vectors."""
    total, origin, offset, squares, low, high = columns
    column = total[j], origin[j], offset[j], squares[j], low[j], high[j]
    total[j], origin[j], offset[j], squares[j], low[j], high[j] = _with(column, value, weight)


@inlined
def add_row(table: Floats, row: Floats, weight: float) -> int:
    """Add the values that are not gaps, and count those that are."""
    columns, gaps = fields(table), 0
    for j in range(len(row)):
        gaps += np.isnan(row[j])
        _add(columns, j, row[j], weight)
    return gaps


@inlined
def add_rows(table: Floats, x: Floats, weight: Floats) -> int:
    """`weight` is empty for all ones."""
    gaps = 0
    for i in range(len(x)):
        gaps += add_row(table, x[i], weight[i] if len(weight) else 1.0)
    return gaps


@compiled
def _add_rows(table: OutMatrix, x: Matrix, weight: Vector) -> None:
    add_rows(table, x, weight)


def merge(left: Floats, right: Floats) -> Floats:
    a, b = fields(left), fields(right)
    origin = np.where(a.weight > 0, a.origin, b.origin)
    distance = (b.origin - origin) + (b.offset - a.offset)
    step, novelty = shares(a.weight, b.weight)
    offset, squares = a.offset + step * distance, a.squares + b.squares + novelty * distance * distance
    return np.array(
        [a.weight + b.weight, origin, offset, squares, np.minimum(a.low, b.low), np.maximum(a.high, b.high)]
    )


def of_sums(weight: Any, origin: Any, sums: Array, squares: Array, low: Any = -np.inf, high: Any = np.inf) -> Floats:
    """The table, from Σw(x − origin) and Σw(x − origin)². Sparse columns keep those, since a 0 adds nothing to them."""
    offset = sums / np.where(weight > 0, weight, 1.0)
    table = blank(len(sums))
    for field, values in zip(
        table, (weight, origin, offset, np.maximum(squares - offset * sums, 0), low, high), strict=True
    ):
        field[:] = values
    return table


def measure(x: Terms, weight: Floats | None = None) -> Floats:
    """The table of one block. In dense terms, NaN is missing."""
    if not isinstance(x, np.ndarray):
        return _measure_sparse(x, np.ones(x.shape[0]) if weight is None else weight)
    table = blank(x.shape[1])
    _add_rows(table, x, NO_FLOATS if weight is None else weight)
    return table


def _measure_sparse(x: csr_array, weight: Floats) -> Floats:
    """That of the stored values, merged with that of the zeros."""
    (rows, width), stored, zeros = x.shape, blank(x.shape[1]), blank(x.shape[1])
    counts = np.zeros(width)
    _add_stored(stored, *flat(x), weight, counts)
    lacking, columns = counts < rows, fields(zeros)
    columns.weight[lacking] = np.maximum(weight.sum() - fields(stored).weight[lacking], 0.0)
    columns.low[lacking] = columns.high[lacking] = 0.0
    return merge(stored, zeros)


@compiled
def _add_stored(
    table: OutMatrix, values: Vector, indices: Indices, indptr: Indices, weight: Vector, counts: OutVector
) -> None:
    columns = fields(table)
    for i in range(len(weight)):
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            _add(columns, np.uint64(indices[at]), values[at], weight[i])
            counts[np.uint64(indices[at])] += 1


@inlined.exact
def centre(row: Floats, origin: Floats, offset: Floats, before: float, weight: float) -> float:
    """The update for a scatter's root, in `compiled.exact` code. The origin moves with the mean, which may forget.

    It leaves δ in `row`, and returns what to multiply that by before the root absorbs it.
    """
    step, novelty = shares(before, weight)
    for j in range(len(row)):
        distance = (row[j] - origin[j]) - offset[j]
        # Stepping from the heavier side keeps a constant column exact.
        if weight > before:
            origin[j], offset[j] = two_sum(row[j], -distance * (novelty / weight))
        else:
            origin[j], offset[j] = two_sum(origin[j], offset[j] + distance * step)
        row[j] = distance
    return math.sqrt(novelty)
