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
from algorithms.numerics.lanes import WIDTH, if_less, load, store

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
    share = weight / (total + (total == 0.0))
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
def _with(column: tuple[Any, ...], value: Any, weight: float) -> tuple[Any, ...]:
    """One column's fields with one more value, unless that is a gap. Or four columns', as lanes."""
    total, origin, offset, squares, low, high = column
    # Only a gap's size is not above −1.
    size = abs(value)
    origin = if_less(0.0, abs(total), origin, if_less(-1.0, size, value, origin))
    weight, distance = if_less(-1.0, size, weight, 0.0), if_less(-1.0, size, (value - origin) - offset, 0.0)
    step, novelty = shares(total, weight)
    low, high = if_less(value, low, value, low), if_less(high, value, value, high)
    return total + weight, origin, offset + step * distance, squares + novelty * distance * distance, low, high


@inlined
def _add(columns: Moments, j: Any, value: float, weight: float) -> None:
    total, origin, offset, squares, low, high = columns
    column = total[j], origin[j], offset[j], squares[j], low[j], high[j]
    total[j], origin[j], offset[j], squares[j], low[j], high[j] = _with(column, value, weight)


@inlined
def add_row(table: Floats, row: Floats, weight: float) -> None:
    """Add the values that are not gaps. Both arrays are contiguous."""
    total, origin, offset, squares, low, high = columns = fields(table)
    rest = len(row) - len(row) % WIDTH
    for j in range(0, rest, WIDTH):
        four = load(total, j), load(origin, j), load(offset, j), load(squares, j), load(low, j), load(high, j)
        four = _with(four, load(row, j), weight)
        for field in range(len(four)):
            store(table, field * table.shape[1] + j, four[field])
    for j in range(rest, len(row)):
        _add(columns, j, row[j], weight)


@inlined
def add_rows(table: Floats, x: Floats, weight: Floats) -> bool:
    """`weight` is empty for all ones. Returns whether there was a gap."""
    has_gaps = False
    for i in range(len(x)):
        add_row(table, x[i], weight[i] if len(weight) else 1.0)
        for j in range(x.shape[1]):
            has_gaps |= np.isnan(x[i, j])
    return has_gaps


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
