"""Least squares and ridge: minimise Σ weight·½‖y − bias − φ·w‖² / Σ weight + the penalty, with w of terms × outputs.

The solver takes the cheapest method that is accurate for the data (Björck, 1996, chapter 2):

- `cholesky`: one pass for the centred scatter matrix. It loses twice the digits that the terms' condition number
  costs, so it is refined where that is some, and given up where it is half of them.
- `qr`: blockwise Householder QR, then refinement in double-double unless the terms are nearly independent.
- `row_space`, for ridge with fewer rows than terms.
- `conjugate_gradients`, where the terms are too many for a matrix.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Floats
from algorithms.numerics.partitions import CORES
from algorithms.numerics.triangular import cholesky, column_squares, merge, penalised, resolution
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear, Spread
from algorithms.rules.rule import MAX_FACTOR_WIDTH
from algorithms.solvers import cross_validation, row_space
from algorithms.solvers.design import Block, Design
from algorithms.solvers.least_squares import few_rows
from algorithms.solvers.least_squares.fit_statistics import statistics, total_squares
from algorithms.solvers.least_squares.pseudoinverse import Pseudoinverse, invert
from algorithms.solvers.least_squares.refinement import Refined, refine
from algorithms.solvers.least_squares.ridge_path import leave_one_out
from algorithms.solvers.least_squares.wide import WideLeastSquares
from algorithms.solvers.solution import Curve, Solution, rank_notice
from algorithms.solvers.summaries import Form, Summary, combine, summarise
from algorithms.specs.spec import Spec

_EPSILON = float(np.finfo(float).eps)
_ROUNDING = 64 * _EPSILON
"""The share of a sum of squares that its rounding may be."""
_CHOLESKY_GOAL, _QR_GOAL, _FINEST_GOAL = 1e-13, 1e-15, 1e-24
"""The relative error that refinement may leave. The last is for small fits, and those whose basis has the digits."""
_CHEAP = 200_000
"""Rows × columns² up to which QR costs no more than the calls around it."""
_ONE_PASS, _REFINABLE = 1e4, 1e8
"""The variance inflation up to which Cholesky's weights have 12 digits, and its standard errors 7."""
_CANCELLING = 30.0
"""Past this, the way to the units sent takes digits that only double-double can spare."""
_NEAR_PERFECT = 1e-5
"""Below this share of the total, the residual sum of squares needs a pass of its own."""
_BENIGN, _NOISY = 10.0, 1e-3
"""Within this variance inflation, and with residuals of this share of the total, QR alone has about 14 digits."""
_COMPARED = 1e-3
"""The tolerance of iterative fits that only serve to choose `l2`."""


class _Factored(NamedTuple):
    summary: Summary
    """With a root for its scatter, and zeros for its mean without a bias."""
    solved: Pseudoinverse
    total: Floats
    """By output, the sum of squares with no weights."""
    method: str
    nudged: bool = False
    """Whether the root is that of the scatter matrix with a little added, which refinement takes out again."""


class LeastSquares:
    """A `solution.Fitter`. The rows are summarised once, for all penalties."""

    def __init__(self, design: Design, spec: Spec, known: Summary | None = None) -> None:
        self.design, self.spec = design, spec
        self._summaries: dict[Form, Summary] = {known.form: known} if known else {}

    def solve(self, penalty: Penalty) -> Solution:
        design, bias = self.design, self.spec.bias
        # `rls` carries on from the terms' factor, which the rows' space does without.
        few = penalty.l2 and row_space.suits(design) and self.spec.rule != "rls"
        if few and (solution := few_rows.solve(design, bias, penalty)):
            return solution
        if design.width > MAX_FACTOR_WIDTH:
            return WideLeastSquares(design, bias).solve(penalty)
        return _solution(design, self._factor(penalty), bias, penalty)

    def curve(self, penalty: Penalty) -> Curve:
        """By leave-one-out, or by folds where the terms are too many for a matrix."""
        design, bias = self.design, self.spec.bias
        if row_space.suits(design):
            return LeastSquares(row_space.RowSpace(design, penalty, bias).narrowed(), self.spec).curve(Penalty())
        if design.width > MAX_FACTOR_WIDTH:
            roughly = functools.partial(WideLeastSquares, bias=bias, tolerance=_COMPARED)
            return cross_validation.l2_curve(roughly, design, self.spec, penalty)
        summary, solved, *_ = self._factor(Penalty())
        return leave_one_out(design, summary, penalty.scale_by_term(design.width), solved.factor.shape[1], bias)

    def _factor(self, penalty: Penalty) -> _Factored:
        design, bias = self.design, self.spec.bias
        columns = 1 + design.width + design.outputs
        needed = 8 * columns**2 * (10 + 4 * min(CORES, 8))
        design.limits.check_memory(needed, "Least squares on these terms and outputs")
        accurate = design.rows * columns**2 <= _CHEAP or design.rows <= columns or design.cancellation > _CANCELLING
        factored = None if accurate else _by_cholesky(design, self._summary("scatter"), bias, penalty)
        return factored or _solved(self._summary("root"), design.width, bias, penalty, "qr")

    def _summary(self, form: Form) -> Summary:
        if form not in self._summaries:
            self._summaries[form] = self.design.reduce(functools.partial(summarise, form), combine).centred()
        return self._summaries[form]


