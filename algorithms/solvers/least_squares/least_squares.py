"""Least squares and ridge: minimise Σ weight·½‖y − bias − φ·w‖² / Σ weight + ½·l2·‖w‖².

The solver takes the cheapest method that is accurate for the data:

- `cholesky`: one pass for the centred scatter matrix. It loses twice the digits that the terms' condition number
  costs, so it is refined where that is some, and given up where it is half of them.
- `qr`: blockwise Householder QR, then refinement in double-double.
- `conjugate_gradients`, where the terms are too many for a matrix.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Floats
from algorithms.numerics.partitions import CORES
from algorithms.numerics.triangular import cholesky, column_squares, merge, resolution
from algorithms.predictors.linear import Linear, Spread
from algorithms.rules.rule import MAX_FACTOR_WIDTH
from algorithms.solvers import cross_validation
from algorithms.solvers.design import Block, Design
from algorithms.solvers.least_squares import wide_least_squares
from algorithms.solvers.least_squares.fit_statistics import rank_notice, statistics, total_squares
from algorithms.solvers.least_squares.pseudoinverse import Pseudoinverse, invert
from algorithms.solvers.least_squares.refinement import Refined, refine
from algorithms.solvers.least_squares.ridge_path import leave_one_out
from algorithms.solvers.solution import Solution
from algorithms.solvers.summaries import Form, Summary, combine, summarise
from algorithms.specs.spec import Spec

_EPSILON = float(np.finfo(float).eps)
_CHEAP = 200_000
"""Rows × columns² up to which QR costs no more than the calls around it."""
_ONE_PASS, _REFINABLE = 1e4, 1e8
"""The variance inflation up to which Cholesky's weights have 12 digits, and its standard errors 7."""
_CANCELLING = 30.0
"""Past this, the way to the units sent takes digits that only double-double can spare."""
_NEAR_PERFECT = 1e-5
"""Below this share of the total, the residual sum of squares needs a pass of its own."""
_COMPARED = 1e-5
"""The tolerance of iterative fits that only serve to choose `l2`."""


class _Factored(NamedTuple):
    summary: Summary
    """With a root for its scatter, and zeros for its mean without a bias."""
    solved: Pseudoinverse
    total: Floats
    method: str
    rough: bool = False
    """Whether the root is only near that of the scatter matrix."""


def solve(design: Design, spec: Spec, l2: float) -> Solution:
    if design.width > MAX_FACTOR_WIDTH:
        return wide_least_squares.solve(design, spec, l2)
    factored = _factor(design, spec.bias, l2)
    summary, (weights, factor, _), total, method, _ = factored
    width, penalty = design.width, l2 * summary.weight
    center, offset = summary.origin[:width], summary.offset[:width]
    rank = factor.shape[1]
    # The fit passes through the means, and its height there is independent of the weights.
    spread = np.zeros((1 + width, spec.bias + rank))
    spread[0, : spec.bias] = summary.weight**-0.5
    spread[0, spec.bias :], spread[1:, spec.bias :] = -offset @ factor, factor
    bias = summary.origin[width:] + (summary.offset[width:] - offset @ weights)
    high, low, rss = _polish(design, factored, np.vstack([bias, weights]), spread, penalty)

    # Ridge spends only the trace of its hat matrix.
    dof = summary.rows - spec.bias - rank + float(np.square(np.sqrt(penalty) * factor).sum())
    dof = dof if dof > 1e-6 else 0.0
    noise = Spread(spread[None], np.sqrt(rss / dof), dof) if dof else None
    objective = (rss.sum() / summary.weight + np.square(np.sqrt(l2) * high[1:]).sum()) / 2
    reported = statistics(summary, rss, total, dof) | {"rank": None if l2 else spec.bias + rank, "method": method}
    notices = [rank_notice(f"The rows determine only {rank} of {width} weights")] if rank < width and not l2 else []
    carry = {"factor": _carried(summary, high[0], spec.bias), "rows": np.array([float(summary.rows)])}
    predictor = Linear(center, high[1:], high[0], low if low.any() else None, noise)
    return Solution(predictor, [float(objective)], True, reported, notices, carry)


def choose_l2(design: Design, spec: Spec) -> tuple[float, dict[str, list[float]]]:
    """The `l2` of least leave-one-out loss, with the curve; by folds where the terms are too many for a matrix."""
    if design.width > MAX_FACTOR_WIDTH:
        roughly = functools.partial(wide_least_squares.solve, tolerance=_COMPARED)
        return cross_validation.choose_l2(roughly, design, spec)
    factored = _factor(design, spec.bias, 0.0)
    l2, loss = leave_one_out(design, factored.summary, factored.solved.factor.shape[1], spec.bias)
    return float(l2[np.argmin(loss)]), {"l2": l2.tolist(), "loss": loss.tolist()}


