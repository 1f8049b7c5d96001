"""Least squares without a matrix: conjugate gradients (Hestenes and Stiefel, 1952) on (AᵀA + Λ)·w = Aᵀy.

A is √(weight/Σweight)·(φ − mean), rows × terms, and Λ holds each term's l2. A is never formed, so an iteration is one
pass of O(non-zeros + terms).
"""

import functools

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from algorithms.numerics.triangular import resolution
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, Design, summed
from algorithms.solvers.least_squares.fit_statistics import statistics, total_squares
from algorithms.solvers.solution import Solution, rank_notice
from algorithms.solvers.summaries import combine, shifted, summarise

_PASSES = (1_000, 20_000)
_VISITS = 2e9
"""Passes stop once they have visited this many values, within those bounds."""
_TOLERANCE = 1e-10
"""The share of the scaled gradient that may be left."""
_PATIENCE, _STALLED = 100, 1e-5
"""A fit that can match every row stops once this many passes gain only this share of the first objective. All that
is left by then is to tell rows apart that are nearly alike, which takes thousands of passes and only fits noise."""
_FAR = 100
"""A term whose mean is more deviations than this from 0 is shifted in every row, or its digits would cancel."""
_OUTSIZED = 1e3
"""Times the median, the size past which a term is scaled even where the rows are few."""


class WideLeastSquares:
    """Each solution starts from the last."""

    def __init__(self, design: Design, bias: bool, tolerance: float = _TOLERANCE) -> None:
        design, width = design.kept(), design.width
        design.limits.check_memory(8 * width * (32 + 24 * design.outputs), "Least squares on these terms and outputs")
        self.design, self.bias, self.tolerance = design, bias, tolerance
        summary = self.summary = design.reduce(functools.partial(summarise, "diagonal"), combine).centred()
        mean, deviation = summary.origin[:width], np.sqrt(summary.squares[:width] / summary.weight)
        if not bias:
            deviation = np.hypot(deviation, mean)
        self.origin, self.offset = summary.origin * bias, summary.offset * bias
        # The terms' mean is far + near. Only `far` is taken from the values: `near` costs no digits afterwards.
        self.far = np.where(np.abs(mean) > _FAR * deviation, mean, 0.0)
        self.near = self.origin[:width] - self.far + self.offset[:width]
        self.deviation = np.where(deviation > resolution(deviation, mean, 1.0), deviation, 0.0)
        self.weights = np.zeros((width, design.outputs))
        self.underdetermined = design.rows < width + bias

    def solve(self, penalty: Penalty) -> Solution:
        design, width, summary = self.design, self.design.width, self.summary
        trace, converged = self._descend(penalty)
        rss = self._pass(self.weights, targets=True)[1] * summary.weight
        rank = self.bias + int(np.count_nonzero(self.deviation))
        dof = None if penalty.l2 or self.underdetermined else design.rows - rank
        reported = statistics(summary, rss, total_squares(summary, width, self.bias), dof)
        notices = []
        if self.underdetermined and not penalty.l2:
            notices.append(rank_notice(f"There are {design.rows} rows for {width} weights"))
        if not converged:
            detail = f"The weights were still changing after {len(trace) - 1:,} passes. A larger `l2` converges sooner."
            notices.append(Notice("not_converged", detail))
        bias = self.origin[width:] + (self.offset[width:] - self.offset[:width] @ self.weights)
        reported |= {"rank": None, "method": "conjugate_gradients"}
        return Solution(Linear(self.origin[:width], self.weights, bias), trace, converged, reported, notices)

    def _gain(self, penalty: Penalty) -> Floats:
        """The preconditioner: what to multiply each term by; 0 for a constant one.

        With fewer rows than terms, scaling would change which weights are the smallest, and would spread the one
        eigenvalue that most directions share. Then only terms in far larger units than the rest are scaled.
        """
        varies = self.deviation > 0
        units = penalty.scale_by_term(len(varies))[varies]
        size = np.hypot(self.deviation[varies] / units, np.sqrt(penalty.l2))
        if self.underdetermined and len(size):
            size = np.maximum(size / _OUTSIZED, np.median(size))
        gain = np.zeros((len(varies), 1))
        gain[varies, 0] = 1 / (size * units)
        return gain

    def _descend(self, penalty: Penalty) -> tuple[list[float], bool]:
        """All outputs move together, each in units of its own first gradient."""
        design, shape = self.design, self.weights.shape
        gain, ridge = self._gain(penalty), penalty.l2_by_term(design.width)[:, None]
        gradient, squares = self._pass(self.weights, targets=True)
        pull = -gain * (gradient + ridge * self.weights)
        unit = np.hypot.reduce(pull, axis=0, initial=0.0)
        unit[unit == 0] = 1.0
        trace = [float(squares.sum() / 2) + penalty.cost(self.weights)]
        change = np.zeros(shape)

        def curve(direction: Floats) -> Floats:
            move = gain * direction.reshape(shape)
            return np.asarray(gain * (self._pass(move, targets=False)[0] + ridge * move)).ravel()

        def note(found: Floats) -> None:
            change[:] = found.reshape(shape) * unit
            trace.append(max(trace[0] - float(np.vdot(pull, change)) / 2, 0.0))
            interpolates = self.underdetermined and not penalty.l2 and len(trace) > _PATIENCE
            if interpolates and trace[-1 - _PATIENCE] - trace[-1] < _STALLED * trace[0]:
                raise StopIteration

        most = int(np.clip(_VISITS / ((1 + design.entries + design.width) * design.outputs), *_PASSES))
        system = LinearOperator((change.size, change.size), curve, dtype=float)
        try:
            unfinished = cg(system, (pull / unit).ravel(), rtol=self.tolerance, maxiter=most, callback=note)[1]
        except StopIteration:
            unfinished = 0
        self.weights = self.weights + gain * change
        return trace, not unfinished

    def _pass(self, weights: Floats, targets: bool) -> tuple[Floats, Floats]:
        """(Aᵀr, ‖r‖²) for r = A·weights, less the targets if asked."""
        height = self.origin[self.design.width :] if targets else None
        sums = functools.partial(_sums, self.far, weights, self.near @ weights, height)
        product, total, squares = self.design.reduce(sums, summed)
        return (product - np.outer(self.near, total)) / self.summary.weight, squares / self.summary.weight


def _sums(far: Floats, weights: Floats, constant: Floats, height: Floats | None, block: Block) -> list[Floats]:
    x = shifted(block.x, far)
    residuals = x @ weights - (constant if height is None else constant + (block.y - height))
    weighted = residuals if block.weight is None else residuals * block.weight[:, None]
    return [x.T @ weighted, weighted.sum(axis=0), (weighted * residuals).sum(axis=0)]
