"""The kernel SVM's dual by decomposition: maximise y·β − ½βᵀKβ, with βᵢ = yᵢαᵢ in its box and Σ β = 0.

With residuals r = y − Kβ, the optimum has no row that can rise with a larger residual than a row that can fall. Each
iteration takes the rows that break this most and optimises them in pairs, chosen by second-order gain (Fan, Chen and
Lin, 2005). Without a bias, one more row with no kernel values, residual or bounds takes up the sum.
"""

from collections.abc import Callable

import numpy as np

from algorithms.arrays import Array, Floats, Matrix, OutVector, Vector
from algorithms.batch.svm.kernel_cache import KernelCache
from algorithms.batch.svm.machines import Machine
from algorithms.compiled import kernel

_WORKING_ROWS = 512
_STEPS_A_ROW = 20


def ascend(
    cache: KernelCache,
    machine: Machine,
    signs: Floats,
    costs: Floats,
    biased: bool,
    tol: float,
    max_iter: int,
    poll: Callable[[], None],
) -> None:
    """Improve `machine` until it converges or has `max_iter` iterations."""
    low, high = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    beta, residuals = np.zeros(len(signs)), signs.copy()
    size, kept = min(_WORKING_ROWS, cache.capacity), np.empty(0, np.intp)
    while len(machine.trace) < max_iter and machine.gap > tol:
        poll()
        rows = _working_set(
            np.where(beta < high, residuals, -np.inf), np.where(beta > low, residuals, np.inf), kept, size
        )
        matrix, local = cache.among(rows), np.stack([beta[rows], residuals[rows], low[rows], high[rows]])
        if not biased:
            matrix, local = np.pad(matrix, (0, 1)), np.column_stack([local, [0, 0, -np.inf, np.inf]])
        _optimise_pairs(matrix, matrix.diagonal().copy(), *local, np.empty(len(matrix)), _STEPS_A_ROW * size)
        change = local[0, : len(rows)] - beta[rows]
        moved = np.flatnonzero(change)
        if not len(moved):
            return
        beta[rows] = local[0, : len(rows)]
        residuals -= cache.combination(rows[moved], change[moved])
        free = (beta > low) & (beta < high)
        kept = np.concatenate([np.setdiff1d(rows, kept), kept])
        kept = kept[free[kept]][: size // 2]
        bias = _bias(residuals, free, beta < high) if biased else 0.0
        squared_norm = max(0.0, float(beta @ (signs - residuals)))
        machine.offer(beta, bias, squared_norm, 1 + signs * (bias - residuals), costs)
        machine.bound(float(beta @ signs) - 0.5 * squared_norm, beta * signs)


def _working_set(rising: Floats, falling: Floats, kept: Array, size: int) -> Array:
    """The recent free rows, which stop the iterations from undoing each other, and the worst at either end."""
    if size == len(rising):
        return np.arange(size)
    rising[kept], falling[kept] = -np.inf, np.inf
    each = (size - len(kept)) // 2
    ends = [np.argpartition(order, each)[:each] for order in (-rising, falling)]
    return np.unique(np.concatenate([kept, *ends]))


def _bias(residuals: Floats, free: Array, can_rise: Array) -> float:
    """Free rows lie on the margin. Without any, take the middle of the interval that the others allow."""
    if free.any():
        return float(residuals[free].mean())
    return (
        float(residuals[can_rise].max(initial=residuals.min()) + residuals[~can_rise].min(initial=residuals.max())) / 2
    )


@kernel
def _optimise_pairs(
    matrix: Matrix,
    diagonal: Vector,
    beta: OutVector,
    residuals: OutVector,
    low: Vector,
    high: Vector,
    gains: OutVector,
    steps: int,
) -> None:
    """Step until the worst violation is a tenth of what it was."""
    count, enough = len(beta), 0.0
    for step in range(steps):
        i, top = 0, -np.inf
        for k in range(count):
            candidate = residuals[k] if beta[k] < high[k] else -np.inf
            if candidate > top:
                i, top = k, candidate
        first, own = matrix[i], diagonal[i]
        for k in range(count):
            excess = max(top - residuals[k], 0.0) if beta[k] > low[k] else 0.0
            gains[k] = excess * excess / max(own + diagonal[k] - 2 * first[k], 1e-15 * own + 1e-300)
        j, best = 0, 0.0
        for k in range(count):
            if gains[k] > best:
                j, best = k, gains[k]
        if best == 0:
            return
        if step % 8 == 0:
            violation = 0.0
            for k in range(count):
                violation = max(violation, top - residuals[k] if beta[k] > low[k] else 0.0)
            enough = max(enough, 0.1 * violation, 1e-13)
            if violation <= enough:
                return
        rise, fall, second = high[i] - beta[i], beta[j] - low[j], matrix[j]
        move = min((top - residuals[j]) / max(own + diagonal[j] - 2 * first[j], 1e-15 * own + 1e-300), rise, fall)
        beta[i] = high[i] if move == rise else beta[i] + move
        beta[j] = low[j] if move == fall else beta[j] - move
        for k in range(count):
            residuals[k] -= move * (first[k] - second[k])