def _factor(design: Design, bias: bool, l2: float) -> _Factored:
    columns = 1 + design.width + design.outputs
    design.limits.check_memory(8 * columns**2 * (10 + 4 * min(CORES, 8)), "Least squares on these terms and outputs")
    accurate = design.rows * columns**2 <= _CHEAP or design.rows <= columns or design.cancellation > _CANCELLING
    factored = None if accurate else _by_cholesky(design, bias, l2)
    return factored or _solved(_summary(design, "root"), design.width, bias, l2, "qr")


def _summary(design: Design, form: Form) -> Summary:
    return design.reduce(functools.partial(summarise, form), combine).centred()


def _by_cholesky(design: Design, bias: bool, l2: float) -> _Factored | None:
    """None where the scatter matrix has lost too many digits."""
    summary, width = _summary(design, "scatter"), design.width
    squares, is_term = summary.squares, np.arange(width + design.outputs) < width
    root = cholesky(summary.scatter, squares * np.where(is_term, 0.1 / _REFINABLE, _EPSILON))
    rough = bool(((root.diagonal() == 0) & (squares > 0))[:width].any())
    if rough and l2:
        # The penalty hides a nudge that makes the matrix definite, and refinement takes it out again.
        root = cholesky(summary.scatter + np.diag(64 * _EPSILON * squares * is_term), squares * _EPSILON)
    elif rough and not _redundant(design, summary, root[:width, :width]):
        return None
    factored = _solved(summary._replace(form="root", scatter=root), width, bias, l2, "cholesky")
    trusted = factored.solved.inflation <= _REFINABLE and (not l2 or factored.solved.factor.shape[1] == width)
    return factored._replace(rough=rough) if trusted else None


def _redundant(design: Design, summary: Summary, root: Floats) -> bool:
    """Whether the terms that `root` dropped are exactly redundant, and not merely nearly so.

    The scatter matrix cannot tell. A pass can: a random mix of their relations must vanish on the rows.
    """
    width = design.width
    center, offset = summary.origin[:width], summary.offset[:width]
    unseen = resolution(np.sqrt(summary.squares[:width]), center, summary.weight)
    dropped = root.diagonal() == 0
    mix = (dropped & (summary.squares[:width] > 0)) * np.random.default_rng(0).uniform(1, 2, width) / unseen
    relation = scipy.linalg.solve_triangular(root + np.diag(dropped), mix, check_finite=False)[:, None]
    probe = functools.partial(_squared_scores, Linear(center, relation, -offset @ relation))
    return bool(design.reduce(probe, operator.add) <= np.square(relation[:, 0] * unseen).sum())


def _squared_scores(predictor: Linear, block: Block) -> float:
    scores = predictor.scores(block.x)[:, 0]
    return float(scores @ (scores if block.weight is None else scores * block.weight))


def _solved(summary: Summary, width: int, bias: bool, l2: float, method: str) -> _Factored:
    total, means = total_squares(summary, width, bias), summary.origin
    if not bias:
        root, zeros = merge(summary.scatter, np.sqrt(summary.weight) * means[None]), np.zeros_like(means)
        summary = summary._replace(scatter=root, origin=zeros, offset=zeros)
    solved = invert(summary.scatter, width, means[:width], summary.weight, l2 * summary.weight)
    return _Factored(summary, solved, total, method)


def _polish(design: Design, factored: _Factored, start: Floats, spread: Floats, penalty: float) -> Refined:
    summary, solved, total, method, rough = factored
    center, condition = summary.origin[: design.width], 1 + solved.inflation
    if method == "qr":
        small = design.rows * (1 + design.width) <= _CHEAP or design.expand_low is not None
        goal = np.sqrt(total / condition) * (1e-24 if small else 1e-15)
        return refine(design, center, start, spread, penalty, 64 * _EPSILON * condition**0.5, goal)
    root = summary.scatter
    rss = column_squares(root[:, design.width :] - root[:, : design.width] @ solved.weights)
    if condition <= _ONE_PASS and not rough and (rss >= _NEAR_PERFECT * total).all():
        return Refined(start, np.zeros_like(start), rss)
    return refine(design, center, start, spread, penalty, 64 * _EPSILON * condition, np.sqrt(total / condition) * 1e-13)


def _carried(summary: Summary, height: Floats, bias: bool) -> Floats:
    """The root of √weight·[1, φ − center, y − height], as `rules.rule.Fitted` describes it."""
    factor = np.zeros((1 + len(summary.scatter), 1 + len(summary.origin)))
    factor[1:, 1:] = summary.scatter
    if bias:
        factor[0, 0], factor[0, 1:] = 1.0, summary.offset
        factor[0, -len(height) :] += summary.origin[-len(height) :] - height
        factor[0] *= np.sqrt(summary.weight)
    return factor
