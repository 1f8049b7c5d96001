"""Iterative refinement: θ += FFᵀ(Aᵀ(y − Aθ) − penalty·w), with θ, residuals and gradients in double-double.

A is rows × (1 + terms), and FFᵀ the inverse of its penalised scatter (Björck, 1967). F only has to be roughly right.
The steps then shrink geometrically, and stop at the exact solution for the data.
"""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats, Indices, OutMatrix, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled, inlined, without_waiting
from algorithms.numerics.double_double import Pair, add, add_product, multiply, two_sum
from algorithms.numerics.triangular import column_squares
from algorithms.solvers.design import Block, Design

_Pairs: TypeAlias = tuple[Floats, Floats]
"""Highs and lows."""

_MAX_STEPS = 10
_FEW_VALUES = 200
"""Python takes milliseconds over a block of this size, where a first start would take seconds to compile."""
# These work on arrays as they do on floats.
_add: Any = add
_add_product: Any = add_product


class Refined(NamedTuple):
    high: Floats
    low: Floats
    """[bias; weights], as the sum of the two."""
    rss: Floats
    """The weighted sum of squared residuals by output."""


def refine(
    design: Design, center: Floats, start: Floats, factor: Floats, penalty: Floats, rate: float, goal: Floats
) -> Refined:
    """Improve `start` until each output's fitted values are within `goal` in norm.

    A step is expected to leave the share `rate` of the error.
    """
    high, low = start, np.zeros_like(start)
    previous = np.full(len(goal), np.inf)
    best = Refined(high, low, previous)
    for _ in range(_MAX_STEPS):
        theta = np.array([high.T, low.T])
        (gradient, rest), rss = design.reduce(functools.partial(_gradient, center, theta), _sum, low=True)
        if penalty.any():
            gradient, rest = _add_product((gradient, rest), (high.T, low.T), (np.append(0.0, -penalty), 0.0))
        whitened = factor.T @ (gradient + rest).T
        size = np.sqrt(column_squares(whitened))
        # Near singularity a step can do harm, so each output keeps its best.
        better = size < previous
        best = Refined(*(np.where(better, now, then) for now, then in zip((high, low, rss), best, strict=True)))
        high, low = _add(high, low, np.where(better, factor @ whitened, 0.0), 0.0)
        # The residuals are from before this step, so they hold only if it was small beside them.
        settled = (size * rate <= goal) & (size <= np.maximum(1e-7 * np.sqrt(rss), 1e-6 * goal))
        if (settled | (size > previous / 2)).all():
            return Refined(np.where(settled, high, best.high), np.where(settled, low, best.low), best.rss)
        previous = np.minimum(size, previous)
    return best


def _gradient(center: Floats, theta: Floats, block: Block) -> tuple[Floats, Floats]:
    """`theta` and the gradient are (high and low) × outputs × (1 + width)."""
    gradient, rss = np.zeros_like(theta), np.zeros(theta.shape[1])
    rows = *flat(block.x), NO_FLOATS if block.low is None else block.low.reshape(-1), block.weights
    accumulate = without_waiting(_accumulate) if block.x.size * len(rss) + block.y.size < _FEW_VALUES else _accumulate
    for k, y in enumerate(np.ascontiguousarray(block.y.T)):
        pairs = theta[0, k], theta[1, k], gradient[0, k], gradient[1, k]
        rss[k] = accumulate(*rows, y, center, *pairs, np.zeros((3, len(center))))
    return gradient, rss


def _sum(a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return np.array(_add(*a[0], *b[0])), a[1] + b[1]


@compiled.exact
def _accumulate(
    values: Vector, indices: Indices, indptr: Indices, low: Vector, weight: Vector, y: Vector, center: Vector,
    theta: Vector, theta_low: Vector, gradient: OutVector, gradient_low: OutVector, work: OutMatrix,
) -> float:  # fmt: skip
    """Fill one output's gradient, and return its sum of squares.

    Double-double has digits to spare for an offset, so the centre is applied once and zeros are never visited.
    """
    width, sparse, no_low = len(center), len(indptr) > 0, work[2]
    weights, sums = (theta[1:], theta_low[1:]), (gradient[1:], gradient_low[1:])
    at_center = _dot((center, no_low), weights, work)
    constant, total, rss = add(at_center[0], at_center[1], -theta[0], -theta_low[0]), (0.0, 0.0), 0.0
    for i in range(len(y)):
        first, last = (indptr[i], indptr[i + 1]) if sparse else (i * width, (i + 1) * width)
        row, columns = (values[first:last], low[first:last] if len(low) else no_low), indices[first:last]
        score = (0.0, 0.0) if sparse else _dot(row, weights, work)
        for p, j in enumerate(columns):
            score = add_product(score, (row[0][p], 0.0), (weights[0][j], weights[1][j]))
        residual = add(y[i], 0.0, -score[0], -score[1])
        residual = add(residual[0], residual[1], constant[0], constant[1])
        pull = multiply(residual[0], residual[1], weight[i], 0.0)
        rss, total = rss + residual[0] * pull[0], add(total[0], total[1], pull[0], pull[1])
        if not sparse:
            _add_multiple(sums, row, pull)
        for p, j in enumerate(columns):
            sums[0][j], sums[1][j] = add_product((sums[0][j], sums[1][j]), (row[0][p], 0.0), pull)
    gradient[0], gradient_low[0] = total
    _add_multiple(sums, (center, no_low), (-total[0], -total[1]))
    return rss


@inlined.exact
def _dot(a: _Pairs, b: _Pairs, work: Floats) -> Pair:
    """The products come first, so that they run on vectors."""
    highs, lows = work[0], work[1]
    for j in range(len(a[0])):
        highs[j], lows[j] = multiply(a[0][j], a[1][j], b[0][j], b[1][j])
    high = low = 0.0
    for j in range(len(a[0])):
        high, carry = two_sum(high, highs[j])
        low += carry + lows[j]
    return high, low


@inlined.exact
def _add_multiple(sums: _Pairs, a: _Pairs, factor: Pair) -> None:
    for j in range(len(a[0])):
        sums[0][j], sums[1][j] = add_product((sums[0][j], sums[1][j]), (a[0][j], a[1][j]), factor)
