"""The kernel SVM's dual by decomposition: maximise y·β − ½βᵀKβ, with βᵢ = yᵢαᵢ in its box and Σ β = 0.

With residuals r = y − Kβ, the optimum has no row that can rise with a larger residual than a row that can fall. Each
iteration takes rows that break this and optimises them in pairs, chosen by second-order gain (Fan, Chen and Lin,
2005). Without a bias, one more row with no kernel values, residual or bounds takes up the sum.
"""

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Matrix, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.solvers.svm.kernel_cache import KernelCache
from algorithms.solvers.svm.machines import Machine

_WORKING_ROWS = 512
"""Their kernel values stay in the processor's cache while pairs among them are optimised."""
_STEPS_A_ROW = 20
"""After this many, a new working set gains more than polishing this one."""


def ascend(
    cache: KernelCache, machine: Machine, signs: Floats, costs: Floats, biased: bool, tol: float, max_iter: int
) -> None:
    """Improve `machine`, from its best dual point, until it converges or has `max_iter` iterations."""
    low, high = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    beta = machine.alpha * signs
    residuals = signs - cache.times(beta)
    size, kept = min(_WORKING_ROWS, cache.capacity), np.empty(0, np.intp)
    random = np.random.default_rng(0)
    bias, worst = machine.bias if machine.trace else 0.0, cache.rounding(beta).max()
    while len(machine.trace) < max_iter and machine.primal:
        rising = np.where(beta < high, residuals - bias, -np.inf)
        falling = np.where(beta > low, bias - residuals, -np.inf)
        # The gap alone allows errors of √tol in the scores, so each row must also be near its own optimum.
        if machine.gap <= tol and max(rising.max(), falling.max()) <= 5 * tol:
            return
        rows = _working_set(rising, falling, kept, size, random)
        matrix, local = cache.among(rows), np.stack([beta[rows], residuals[rows], low[rows], high[rows]])
        if not biased:
            matrix, local = np.pad(matrix, (0, 1)), np.column_stack([local, [0, 0, -np.inf, np.inf]])
        diagonal, gains = matrix.diagonal().copy(), np.empty(len(matrix))
        _optimise_pairs(matrix, diagonal, local[0], local[1], local[2], local[3], gains, _STEPS_A_ROW * size)
        change = local[0, : len(rows)] - beta[rows]
        moved = np.flatnonzero(change)
        if not len(moved):
            return
        beta[rows] = local[0, : len(rows)]
        residuals -= cache.combination(rows[moved], change[moved])
        errors = cache.rounding(beta)
        # The residuals keep the errors of the largest β that they have passed through.
        if (worst := max(worst, errors.max())) > max(1e-3 * tol, 2 * errors.max()):
            residuals, worst = signs - cache.times(beta), errors.max()
        free = (beta > low) & (beta < high)
        kept = np.concatenate([np.setdiff1d(rows, kept), kept])
        kept = kept[free[kept]][: size // 2]
        bias = _bias(residuals, free, beta < high) if biased else 0.0
        squared_norm, margins = assess(beta, signs - residuals, bias, signs, errors)
        machine.offer(beta, bias, squared_norm, margins, costs)
        machine.bound(float(beta @ signs) - 0.5 * squared_norm, beta * signs)


def assess(beta: Floats, product: Floats, bias: float, signs: Floats, errors: Floats) -> tuple[float, Floats]:
    """βᵀKβ and the margins, from Kβ. Both are made worse by its errors, so that rounding never closes the gap."""
    squared_norm = max(0.0, float(beta @ product)) + float(np.linalg.norm(beta * errors))
    return squared_norm, signs * (product + bias) - errors


def _working_set(rising: Floats, falling: Floats, kept: Array, size: int, random: np.random.Generator) -> Array:
    """The recent free rows, which stop the iterations from undoing each other, and violators from either end.

    The very worst tend to be neighbours, all cured by one step, so they are drawn with some chance instead.
    """
    if size == len(rising):
        return np.arange(size)
    chance = (1 - random.random(len(rising))) ** 2
    each = (size - len(kept)) // 2 - 1
    chosen = [kept]
    for violations in rising, falling:
        urgency = violations * chance
        urgency[kept] = -np.inf
        drawn = np.argpartition(urgency, -each)[-each:]
        chosen += [drawn[urgency[drawn] > -np.inf], np.array([violations.argmax()])]
    return np.unique(np.concatenate(chosen))


def _bias(residuals: Floats, free: Array, can_rise: Array) -> float:
    """Free rows lie on the margin. Without any, take the middle of the interval that the others allow."""
    if free.any():
        return float(residuals[free].mean())
    return (
        float(residuals[can_rise].max(initial=residuals.min()) + residuals[~can_rise].min(initial=residuals.max())) / 2
    )


@compiled.reordered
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
