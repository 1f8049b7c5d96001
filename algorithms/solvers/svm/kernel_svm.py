"""The kernel SVM: minimise the weighted mean hinge of u = b + Σ βᵢK(xᵢ, x), plus ½·l2·βᵀKβ, with b free.

Decomposition solves nearly every problem. Where it crawls, Newton's method on a factor of K takes over.
"""

import functools

import numpy as np

from algorithms.numerics.arrays import Floats, Terms
from algorithms.predictors.kernels import Kernel, KernelExpansion, Points, overflow
from algorithms.solvers.design import Design
from algorithms.solvers.solution import Solution
from algorithms.solvers.svm import smo
from algorithms.solvers.svm.kernel_cache import KernelCache
from algorithms.solvers.svm.low_rank import LowRank
from algorithms.solvers.svm.machines import Machine, costs_of, one_against_rest, report
from algorithms.specs.classifiers import SvmSpec

_TOL = 1e-4
"""The duality gap that may be left, as a share of the objective."""
_MAX_KERNEL = 1e250
"""Leaves room for sums of kernel values."""


def solve(design: Design, spec: SvmSpec, l2: float) -> Solution:
    assert spec.kernel is not None
    design.limits.check_memory(8 * (3 * design.outputs + 12) * design.rows, "The SVM's multipliers")
    block = design.whole()
    costs = costs_of(block.weight, design.rows, l2)
    kernel = Kernel.of(spec.kernel, _default_gamma(block.x, costs / costs.sum()))
    origin = kernel.origin(block.x)
    design.limits.check_memory(20 * (design.entries + design.rows * origin.size), "Holding every row's terms")
    tol = spec.tol or _TOL
    points = kernel.prepare(block.x, origin)
    cache = KernelCache(kernel, _cheapest(kernel, points, costs, tol), design)
    factor = functools.cache(lambda: LowRank.of(kernel, points, design))
    max_iter = spec.max_iter or 1_000 + design.rows // 4

    def train(signs: Floats) -> Machine:
        machine = Machine.constant(design.rows, signs, costs, spec.bias)
        ascend = functools.partial(smo.ascend, cache, machine, signs, costs, spec.bias, tol)
        ascend(min(max_iter, 30 + design.rows // 25))
        if machine.gap > tol and len(machine.trace) < max_iter:
            factor().improve(cache, machine, signs, costs, spec.bias, tol)
            # After an exact factor only rounding error is left, which more steps would not remove.
            ascend(min(max_iter, len(machine.trace) + 20) if factor().exact else max_iter)
        return machine

    machines = one_against_rest(block.y[:, 0], design.outputs, train)
    coefficients = np.column_stack([machine.weights for machine in machines])
    support = np.flatnonzero(coefficients.any(axis=1))
    bias = np.array([machine.bias for machine in machines])
    predictor = KernelExpansion.of(kernel, block.x[support], coefficients[support], bias)
    solution = report(predictor, machines, support, l2, tol)
    solution.statistics["gamma"] = kernel.gamma
    return solution


def _default_gamma(x: Terms, shares: Floats) -> float:
    """1 / the sum of the columns' variances, so that two rows are typically 2/gamma apart, squared."""
    distances = Kernel(1.0, 0, 0.0)
    points = distances.prepare(x, distances.origin(x))
    variance = float(shares @ points.norms - np.square(shares @ points.x).sum())
    return 1 / variance if variance > 1e-100 else 1.0


def _cheapest(kernel: Kernel, points: Points, costs: Floats, tol: float) -> Points:
    """The points in single precision, if its rounding error in a score stays far below what `tol` can see."""
    with np.errstate(all="ignore"):
        reach = kernel.gamma * points.norms
        sizes = kernel.diagonal(points.norms)
        if not (sizes <= _MAX_KERNEL).all():
            raise overflow(int(sizes.argmax()))
        error = 1e-7 * np.linalg.norm(costs * sizes * (kernel.degree or 1 + reach))
    if (
        error > 2 * tol
        or reach.max() > 1e3
        or not all(1e-15 < v < 1e15 for v in (kernel.gamma, costs.max(), sizes.max()))
    ):
        return points
    return Points(points.x.astype(np.float32), points.norms.astype(np.float32))
