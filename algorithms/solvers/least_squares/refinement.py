"""Iterative refinement: θ += FFᵀ(Aᵀ(y − Aθ) − penalty·w), with θ, residuals and gradients in double-double.

A is rows × (1 + terms), and FFᵀ the inverse of its penalised scatter (Björck, 1967). F only has to be roughly right.
The steps then shrink geometrically, and stop at the exact solution for the data.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import (
    NO_FLOATS,
    Cube,
    Floats,
    Indices,
    Ints,
    Matrix,
    OutCube,
    OutMatrix,
    OutVector,
    Vector,
    flat,
)
from algorithms.numerics.compiled import compiled_exact, lean_exact, without_waiting
from algorithms.numerics.double_double import add, multiply, two_product, two_sum
from algorithms.numerics.triangular import column_squares
from algorithms.solvers.design import Block, Design

_MAX_STEPS = 10
_FEW_VALUES = 200
"""Python takes milliseconds over a block of this size, where a first start would take seconds to compile."""
_FEW_TERMS = 24
"""A sum of more terms than this is taken by halves."""
# These work on arrays as they do on floats.
_add: Any = add
_multiply: Any = multiply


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
        pull = _multiply(high[1:], low[1:], -penalty[:, None], 0.0)
        gradient[:, 1:] = _add(gradient[:, 1:], rest[:, 1:], pull[0].T, pull[1].T)[0]
        whitened = factor.T @ gradient.T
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
    gradient, rss = np.zeros_like(theta), np.zeros(theta.shape[1])
    low = NO_FLOATS if block.low is None else block.low.reshape(-1)
    weight = NO_FLOATS if block.weight is None else block.weight
    accumulate = without_waiting(_accumulate) if block.x.size * len(rss) + block.y.size < _FEW_VALUES else _accumulate
    accumulate(*flat(block.x), low, block.y, weight, center, theta, gradient, rss, np.zeros((5, len(center))))
    return gradient, rss


def _sum(a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return np.array(_add(*a[0], *b[0])), a[1] + b[1]


@compiled_exact
def _accumulate(
    values: Vector,
    indices: Indices,
    indptr: Indices,
    low: Vector,
    y: Matrix,
    weight: Vector,
    center: Vector,
    theta: Cube,
    gradient: OutCube,
    rss: OutVector,
    work: OutMatrix,
) -> None:
    """`theta` and `gradient` are (high and low) × outputs × (1 + width).

    Double-double has digits to spare for an offset, so the centre is applied once and zeros are never visited.
    """
    width = len(center)
    for k in range(y.shape[1]):
        constant, constant_low = -theta[0, k, 0], -theta[1, k, 0]
        for j in range(width):
            a, b = multiply(theta[0, k, 1 + j], theta[1, k, 1 + j], center[j], 0.0)
            constant, constant_low = add(constant, constant_low, a, b)
        rows = values, indices, indptr, low, y, weight
        total, total_low = _add_rows(*rows, k, constant, constant_low, theta, gradient, rss, work)
        gradient[0, k, 0], gradient[1, k, 0] = total, total_low
        for j in range(width):
            a, b = multiply(total, total_low, -center[j], 0.0)
            gradient[0, k, 1 + j], gradient[1, k, 1 + j] = add(gradient[0, k, 1 + j], gradient[1, k, 1 + j], a, b)


@lean_exact
def _add_rows(
    values: Floats, indices: Ints, indptr: Ints, low: Floats, y: Floats, weight: Floats,
    k: int, constant: float, constant_low: float, theta: Floats, gradient: Floats, rss: Floats, work: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Add to output k's gradient, uncentred, and to its `rss`. Returns the sum of its weighted residuals."""
    width, sparse = work.shape[1], len(indptr) > 0
    zeros, highs, lows, gathered = work[0], work[1], work[2], work[3:]
    total = total_low = 0.0
    for i in range(len(y)):
        first, last = (indptr[i], indptr[i + 1]) if sparse else (i * width, (i + 1) * width)
        count, columns = last - first, indices[first:last]
        row, row_low = values[first:last], low[first:last] if len(low) else zeros
        if sparse:
            for p in range(count):
                gathered[0, p], gathered[1, p] = theta[0, k, 1 + columns[p]], theta[1, k, 1 + columns[p]]
            _products(row, row_low, gathered[0], gathered[1], highs, lows)
        else:
            _products(row, row_low, theta[0, k, 1:], theta[1, k, 1:], highs, lows)
        # A sum by halves runs on vectors.
        left = count
        while left > _FEW_TERMS:
            half = left // 2
            left -= half
            _add_into(highs[:half], lows[:half], highs[left:], lows[left:])
        r, r_low = add(y[i, k], 0.0, constant, constant_low)
        for p in range(left):
            r, error = two_sum(r, -highs[p])
            r_low += error - lows[p]
        plain, r_low = two_sum(r, r_low)
        r, r_low = multiply(plain, r_low, weight[i] if len(weight) else 1.0, 0.0)
        rss[k] += plain * r
        total, total_low = add(total, total_low, r, r_low)
        for p in range(count):
            gathered[0, p], gathered[1, p] = r, r_low
        _products(row, row_low, gathered[0], gathered[1], highs, lows)
        if sparse:
            for p in range(count):
                j = 1 + columns[p]
                _add_into(gradient[0, k, j : j + 1], gradient[1, k, j:], highs[p:], lows[p:])
        else:
            _add_into(gradient[0, k, 1:], gradient[1, k, 1:], highs, lows)
    return total, total_low


@lean_exact
def _products(x: Floats, x_low: Floats, by: Floats, by_low: Floats, highs: Floats, lows: Floats) -> None:
    for at in range(len(x)):
        highs[at], error = two_product(x[at], by[at])
        lows[at] = error + x[at] * by_low[at] + x_low[at] * by[at]


@lean_exact
def _add_into(highs: Floats, lows: Floats, other_highs: Floats, other_lows: Floats) -> None:
    for at in range(len(highs)):
        highs[at], error = two_sum(highs[at], other_highs[at])
        lows[at] += error + other_lows[at]
