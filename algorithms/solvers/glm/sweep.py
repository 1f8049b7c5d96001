"""The two products of a pass over a block: its scores (φ − center)·W, and its gradient Σ pushᵢ·(φᵢ − center).

Rows are centred as they are read, so an offset costs neither digits nor a copy. Sparse rows are centred only where they
store a value. Dense rows are read from four places at once, which hides the wait for memory.
"""

import numpy as np

from algorithms.numerics.arrays import Floats, Indices, Matrix, OutMatrix, Terms, Vector, flat
from algorithms.numerics.compiled import compiled

_FEW_OUTPUTS = 4
"""Past this, a centred copy for BLAS is quicker than a reading of the rows for each output."""


def scores_of(x: Terms, center: Floats, bias: Floats, weights: Floats) -> Floats:
    """Rows × outputs, from `weights` of outputs × width."""
    scores = np.empty((x.shape[0], len(weights)))
    if not isinstance(x, np.ndarray):
        _score_stored(*flat(x), center, bias, weights, scores)
    elif len(weights) <= _FEW_OUTPUTS:
        _score(x, center, bias, weights, scores)
    else:
        np.add((x - center) @ weights.T, bias, out=scores)
    return scores


def gradient_of(x: Terms, center: Floats, pushes: Floats) -> Floats:
    """Outputs × width, from `pushes` of rows × outputs."""
    gradient = np.zeros((pushes.shape[1], len(center)))
    if not isinstance(x, np.ndarray):
        _add_stored(*flat(x), center, pushes, gradient)
    elif len(gradient) <= _FEW_OUTPUTS:
        _add(x, center, pushes, gradient)
    else:
        gradient = pushes.T @ (x - center)
    return gradient


@compiled.reordered
def _score(x: Matrix, center: Vector, bias: Vector, weights: Matrix, scores: OutMatrix) -> None:
    # Where the rows do not divide by four, the quarters overlap.
    stride = len(x) >> 2
    for a in range(len(x) - 3 * stride):
        b, c, d = a + stride, a + 2 * stride, a + 3 * stride
        for k in range(len(weights)):
            at_a = at_b = at_c = at_d = 0.0
            for j in range(len(center)):
                at_a += (x[a, j] - center[j]) * weights[k, j]
                at_b += (x[b, j] - center[j]) * weights[k, j]
                at_c += (x[c, j] - center[j]) * weights[k, j]
                at_d += (x[d, j] - center[j]) * weights[k, j]
            scores[a, k], scores[b, k] = at_a + bias[k], at_b + bias[k]
            scores[c, k], scores[d, k] = at_c + bias[k], at_d + bias[k]


@compiled
def _add(x: Matrix, center: Vector, pushes: Matrix, gradient: OutMatrix) -> None:
    stride = len(x) >> 2
    for a in range(len(x) - 3 * stride):
        b, c, d = a + stride, a + 2 * stride, a + 3 * stride
        for k in range(len(gradient)):
            # A row that lies in two quarters counts in the later.
            once = 1.0 if a < stride else 0.0
            by_a, by_b, by_c, by_d = once * pushes[a, k], once * pushes[b, k], once * pushes[c, k], pushes[d, k]
            for j in range(len(center)):
                first = (x[a, j] - center[j]) * by_a + (x[b, j] - center[j]) * by_b
                gradient[k, j] += first + (x[c, j] - center[j]) * by_c + (x[d, j] - center[j]) * by_d


@compiled
def _score_stored(
    values: Vector, indices: Indices, indptr: Indices, center: Vector, bias: Vector, weights: Matrix, scores: OutMatrix
) -> None:
    for k in range(len(weights)):
        for i in range(len(scores)):
            score = 0.0
            for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j = np.uint64(indices[p])
                score += (values[p] - center[j]) * weights[k, j]
            scores[i, k] = score + bias[k]


@compiled
def _add_stored(
    values: Vector, indices: Indices, indptr: Indices, center: Vector, pushes: Matrix, gradient: OutMatrix
) -> None:
    for k in range(len(gradient)):
        for i in range(len(pushes)):
            push = pushes[i, k]
            for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j = np.uint64(indices[p])
                gradient[k, j] += push * (values[p] - center[j])
