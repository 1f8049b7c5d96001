"""Σ wᵢzᵢzᵢᵀ over a block's rows, for several sets of row weights at once: the cost of a Hessian.

z is [1, (x − center)·shrink], and a frame is (center, shrink). Sparse rows are centred only where they store a value.
"""

from typing import Annotated, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Indices, Layout, Matrix, OutCube, OutMatrix, Terms, Vector, flat
from algorithms.numerics.compiled import compiled, jitable

OutSingles: TypeAlias = Annotated[Array, Layout("float32", 2, writable=True)]

_PIECE_VALUES = 1 << 16
"""Values in a piece that stays in the cache between being scaled and being multiplied."""
_MANY_SETS = 10
"""From here, forming each product of two columns once is quicker than a multiplication for each set."""


@jitable
def _scale(x: Floats, center: Floats, shrink: Floats, root: Floats, out: Array) -> None:
    for i in range(len(x)):
        factor = root[i]
        out[i, 0] = factor
        for j in range(len(center)):
            out[i, j + 1] = (x[i, j] - center[j]) * shrink[j] * factor


@compiled
def _scale_doubles(x: Matrix, center: Vector, shrink: Vector, root: Vector, out: OutMatrix) -> None:
    _scale(x, center, shrink, root, out)


@compiled
def _scale_singles(x: Matrix, center: Vector, shrink: Vector, root: Vector, out: OutSingles) -> None:
    _scale(x, center, shrink, root, out)


@compiled
def _add_stored_products(
    values: Vector, indices: Indices, indptr: Indices, center: Vector, shrink: Vector, weights: Matrix, total: OutCube
) -> None:
    """Each pair of a row's entries goes, doubled, to one side of the diagonal."""
    row = np.empty(len(center))
    for s in range(len(weights)):
        for i in range(weights.shape[1]):
            total[s, 0, 0] += weights[s, i]
            first = indptr[i]
            for p in range(first, indptr[i + 1]):
                j = indices[p]
                z = (values[p] - center[j]) * shrink[j]
                weighted, line = 2 * weights[s, i] * z, total[s, j + 1]
                line[0] += weighted
                line[j + 1] += weighted * z / 2
                row[np.uint64(p - first)] = z
                for q in range(p - first):
                    line[np.uint64(indices[np.uint64(first + q)] + 1)] += weighted * row[q]


def symmetric(total: Floats) -> Floats:
    return np.asarray((total + total.mT) / 2)


def grams(x: Terms, frame: tuple[Floats, Floats], weights: Floats, single: bool = False) -> Floats:
    """Sets × (1 + width) × (1 + width), from sets × rows of weights. `single` multiplies dense rows in float32.

    Sum the blocks' results, and then make the sum `symmetric`: that of sparse rows is lopsided.
    """
    size = x.shape[1] + 1
    total = np.zeros((len(weights), size, size))
    if not isinstance(x, np.ndarray):
        _add_stored_products(*flat(x), *frame, weights, total)
        return total
    if single:
        # Products that float32 can hold only as subnormal numbers are slow, and count for nothing.
        weights = np.where(weights > 1e-20, weights, 0.0)
    scale = _scale_singles if single else _scale_doubles
    dtype = np.dtype(np.float32 if single else np.float64)
    step = max(512, _PIECE_VALUES // size)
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
