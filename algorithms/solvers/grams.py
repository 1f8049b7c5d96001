"""Σ wᵢzᵢzᵢᵀ over a block's rows, for several sets of row weights at once: the cost of a Hessian.

z is [1, (x − center)·shrink], and a frame is (center, shrink). Sparse rows are centred only where they store a value.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from algorithms.numerics.arrays import (
    Array,
    Floats,
    Indices,
    Layout,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Terms,
    Vector,
    flat,
)
from algorithms.numerics.compiled import compiled_lean, lean

OutSingles: TypeAlias = Annotated[Array, Layout("float32", 2, writable=True)]

_PIECE_VALUES = 1 << 16
"""Values in a piece that stays in the cache between being scaled and being multiplied."""
_MANY_SETS = 10
"""From here, forming each product of two columns once is quicker than a multiplication for each set."""


@lean
def _scale(x: Floats, center: Floats, shrink: Floats, root: Floats, out: Array) -> None:
    for i in range(len(x)):
        factor = root[i]
        out[i, 0] = factor
        for j in range(len(center)):
            out[i, j + 1] = (x[i, j] - center[j]) * shrink[j] * factor


@compiled_lean
def _scale_doubles(x: Matrix, center: Vector, shrink: Vector, root: Vector, out: OutMatrix) -> None:
    _scale(x, center, shrink, root, out)


@compiled_lean
def _scale_singles(x: Matrix, center: Vector, shrink: Vector, root: Vector, out: OutSingles) -> None:
    _scale(x, center, shrink, root, out)


@compiled_lean
def _add_stored_products(
    values: Vector, indices: Indices, indptr: Indices, center: Vector, shrink: Vector, weights: Vector,
    row: OutVector, total: OutVector,
) -> None:  # fmt: skip
    """`total` is a lower triangle, row by row. Each row's indices must rise. Unsigned places need no wrapping."""
    one = np.uint64(1)
    for i in range(len(weights)):
        first = np.uint64(indptr[i])
        for p in range(np.uint64(indptr[i + 1]) - first):
            j = np.uint64(indices[first + p])
            row[p] = (values[first + p] - center[j]) * shrink[j]
            weighted, line = weights[i] * row[p], (j + one) * (j + one + one) >> one
            total[line] += weighted
            for q in range(p + one):
                total[line + one + np.uint64(indices[first + q])] += weighted * row[q]


@compiled_lean
def _unpack(triangles: Matrix, squares: OutCube) -> None:
    for s in range(len(triangles)):
        for i in range(squares.shape[1]):
            line = i * (i + 1) >> 1
            for j in range(i + 1):
                squares[s, i, j] = squares[s, j, i] = triangles[s, line + j]


def squared(total: Floats) -> Floats:
    """Sets × (1 + width) × (1 + width), from a sum of `grams`."""
    if total.ndim == 3:
        return total
    size = math.isqrt(2 * total.shape[1])
    squares = np.empty((len(total), size, size))
    _unpack(total, squares)
    return squares


def grams(x: Terms, frame: tuple[Floats, Floats], weights: Floats, single: bool = False) -> Floats:
    """A matrix for each set, from sets × rows of weights. `single` multiplies dense rows in float32.

    Sum the blocks' results, and then have the sum `squared`: sparse rows give triangles, which are half as much to add.
    """
    size = x.shape[1] + 1
    if not isinstance(x, np.ndarray):
        total, stored = (
            np.zeros((len(weights), size * (size + 1) // 2)),
            x if x.has_sorted_indices else x.sorted_indices(),
        )
        for triangle, each in zip(total, weights, strict=True):
            _add_stored_products(*flat(stored), *frame, each, np.empty(size), triangle)
        # Summed in pairs, since a category's levels must add up to it within rounding.
        total[:, 0] = weights.sum(axis=1)
        return total
    total = np.zeros((len(weights), size, size))
    if single:
        # Products that float32 can hold only as subnormal numbers are slow, and count for nothing.
        weights = np.where(weights > 1e-20, weights, 0.0)
    scale = _scale_singles if single else _scale_doubles
    dtype = np.dtype(np.float32 if single else np.float64)
    step = max(1_024, _PIECE_VALUES // size)
    if len(weights) < _MANY_SETS or size > 256:
        # BLAS is quicker with a few columns of zeros than with a ragged edge.
        piece: Array = np.zeros((min(step, len(x)), size + -size % 8 if size > 32 else size), dtype)
        roots = np.sqrt(weights)
        for start in range(0, len(x), step):
            z = piece[: len(x) - start]
            for gram, root in zip(total, roots, strict=True):
                scale(x[start : start + step], *frame, root[start : start + step], z)
                gram += (z.T @ z)[:size, :size]
        return total

    # With many sets, form each product of two columns once, and weigh them all in one large multiplication.
    first, second = np.triu_indices(size)
    step = min(step, len(x), max(128, 16 * _PIECE_VALUES // len(first)))
    piece = np.empty((step, size), dtype)
    products, sums, ones = np.empty((len(first), step), dtype), np.zeros((len(first), len(weights))), np.ones(step)
    for start in range(0, len(x), step):
        count, at = min(step, len(x) - start), 0
        scale(x[start : start + count], *frame, ones, piece)
        columns = np.ascontiguousarray(piece[:count].T)
        for j in range(size):
            np.multiply(columns[j], columns[j:], out=products[at : at + size - j, :count])
            at += size - j
        sums += products[:, :count] @ weights[:, start : start + count].T.astype(dtype)
    total[:, first, second] = total[:, second, first] = sums.T
    return total
