"""Updating a root in echelon form (see `triangular`) one row at a time, by Givens rotations, in O(width²)."""

import math

import numpy as np

from algorithms.numerics.arrays import Floats, Ints, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.triangular import NEGLIGIBLE, RANK_TOLERANCE, ROUNDING, column_squares, resolution


@inlined.exact
def load(values: Floats, indices: Ints, indptr: Ints, i: int, width: int, row: Floats) -> None:
    """Put row i of `arrays.flat` terms at the start of `row`."""
    for j in range(width):
        row[j] = 0.0 if len(indptr) else values[i * width + j]
    if len(indptr):
        for p in range(indptr[i], indptr[i + 1]):
            row[indices[p]] = values[p]


@inlined.reordered
def absorb(root: Floats, row: Floats, unseen: Floats) -> int:
    """Add rowᵀrow to the scatter, using up `row`. Returns the column whose zero row it filled, or −1.

    What is left of column j is taken for rounding, and dropped, when it is no more than `unseen[j]`.
    """
    columns = len(row)
    for j in range(columns):
        value, pivot = row[j], root[j, j]
        if abs(value) <= unseen[j]:
            continue
        length = math.sqrt(pivot * pivot + value * value)
        if length == 0:
            continue
        cosine, sine = pivot / length, value / length
        root[j, j] = length
        # Unsigned indices let the loop vectorise.
        for k in range(np.uint64(j + 1), np.uint64(columns)):
            above, below = root[j, k], row[k]
            root[j, k] = cosine * above + sine * below
            row[k] = cosine * below - sine * above
        if pivot == 0:
            return j
    return -1


@inlined.exact
def weigh(row: Floats, scale: float, mean: Floats, squares: Floats, unseen: Floats) -> None:
    """Scale `row`, add it to the columns' `squares`, and find what `absorb` may take for its rounding."""
    for j in range(len(row)):
        row[j] *= scale
        squares[j] += row[j] * row[j]
        unseen[j] = RANK_TOLERANCE * math.sqrt(squares[j]) + scale * (ROUNDING * abs(mean[j]) + NEGLIGIBLE)


def echelon(root: Floats, means: Floats, weight: float) -> Floats:
    """The same root in echelon form. `means` and `weight` bound the rounding of its columns."""
    columns = root.shape[1]
    result = np.zeros((columns, columns))
    unseen = resolution(np.sqrt(column_squares(root)), means, weight)
    _absorb_all(np.ascontiguousarray(root), unseen, np.empty(columns), result)
    return result


@compiled.reordered
def _absorb_all(rows: Matrix, unseen: Vector, row: OutVector, root: OutMatrix) -> None:
    for i in range(len(rows)):
        for j in range(len(row)):
            row[j] = rows[i, j]
        absorb(root, row, unseen)
