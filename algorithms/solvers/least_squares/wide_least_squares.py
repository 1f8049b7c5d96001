"""Least squares without a matrix: conjugate gradients on (AᵀA + l2·I)·w = Aᵀy, one pass an iteration.

A is √(weight/Σweight)·(φ − mean). It is never formed, so a pass costs O(non-zeros + width).
"""

import functools
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from algorithms.numerics.triangular import column_squares, resolution
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design
from algorithms.solvers.least_squares.fit_statistics import rank_notice, statistics, total_squares
from algorithms.solvers.solution import Solution
from algorithms.solvers.summaries import combine, shifted, summarise
from algorithms.specs.spec import Spec

_PASSES = (1_000, 20_000)
_VISITS = 2e9
"""Passes stop once they have visited this many values, within those bounds."""
_TOLERANCE = 1e-10
"""The share of the scaled gradient that may be left."""
_PATIENCE, _STALLED = 100, 1e-5
"""A fit that can match every row stops once this many passes gain only this share of the first objective. All that
is left by then is to tell rows apart that are nearly alike, which takes thousands of passes and only fits noise."""


class _Centring(NamedTuple):
    """The terms' mean is far + near. Only `far` is taken from the values: `near` costs no digits afterwards."""

    far: Floats
    near: Floats
    height: Floats
    weight: float


def solve(design: Design, spec: Spec, l2: float, tolerance: float = _TOLERANCE) -> Solution:
    design, width = design.kept(), design.width
    design.limits.check_memory(8 * width * (32 + 24 * design.outputs), "Least squares on these terms and outputs")
    summary = design.reduce(functools.partial(summarise, "diagonal"), combine).centred()
    mean, deviation = summary.origin[:width], np.sqrt(summary.squares[:width] / summary.weight)
    if not spec.bias:
        deviation = np.hypot(deviation, mean)
    origin, offset = summary.origin * spec.bias, summary.offset * spec.bias
    far = np.where(np.abs(mean) > 100 * deviation, mean, 0.0)
    centring = _Centring(far, origin[:width] - far + offset[:width], origin[width:], summary.weight)
    underdetermined = design.rows < width + spec.bias
    gain = _gain(np.where(deviation > resolution(deviation, mean, 1.0), deviation, 0.0), l2, underdetermined)
    weights, trace, converged = _descend(design, centring, gain, l2, tolerance, underdetermined and not l2)
    rss = _pass(design, centring, weights, targets=True)[1] * summary.weight

    dof = None if l2 or underdetermined else design.rows - spec.bias - int(np.count_nonzero(gain))
    reported = statistics(summary, rss, total_squares(summary, width, spec.bias), dof)
    notices = [rank_notice(f"There are {design.rows} rows for {width} weights")] if underdetermined and not l2 else []
    if not converged:
        detail = f"The weights were still changing after {len(trace) - 1:,} passes. A larger `l2` converges sooner."
        notices.append(Notice("not_converged", detail))
    predictor = Linear(origin[:width], weights, origin[width:] + (offset[width:] - offset[:width] @ weights))
    return Solution(predictor, trace, converged, reported | {"rank": None, "method": "conjugate_gradients"}, notices)


def _gain(deviation: Floats, l2: float, underdetermined: bool) -> Floats:
    """The preconditioner: what to multiply each term by; 0 for a constant one.

    With fewer rows than terms, scaling would change which weights are the smallest, and would spread the one
    eigenvalue that most directions share. Then only terms in far larger units than the rest are scaled.
    """
    varies = deviation > 0
    scale = np.hypot(deviation[varies], np.sqrt(l2))
    if underdetermined and len(scale):
        usual = np.median(scale)
        scale = np.where(scale > 1e3 * usual, scale / 1e3, usual)
    gain = np.zeros((len(deviation), 1))
    gain[varies, 0] = 1 / scale
    return gain


def _descend(
    design: Design, centring: _Centring, gain: Floats, l2: float, tolerance: float, interpolates: bool
) -> tuple[Floats, list[float], bool]:
    """Each output takes its own steps, on scaled terms, and stops by itself."""
    weights = np.zeros((design.width, design.outputs))
    gradient, objective = _pass(design, centring, weights, targets=True)
    gradient *= gain
    direction, size = -gradient, column_squares(gradient)
    gains = [np.zeros(design.outputs)]
    goal, trace = size * tolerance**2, [float(objective.sum() / 2)]
    most = np.clip(_VISITS / ((1 + design.entries + design.width) * design.outputs), *_PASSES)
    while (active := size > goal).any() and len(trace) <= most:
        move = direction * gain
        product, curvature = _pass(design, centring, move, targets=False)
        curvature += column_squares(np.sqrt(l2) * move)
        step = np.divide(size, curvature, out=np.zeros_like(size), where=active & (curvature > 0))
        weights += step * move
        gradient += step * gain * (product + l2 * move)
        trace.append(max(trace[-1] - float(step @ size) / 2, 0.0))
        previous, size = size, column_squares(gradient)
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction -= gradient
        gains = [*gains[-_PATIENCE:], gains[-1] + step * previous]
        if interpolates and len(gains) > _PATIENCE:
            goal[gains[-1] - gains[0] < _STALLED * objective] = np.inf
    return weights, trace, not active.any()


def _pass(design: Design, centring: _Centring, weights: Floats, targets: bool) -> tuple[Floats, Floats]:
    """(Aᵀr, ‖r‖²) for r = A·weights, less the targets if asked."""
    constant = centring.near @ weights
    sums = functools.partial(_sums, centring.far, weights, constant, centring.height if targets else None)
    product, total, squares = design.reduce(sums, _add)
    return (product - np.outer(centring.near, total)) / centring.weight, squares / centring.weight


def _sums(far: Floats, weights: Floats, constant: Floats, height: Floats | None, block: Block) -> list[Floats]:
    x = shifted(block.x, far)
    residuals = x @ weights - (constant if height is None else constant + (block.y - height))
    weighted = residuals if block.weight is None else residuals * block.weight[:, None]
    return [x.T @ weighted, weighted.sum(axis=0), (weighted * residuals).sum(axis=0)]


def _add(a: list[Floats], b: list[Floats]) -> list[Floats]:
    return [first + second for first, second in zip(a, b, strict=True)]
