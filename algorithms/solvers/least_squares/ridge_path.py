"""Exact leave-one-out loss of ridge regression for many penalties, from one SVD and one pass.

With the centred terms' root U·diag(s)·Vᵀ and u = (φ − mean)·V, a row's leverage under the penalty λ = l2·Σweight
is h = weight·(1/Σweight + Σ u²/(s² + λ)), and its residual when left out is residual/(1 − h).
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design
from algorithms.solvers.summaries import Summary

_PER_DECADE, _MOST = 5, 80
_PIECE_VALUES = 1 << 17


def leave_one_out(design: Design, summary: Summary, rank: int, bias: bool) -> tuple[Floats, Floats]:
    """Values of l2, and the mean loss at each. `summary` holds a root; without a bias, an uncentred one."""
    width, root = design.width, summary.scatter / np.sqrt(summary.weight)
    # An SVD keeps the digits of columns in small units best when they come last.
    order = np.argsort(-summary.squares[:width])
    left, values, right = np.linalg.svd(root[:width, order], full_matrices=False)
    values = values[:rank, None]
    axes = right[:rank].T[np.argsort(order)]
    l2 = _grid(values[values > 0])
    norms = np.hypot(values, np.sqrt(l2))
    # Each axis is scaled by its norm under the least penalty, so that all products stay near 1.
    axes, gain = axes / norms[:, 0], np.square(norms[:, :1] / norms)
    slopes = gain[:, :, None] * (values / norms[:, :1] * (left[:, :rank].T @ root[:width, width:]))[:, None]
    project = Linear(summary.origin[:width], axes, -summary.offset[:width] @ axes)
    height = summary.origin[width:] + summary.offset[width:]
    losses = functools.partial(_losses, project, gain, slopes, height, float(bias), summary.weight)
    return l2, design.reduce(losses, operator.add)


def _grid(values: Floats) -> Floats:
    """From a penalty that no axis feels to one that flattens them all."""
    low, high = 2 * np.log10([values.min(), values.max()]) if len(values) else (0.0, 0.0)
    ends = np.clip([np.floor(low) - 6, np.ceil(high) + 3], -250, np.log10(MAX_MAGNITUDE))
    return np.logspace(ends[0], ends[1], min(_MOST, int(ends[1] - ends[0]) * _PER_DECADE + 1))


@np.errstate(over="ignore", invalid="ignore")
def _losses(
    project: Linear, gain: Floats, slopes: Floats, height: Floats, bias: float, total: float, block: Block
) -> Floats:
    rank, penalties, outputs = slopes.shape
    sums = np.zeros(penalties)
    step = max(64, _PIECE_VALUES // (rank + penalties * outputs))
    for start in range(0, len(block.y), step):
        piece = block.take(slice(start, start + step))
        share = (np.ones(len(piece.y)) if piece.weight is None else piece.weight) / total
        u = project.scores(piece.x)
        residuals = (u @ slopes.reshape(rank, penalties * outputs)).reshape(len(u), penalties, outputs)
        residuals -= (piece.y - height)[:, None]
        residuals /= np.maximum(1 - share[:, None] * (bias + np.square(u) @ gain), 1e-12)[:, :, None]
        sums += (share @ np.square(residuals).reshape(len(u), -1)).reshape(penalties, outputs).sum(axis=1)
    # Only row weights hundreds of orders apart overflow.
    return np.fmin(sums / 2, 1e290)