def _solution(design: Design, factored: _Factored, has_bias: bool, penalty: Penalty) -> Solution:
    summary, (weights, factor, _), total, method, _ = factored
    width, ridge = design.width, penalty.l2_by_term(design.width) * summary.weight
    center, offset = summary.origin[:width], summary.offset[:width]
    rank = factor.shape[1]
    # The fit passes through the means, and its height there is independent of the weights.
    spread = np.zeros((1 + width, has_bias + rank))
    spread[0, :has_bias] = summary.weight**-0.5
    spread[0, has_bias:], spread[1:, has_bias:] = -offset @ factor, factor
    bias = summary.origin[width:] + (summary.offset[width:] - offset @ weights)
    high, low, rss = _polish(design, factored, np.vstack([bias, weights]), spread, ridge)

    # Ridge spends only the trace of its hat matrix.
    dof = summary.rows - has_bias - rank + float(np.square(np.sqrt(ridge)[:, None] * factor).sum())
    dof = dof if dof > 1e-6 else 0.0
    noise = Spread(spread[None], np.sqrt(rss / dof), dof) if dof else None
    objective = float(rss.sum()) / summary.weight / 2 + penalty.cost(high[1:])
    reported = statistics(summary, rss, total, dof) | {
        "rank": None if penalty.l2 else has_bias + rank,
        "method": method,
    }
    short = rank < width and not penalty.l2
    notices = [rank_notice(f"The rows determine only {rank} of {width} weights")] if short else []
    carry = {"factor": _carried(summary, high[0], has_bias), "rows": np.array([float(summary.rows)])}
    predictor = Linear(center, high[1:], high[0], low if low.any() else None, noise)
    return Solution(predictor, [objective], True, reported, notices, carry, float(total.sum()) / summary.weight / 2)


def _by_cholesky(design: Design, summary: Summary, bias: bool, penalty: Penalty) -> _Factored | None:
    """None where the scatter matrix has lost too many digits."""
    width, squares = design.width, summary.squares
    is_term = np.arange(width + design.outputs) < width
    root = cholesky(summary.scatter, squares * np.where(is_term, 0.1 / _REFINABLE, _EPSILON))
    singular = bool(((root.diagonal() == 0) & (squares > 0))[:width].any())
    if nudged := singular and penalty.l2 > 0:
        # The penalty hides a nudge that makes the matrix definite.
        root = cholesky(summary.scatter + np.diag(_ROUNDING * squares * is_term), squares * _EPSILON)
    elif singular and not _redundant(design, summary, root[:width, :width]):
        return None
    factored = _solved(summary._replace(form="root", scatter=root), width, bias, penalty, "cholesky")
    trusted = factored.solved.inflation <= _REFINABLE and (not penalty.l2 or factored.solved.factor.shape[1] == width)
    return factored._replace(nudged=nudged) if trusted else None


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
    return float(block.weights @ np.square(scores))


def _solved(summary: Summary, width: int, bias: bool, penalty: Penalty, method: str) -> _Factored:
    total, means = total_squares(summary, width, bias), summary.origin
    if not bias:
        root, zeros = merge(summary.scatter, np.sqrt(summary.weight) * means[None]), np.zeros_like(means)
        summary = summary._replace(scatter=root, origin=zeros, offset=zeros)
    ridge = penalty.l2_by_term(width) * summary.weight
    solved = invert(penalised(summary.scatter, width, ridge), means[:width], summary.weight)
    return _Factored(summary, solved, total, method)


def _polish(design: Design, factored: _Factored, start: Floats, spread: Floats, ridge: Floats) -> Refined:
    """Refine [bias; weights], unless the factor alone has given them their digits."""
    summary, solved, total, method, nudged = factored
    width, root, condition = design.width, summary.scatter, 1 + solved.inflation
    rss = column_squares(root[:, width:] - root[:, :width] @ solved.weights)
    if method == "qr":
        accurate = condition <= _BENIGN and design.cancellation <= 1 and (rss >= _NOISY * total).all()
        small = design.rows * (1 + width) <= _CHEAP or design.expand_low is not None
        rate, goal = _ROUNDING * condition**0.5, _FINEST_GOAL if small else _QR_GOAL
    else:
        accurate = condition <= _ONE_PASS and not nudged and (rss >= _NEAR_PERFECT * total).all()
        rate, goal = _ROUNDING * condition, _CHOLESKY_GOAL
    if accurate:
        return Refined(start, np.zeros_like(start), rss)
    return refine(design, summary.origin[:width], start, spread, ridge, rate, goal * np.sqrt(total / condition))


def _carried(summary: Summary, height: Floats, bias: bool) -> Floats:
    """The root of √weight·[1, φ − center, y − height], as `rules.rule.Fitted` describes it."""
    factor = np.zeros((1 + len(summary.scatter), 1 + len(summary.origin)))
    factor[1:, 1:] = summary.scatter
    if bias:
        factor[0, 0], factor[0, 1:] = 1.0, summary.offset
        factor[0, -len(height) :] += summary.origin[-len(height) :] - height
        factor[0] *= np.sqrt(summary.weight)
    return factor
