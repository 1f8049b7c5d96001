"""The kernel SVM as a linear one on the rows of L, where K ≈ LLᵀ by pivoted Cholesky.

Pairwise steps crawl when K is ill-conditioned and the cost large, as with a polynomial on unscaled columns. That is
just when K has a low numerical rank. The results count only for what they achieve on K itself.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from algorithms.numerics.arrays import Floats
from algorithms.predictors.kernels import Kernel, Points
from algorithms.solvers.design import Design
from algorithms.solvers.svm import newton, smo
from algorithms.solvers.svm.kernel_cache import KernelCache
from algorithms.solvers.svm.machines import Machine
from algorithms.solvers.svm.problem import Problem
from algorithms.solvers.svm.table import Table

_MAX_RANK = 1_000
_MAX_BYTES = 1 << 28
"""Bounds on L. Past them, K has no low rank to make use of."""
_MAX_ITER = 500


class LowRank(NamedTuple):
    factor: Floats
    pivots: list[int]
    exact: bool
    """Whether all that the factor leaves out is rounding error."""
    design: Design

    @classmethod
    def of(cls, kernel: Kernel, points: Points, design: Design) -> "LowRank":
        room = min(_MAX_BYTES, design.limits.max_memory // 16) // (8 * design.rows)
        columns = np.empty((min(design.rows, _MAX_RANK, room), design.rows))
        left = kernel.diagonal(points.norms)
        floor = 1e-13 * left
        pivots: list[int] = []
        while len(pivots) < len(columns) and left.any():
            design.poll()
            rank, pivot = len(pivots), int(left.argmax())
            values = kernel.between(points.take(slice(pivot, pivot + 1)), points)[0]
            columns[rank] = (values - columns[:rank, pivot] @ columns[:rank]) / np.sqrt(left[pivot])
            left -= columns[rank] ** 2
            left[pivot] = 0
            left[left <= floor] = 0
            pivots.append(pivot)
        return cls(np.ascontiguousarray(columns[: len(pivots)].T), pivots, not left.any(), design)

    def improve(
        self, cache: KernelCache, machine: Machine, signs: Floats, costs: Floats, biased: bool, tol: float
    ) -> None:
        triangle = self.factor[self.pivots]
        if not (self.pivots and triangle.diagonal().all()):
            return
        table = Table([self.factor])
        problem = Problem(table, signs, costs, biased, table.scales(), 1e-3 * tol, self.design.poll)
        linear = problem.blank()
        newton.descend(problem, linear, _MAX_ITER)
        beta = linear.alpha * signs
        squared_norm, margins = smo.assess(beta, cache.times(beta), linear.bias, signs, cache.rounding(beta))
        machine.bound(float(linear.alpha.sum()) - 0.5 * squared_norm, linear.alpha)
        # Large multipliers cancel in Kβ and lose the function, which an expansion on the pivots then keeps.
        if not np.abs(margins - linear.margins).max() <= tol:
            beta = np.zeros(len(signs))
            beta[self.pivots] = solve_triangular(triangle, linear.weights, trans="T", lower=True, check_finite=False)
            squared_norm, margins = smo.assess(beta, cache.times(beta), linear.bias, signs, cache.rounding(beta))
        machine.offer(beta, linear.bias, squared_norm, margins, costs)
