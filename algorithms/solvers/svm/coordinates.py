"""The linear SVM by dual coordinate descent (Hsieh and others, 2008): the fastest way on wide, well-scaled data.

The bias is the multiplier of Σ αᵢyᵢ = 0. Within a sweep it moves as the weight of a constant column would, and each
sweep starts by moving it once more by what is left of the sum.
"""

import numpy as np

from algorithms.numerics.arrays import Indices, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled
from algorithms.predictors.kernels import squared_norms
from algorithms.solvers.svm.machines import Machine
from algorithms.solvers.svm.problem import Problem
from algorithms.solvers.svm.table import add_row, row_dot

_PATIENCE = 8
"""Iterations in which the gap must halve."""


def descend(problem: Problem, machine: Machine, max_iter: int) -> None:
    """Improve `machine` until it converges, has `max_iter` iterations, or gains too slowly to go on."""
    table, signs, costs = problem.table, problem.signs, problem.costs
    x = table.take(np.arange(table.rows))
    norms = squared_norms(x)
    constant = 0.05 * float(norms.mean()) * problem.biased
    norms += constant
    alpha, weights, bias = np.zeros(table.rows), np.zeros(table.width), 0.0
    active = np.arange(table.rows, dtype=np.int32)
    random = np.random.default_rng(0)
    gaps: list[float] = []
    while len(machine.trace) < max_iter and machine.gap > problem.tol:
        if len(gaps) > _PATIENCE and machine.gap > 0.5 * gaps[-_PATIENCE]:
            return
        gaps.append(machine.gap)
        for _ in range(min(20, 4 * table.rows // max(1, len(active)))):
            problem.poll()
            random.shuffle(active)
            bias += constant * float(alpha @ signs)
            bias = _sweep(*flat(x), active, signs, costs, norms, constant, bias, alpha, weights)
        margins = problem.margins(weights, bias)
        machine.offer(weights, bias, float(weights @ weights), margins, costs)
        problem.certify(machine, alpha)
        # Rows that press against a bound sit out until the next check.
        resting = ((alpha == 0) & (margins > 1.02)) | ((alpha == costs) & (margins < 0.98))
        active = np.flatnonzero(~resting).astype(np.int32)


@compiled.reordered
def _sweep(
    values: Vector,
    indices: Indices,
    indptr: Indices,
    order: Indices,
    signs: Vector,
    costs: Vector,
    norms: Vector,
    constant: float,
    bias: float,
    alpha: OutVector,
    weights: OutVector,
) -> float:
    for i in order:
        short = 1 - signs[i] * (row_dot(values, indices, indptr, i, weights) + bias)
        best = min(max(alpha[i] + short / norms[i], 0.0), costs[i])
        if best != alpha[i]:
            change = signs[i] * (best - alpha[i])
            alpha[i] = best
            add_row(values, indices, indptr, i, change, weights)
            bias += constant * change
    return bias
