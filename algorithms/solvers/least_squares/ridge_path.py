"""The leave-one-out loss of ridge regression for many penalties, from one decomposition (Allen, 1974).

Let the centred terms, over their scales, have the covariance V·diag(s²)·Vᵀ, and u = (φ − mean)·V. Under l2 a row's
leverage is h = share·(1 + Σ u²/(s² + l2)), for its share of the weight, and its residual when left out is residual/(1 −
h). The training loss needs no rows, so on large data only what leaving out adds to it comes from a sample.

The evidence for a penalty needs no rows either. Its logarithm is half of Σ log(l2/(s² + l2)) − dof·log(the objective).
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.numerics.triangular import column_squares
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design, scatter
from algorithms.solvers.solution import Curve
from algorithms.solvers.summaries import Summary

_TINY = 1e-300
_PER_DECADE, _MOST = 5, 80
_PIECE_VALUES = 1 << 17
"""Rows go in pieces that stay in the cache."""
_JUDGED_SHARE, _LEAST_JUDGED = 0.2, 5_000
"""The sample, which then costs less than the scatter matrix did."""


def leave_one_out(design: Design, summary: Summary, scales: Floats, rank: int, bias: bool) -> Curve:
    """`summary` holds a root; without a bias, an uncentred one."""
    width, root = design.width, summary.scatter / np.sqrt(summary.weight)
    terms, targets = root[:, :width] / scales, root[:, width:]
    # An SVD keeps the digits of columns in small units best when they come last.
    order = np.argsort(-column_squares(terms))
    left, values, right = np.linalg.svd(terms[:width, order], full_matrices=False)
    values, axes, along = values[:rank, None], right[:rank].T[np.argsort(order)], left[:, :rank].T @ targets[:width]
    l2 = _grid(values[values > 0])
    norms = np.hypot(values, np.sqrt(l2))
    # Each axis is scaled by its norm under the least penalty, so that all products stay near 1.
    axes, gain = axes / norms[:, 0] / scales[:, None], np.square(norms[:, :1] / norms)
    slopes = gain[:, :, None] * (values / norms[:, :1] * along)[:, None]
    project = Linear(summary.origin[:width], axes, -summary.offset[:width] @ axes)
    height = summary.origin[width:] + summary.offset[width:]
    judged = min(1.0, max(_JUDGED_SHARE, _LEAST_JUDGED / design.rows))
    losses = functools.partial(_losses, project, gain, slopes, height, float(bias), summary.weight, judged)
    left_out, fitted = design.reduce(losses, operator.add)
    explained, shrunk = np.square(along).sum(axis=1), l2 / norms / norms
    unexplained = max(float(np.square(targets).sum() - explained.sum()), 0.0)
    if judged < 1:
        left_out = (unexplained + explained @ np.square(shrunk)) * left_out / np.maximum(fitted, _TINY)
    misfit = np.maximum(unexplained + explained @ shrunk, _TINY)
    evidence = np.log(np.maximum(shrunk, _TINY)).sum(axis=0) - (design.rows - bias) * np.log(misfit)
    # Only row weights hundreds of orders apart overflow.
    loss = np.fmin(left_out / 2, 1e290)
    return Curve(l2, loss, float(loss[0]), float(l2[evidence.argmax()]))


def _grid(values: Floats) -> Floats:
    """From a penalty that no axis feels to one that flattens them all."""
    low, high = 2 * np.log10([values.min(), values.max()]) if len(values) else (0.0, 0.0)
    ends = np.clip([np.floor(low) - 6, np.ceil(high) + 3], -250, np.log10(MAX_MAGNITUDE))
    return np.logspace(ends[0], ends[1], min(_MOST, int(ends[1] - ends[0]) * _PER_DECADE + 1))


@np.errstate(over="ignore", invalid="ignore")
def _losses(
    project: Linear,
    gain: Floats,
    slopes: Floats,
    height: Floats,
    bias: float,
    total: float,
    judged: float,
    block: Block,
) -> Floats:
    """By penalty, the sums of squared residuals of the rows judged: when each is left out, and as fitted."""
    rank, penalties, outputs = slopes.shape
    sums = np.zeros((2, penalties))
    rows = np.flatnonzero(scatter(block.start, len(block.y)) < judged)
    step = max(256, _PIECE_VALUES // (rank + penalties * outputs))
    for start in range(0, len(rows), step):
        piece = block.take(rows[start : start + step])
        share, u = piece.weights / total, project.scores(piece.x)
        residuals = (u @ slopes.reshape(rank, penalties * outputs)).reshape(len(u), penalties, outputs)
        squares = np.square(residuals - (piece.y - height)[:, None]).sum(axis=2)
        kept = np.maximum(1 - share[:, None] * (bias + np.square(u) @ gain), 1e-12)
        sums += share @ (squares / kept / kept), share @ squares
    return sums
