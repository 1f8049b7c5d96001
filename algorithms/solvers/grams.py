"""Σ wᵢzᵢzᵢᵀ over a block's rows, for several sets of row weights at once: the cost of a Hessian or a scatter matrix.

z is [1, (x − center)·shrink]. Sparse rows are centred only where they store a value.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import (
    Array,
    Floats,
    Indices,
    Layout,
    Matrix,
    OutMatrix,
    OutVector,
    Terms,
    Vector,
    dense,
    flat,
)
from algorithms.numerics.compiled import compiled, inlined

_OutSingles: TypeAlias = Annotated[Array, Layout("float32", 2, writable=True)]

_PIECE_VALUES, _ROWS_A_COLUMN = 1 << 15, 4
"""A piece stays in the cache between being scaled and being multiplied, but has rows enough to keep BLAS busy."""
_MANY_SETS, _FEW_TERMS = 10, 256
"""For so many sets of such short rows, forming each product of two columns once beats a multiplication for each set."""
_PRODUCTS = 1 << 20
"""Of those, the most that are held at once."""
_FAINTEST = 1e-20
"""Below this weight, float32 holds products only as subnormal numbers, which are slow and count for nothing."""


class Frame(NamedTuple):
    center: Floats
    shrink: Floats

    @classmethod
    def about(cls, center: Floats) -> "Frame":
        return cls(center, np.ones(len(center)))


def half_grams(x: Terms, frame: Frame, weights: Floats, single: bool = False) -> Floats:
    """A matrix for each set, from sets × rows of weights. `single` multiplies dense rows in float32.

    Sum the blocks' results, and then take them `mirrored`: a sparse row fills only one of each two like entries.
    """
    size = x.shape[1] + 1
    halves = np.zeros((len(weights), size, size))
    if not isinstance(x, np.ndarray):
        for half, weight in zip(halves, weights, strict=True):
            _add_stored_products(*flat(x), *frame, weight, np.empty(size), half)
        # Summed in pairs, since a category's levels must add up to it within rounding.
        halves[:, 0, 0] = weights.sum(axis=1) / 2
        return halves
    weights, no_targets = weights * (weights > _FAINTEST) if single else weights, np.empty((len(x), 0))
    if len(weights) < _MANY_SETS or size > _FEW_TERMS:
        for half, weight in zip(halves, weights, strict=True):
            for z in pieces(x, no_targets, frame, weight, single):
                half += z.T @ z
        halves /= 2
        return halves
    first, second = np.triu_indices(size)
    step, start = min(len(x), max(128, _PRODUCTS // len(first))), 0
    sums, products = np.zeros((len(first), len(weights))), np.empty((len(first), step), "f4" if single else "f8")
    by_first = np.split(products, np.flatnonzero(first == second)[1:])
    for z in pieces(x, no_targets, frame, np.ones(len(x)), single, step):
        columns = np.ascontiguousarray(z.T)
        for j, own in enumerate(by_first):
            np.multiply(columns[j], columns[j:], out=own[:, : len(z)])
        sums += products[:, : len(z)] @ weights[:, start : start + step].T.astype(z.dtype)
        start += step
    halves[:, first, second] = np.where(first == second, 0.5, 1.0) * sums.T
    return halves


def mirrored(halves: Floats) -> Floats:
    return halves + halves.mT


def pieces(x: Terms, y: Floats, frame: Frame, weight: Floats, single: bool = False, step: int = 0) -> Iterator[Array]:
    """Dense rows of √weight·z, for the columns [x, y], `step` at a time. Each piece overwrites the one before."""
    size, root = 1 + len(frame.center), np.sqrt(weight)
    step = step or max(_PIECE_VALUES // size, _ROWS_A_COLUMN * size)
    buffer = np.empty((min(step, len(y)), size), np.float32 if single else np.float64)
    for start in range(0, len(y), step):
        some, piece = slice(start, start + step), buffer[: len(y) - start]
        (_fill_singles if single else _fill_doubles)(dense(x[some]), y[some], *frame, root[some], piece)
        yield piece


@inlined
def _fill(x: Floats, y: Floats, center: Floats, shrink: Floats, root: Floats, out: Array) -> None:
    width = x.shape[1]
    for i in range(len(x)):
        factor = out[i, 0] = root[i]
        for j in range(width):
            out[i, 1 + j] = (x[i, j] - center[j]) * shrink[j] * factor
        for k in range(y.shape[1]):
            out[i, 1 + width + k] = (y[i, k] - center[width + k]) * shrink[width + k] * factor


@compiled
def _fill_doubles(x: Matrix, y: Matrix, center: Vector, shrink: Vector, root: Vector, out: OutMatrix) -> None:
    _fill(x, y, center, shrink, root, out)


@compiled
def _fill_singles(x: Matrix, y: Matrix, center: Vector, shrink: Vector, root: Vector, out: _OutSingles) -> None:
    _fill(x, y, center, shrink, root, out)


@compiled
def _add_stored_products(
    values: Vector, indices: Indices, indptr: Indices, center: Vector, shrink: Vector, weight: Vector,
    row: OutVector, half: OutMatrix,
) -> None:  # fmt: skip
    """`row` is room to work in. Unsigned places need no wrapping."""
    one = np.uint64(1)
    for i in range(len(weight)):
        first = np.uint64(indptr[i])
        for p in range(np.uint64(indptr[i + 1]) - first):
            j = np.uint64(indices[first + p])
            row[p] = (values[first + p] - center[j]) * shrink[j]
            weighted = weight[i] * row[p]
            half[j + one, 0] += weighted
            half[j + one, j + one] += 0.5 * weighted * row[p]
            for q in range(p):
                half[j + one, np.uint64(indices[first + q]) + one] += weighted * row[q]
