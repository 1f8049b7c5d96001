"""A block's scores, loss and gradient, in one reading of its rows.

Rows go a tile at a time through each stage, so that one row's exponential does not hold up the next row, and a tile is
still in the cache for its gradient.
"""

import math
from typing import Any

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Ints, Matrix, OutMatrix, OutVector, Terms, Vector, flat
from algorithms.numerics.compiled import compiled, lean, lean_sums
from algorithms.objectives.losses import Loss, row_loss

_TILE_VALUES = 500
"""The values in a tile, which then fits the nearest cache."""
_MATRIX_TILE = 64
"""The rows in a tile where BLAS does the products."""
_EVEN_ODDS = math.log(2) - 1e-9
"""A classifier is unsure of a row whose loss is above this."""


def sweep(
    loss: Loss, x: Terms, y: Floats, weight: Floats, center: Floats, bias: Floats, weights: Floats
) -> tuple[Floats, list[Any]]:
    """The scores, and the sums of [loss, unsure rows, bias gradient, gradient]. `weights` are outputs × width."""
    outputs, width = weights.shape
    by_matrix = outputs > 1 and width > 8 and isinstance(x, np.ndarray)
    tile = _MATRIX_TILE if by_matrix else 1 + _TILE_VALUES * len(y) // (x.size + 10 * len(y))
    work = np.empty((tile * by_matrix, width)), np.empty((tile, outputs))
    scores, gradients = np.empty((len(y), outputs)), (np.zeros(outputs), np.zeros((outputs, width)))
    totals = _sweep(loss, *flat(x), y, weight, center, bias, weights, *work, scores, *gradients)
    return scores, [*totals, *gradients]


@compiled
def _sweep(
    loss: Loss, values: Vector, indices: Indices, indptr: Indices, y: Matrix, weight: Vector, center: Vector,
    bias: Vector, weights: Matrix, centred: OutMatrix, pushes: OutMatrix, scores: OutMatrix, bias_gradient: OutVector,
    gradient: OutMatrix,
) -> tuple[float, int]:  # fmt: skip
    width, total, unsure, slope = len(center), 0.0, 0, np.empty(len(bias))
    rows = values, indices, indptr, center
    for first in range(0, len(y), len(pushes)):
        last = min(first + len(pushes), len(y))
        if len(centred):
            for i in range(first, last):
                for j in range(width):
                    centred[i - first, j] = values[np.uint64(i * width + j)] - center[j]
            np.dot(centred[: last - first], weights.T, scores[first:last])
        else:
            _score(*rows, first, last, weights, scores)
        value, doubted = _push(loss, y, weight, bias, first, last, scores, slope, pushes, bias_gradient)
        total, unsure = total + value, unsure + doubted
        if len(centred):
            gradient += np.dot(pushes[: last - first].T, centred[: last - first])
        else:
            _add_gradient(*rows, first, last, pushes, gradient)
    return total, unsure


@lean_sums
def _score(
    values: Floats, indices: Ints, indptr: Ints, center: Floats, first: int, last: int, weights: Floats, scores: Floats
) -> None:
    sparse, width = len(indptr) > 0, len(center)
    for k in range(len(weights)):
        for i in range(first, last):
            start, score = np.uint64(indptr[i] if sparse else i * width), 0.0
            for p in range(np.uint64(indptr[i + 1] - indptr[i] if sparse else width)):
                j = np.uint64(indices[start + p]) if sparse else p
                score += (values[start + p] - center[j]) * weights[k, j]
            scores[np.uint64(i), k] = score


@lean
def _push(
    loss: Loss, y: Floats, weight: Floats, bias: Floats, first: int, last: int,
    scores: Floats, slope: Floats, pushes: Floats, bias_gradient: Floats,
) -> tuple[float, int]:  # fmt: skip
    """Add the bias to the scores, and set each row's push: its weighted gradient by score."""
    total, unsure = 0.0, 0
    for i in range(max(first, 0), last):
        importance = weight[i] if len(weight) else 1.0
        for k in range(len(bias)):
            scores[i, k] += bias[k]
        value = row_loss(loss, y, scores, i, slope)
        for k in range(len(bias)):
            pushes[np.uint64(i - first), k] = importance * slope[k]
            bias_gradient[k] += importance * slope[k]
        total += importance * value
        unsure += value > _EVEN_ODDS
    return total, unsure


@lean_sums
def _add_gradient(
    values: Floats, indices: Ints, indptr: Ints, center: Floats, first: int, last: int, pushes: Floats, gradient: Floats
) -> None:
    sparse, width = len(indptr) > 0, len(center)
    for k in range(len(gradient)):
        for i in range(first, last):
            start, push = np.uint64(indptr[i] if sparse else i * width), pushes[np.uint64(i - first), k]
            for p in range(np.uint64(indptr[i + 1] - indptr[i] if sparse else width)):
                j = np.uint64(indices[start + p]) if sparse else p
                gradient[k, j] += push * (values[start + p] - center[j])
