"""Generalised linear models: minimise any family's weighted mean loss + the penalty, with the bias free.

Iteratively reweighted least squares (Nelder and Wedderburn, 1972) is Newton's method, w −= (XᵀRX)⁻¹Xᵀg. X is rows ×
terms, g holds the loss's slope by each row's score, and the diagonal R its curvature. A `Problem` finds the optimum in
scaled coordinates; this module reports it in the caller's.
"""

import functools
import operator
from typing import NamedTuple, cast

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from algorithms.objectives.family import Family, Link
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear
from algorithms.solvers import cross_validation, row_space
from algorithms.solvers.design import Block, Design
from algorithms.solvers.glm import robust
from algorithms.solvers.glm.lasso import LassoProblem
from algorithms.solvers.glm.leave_one_out import leave_one_out
from algorithms.solvers.glm.newton import Outcome
from algorithms.solvers.glm.problem import Problem, Start
from algorithms.solvers.glm.targets import rows_above_zero
from algorithms.solvers.glm.uncertainty import assess
from algorithms.solvers.loan import Loan
from algorithms.solvers.solution import Curve, Solution, rank_notice, side_by_side
from algorithms.specs.spec import Spec

_PRECISION, _WIDE_PRECISION, _ROUGH_PRECISION = 1e-7, 1e-2, 0.3
"""Of a robust loss's scale. Without a Hessian, a sharper corner takes thousands of passes."""
_ROUGH, _ROUGH_BY_VALUE = 6e-3, 3e-3
"""The tolerance of fits that only serve to choose a penalty: on θ, or as the root of what is left to gain."""
_FOLD = 2e-5
"""On θ, for a fold of cross-validation, which owes only its held-out loss."""
_CHOSEN_BY_VALUE = 1e-4
"""A chosen penalty is known only roughly, so its optimum is not worth ten times the passes for the last digits."""
_MAX_LEFT_OUT = 1_024
"""Past this many parameters, folds cost less than the Hessian's eigenvectors."""
_FACTORS = np.r_[1e-4, np.logspace(-1.5, 1.5, 13)]
"""The first stands for no penalty. The rest go as far from a fit as its quadratic model is a guide."""
_NEAR = 6.0
"""Within this factor of a fit's own penalty, the guide is good enough to end on."""
_MAX_ROUNDS = 8
_LEAST_ROWS_WORTH = 1e-3
"""The least penalty, in rows. Classes with a clear gap between them would have it fall for ever."""


class _Earlier(NamedTuple):
    """A fit for the next to start from."""

    line: Linear
    pairs: Floats | None
    l2: float


class Irls:
    """A `solution.Fitter`. Each penalised fit starts from the last. A `rough` one reports only its weights."""

    def __init__(self, design: Design, spec: Spec, rough: bool = False, loan: Loan | None = None) -> None:
        self.design, self.spec, self.rough, self._loan = design, spec, rough, loan
        several = design.outputs > 1 and not spec.loss_family.classifies
        self._outputs = [Irls(design.output(k), spec, rough) for k in range(design.outputs)] if several else []
        self._last: _Earlier | None = None

    @functools.cached_property
    def _problem(self) -> Problem:
        return (LassoProblem if self.spec.lasso else Problem)(self.design, self.spec)

    @property
    def curvature(self) -> float:
        """That of a typical row's loss."""
        return max(each._problem.objective.typical_curvature for each in self._outputs or [self])

    def solve(self, penalty: Penalty) -> Solution:
        if self._outputs:
            return side_by_side([each.solve(penalty) for each in self._outputs])
        outcome, linear, noise = self._descend(penalty, self.rough)
        if self.rough:
            return Solution(linear, outcome.trace)
        solution = _solution(self._problem, penalty, outcome, linear, noise)
        if self._loan is None:
            linear.spread, information = assess(self._problem.objective, outcome, noise)
            solution.carry |= {} if information is None else {"curvature": information}
        return solution

    def curve(self, penalty: Penalty) -> Curve:
        """By approximate leave-one-out, moving the fit until the best penalty is near its own; or else by folds."""
        design, spec = self.design, self.spec
        if row_space.suits(design) and not spec.lasso:
            return Irls(row_space.RowSpace(design, penalty, spec.bias).narrowed(), spec).curve(Penalty())
        if self._outputs or spec.lasso or not self._one_step_suffices():
            roughly = functools.partial(Irls, spec=spec, rough=True)
            return cross_validation.l2_curve(roughly, design, spec, penalty, self.curvature)
        problem, objective = self._problem, self._problem.objective
        one_row, unpenalised = objective.typical_curvature / design.rows, np.inf
        l2 = (self._last and self._last.l2) or one_row * max(1.0, design.width**0.5)
        for turn in range(_MAX_ROUNDS):
            design.announce("Choosing the penalty")
            exact = self._last is not None and not self._last.l2
            if turn or self._last is None or spec.loss_family.robust:
                line = self._descend(penalty._replace(l2=l2), rough=True)[1]
            else:
                line = self._last.line
                problem.penalise(penalty._replace(l2=l2))
            point = objective.at(objective.theta(line), hessian=True)
            loss, evidence, thetas = leave_one_out(objective, point, _FACTORS)
            unpenalised = float(loss[0]) if exact else unpenalised
            likeliest = l2 * _FACTORS[1 + evidence[1:].argmax()] if spec.loss_family.classifies else 0.0
            allowed = np.clip(_LEAST_ROWS_WORTH * one_row / l2, *_FACTORS[[1, -1]]) <= _FACTORS
            curve = Curve(l2 * _FACTORS[allowed], loss[allowed], unpenalised, likeliest).credible()
            factor, l2 = curve.best / l2, curve.best
            self._last = _Earlier(objective.linear(thetas[np.abs(_FACTORS / factor - 1).argmin()]), point.pairs, l2)
            if 1 / _NEAR < factor < _NEAR:
                break
        return curve

    def _one_step_suffices(self) -> bool:
        """To leave a row out: not across a corner, nor under a log link where weights can match each target above 0."""
        problem, family = self._problem, self.spec.loss_family
        suits = family.smooth and problem.has_hessian and 0 < problem.size <= _MAX_LEFT_OUT
        return suits and not (family.link is Link.LOG and rows_above_zero(self.design) <= problem.size)

    def l1_curve(self, penalty: Penalty) -> Curve:
        problems = [each._problem for each in self._outputs or [self]]
        largest = max(cast(LassoProblem, problem).largest_l1(penalty) for problem in problems)
        roughly = functools.partial(Irls, spec=self.spec, rough=True)
        return cross_validation.l1_curve(roughly, self.design, self.spec, penalty, largest)

    def _descend(self, penalty: Penalty, rough: bool) -> tuple[Outcome, Linear, float]:
        """With the outcome comes the noise's scale, for a robust loss."""
        problem, objective, last = self._problem, self._problem.objective, self._last
        problem.penalise(penalty)
        start = Start(objective.theta(last.line), last.pairs) if last and (penalty.l2 or penalty.l1) else None
        if objective.targets.family.robust:
            precision = _ROUGH_PRECISION if rough else _PRECISION if problem.has_hessian else _WIDE_PRECISION
            outcome, noise = robust.settle(problem, start, precision)
        else:
            tol = self._tolerance(penalty, rough)
            outcome, noise = (None if rough else self._from_loan(tol)) or problem.descend(start, tol, rough), 0.0
        line = objective.linear(outcome.point.theta)
        self._last = _Earlier(line, outcome.point.pairs, penalty.l2) if outcome.ending == "optimum" else None
        return outcome, line, noise

    def _tolerance(self, penalty: Penalty, rough: bool) -> float | None:
        """None leaves it to the problem."""
        wide = not self._problem.has_hessian
        if rough:
            return _ROUGH_BY_VALUE if wide or self.spec.lasso else _ROUGH
        return getattr(self.spec, "tol", None) or (_CHOSEN_BY_VALUE if wide and penalty.l2 and penalty.chosen else None)

    def _from_loan(self, tol: float | None) -> Outcome | None:
        """None where there is no optimum, since the weights would then show where they started."""
        if self._loan is None or (start := self._problem.lent(self._loan)) is None:
            return None
        outcome = self._problem.descend(start, max(tol or 0.0, _FOLD), rough=True)
        return outcome if outcome.ending == "optimum" else None


def _solution(problem: Problem, penalty: Penalty, outcome: Outcome, linear: Linear, noise: float) -> Solution:
    objective, point = problem.objective, outcome.point
    design, targets = objective.design, objective.targets
    statistics: dict[str, object] = {"iterations": len(outcome.trace)}
    statistics["rank"] = len(objective.free) if problem.knows_rank and not objective.penalised else None
    if not targets.family.dispersed:
        # A class can be predicted with certainty, which a count cannot.
        summing = functools.partial(_best_likelihood, targets.family)
        best = 0.0 if targets.family.classifies else design.reduce(summing, operator.add)
        loss = objective.worth * (point.value - objective.cost(point.theta))
        loss -= penalty._replace(l2=0.0).cost(linear.weights)
        statistics["log_likelihood"] = min(best, best - targets.total * loss)
    trace = [objective.worth * value for value in outcome.trace]
    solution = Solution(linear, trace, outcome.ending != "unfinished", statistics, _notices(problem, outcome))
    solution.baseline = 0.0 if targets.family.classifies else objective.worth
    if penalty.l1:
        statistics["nonzero"] = int(np.count_nonzero(linear.weights))
    if targets.family.robust:
        solution.carry["scale"], statistics["scale"] = np.array([noise]), noise
    return solution


def _best_likelihood(family: Family, block: Block) -> float:
    return float(block.weights @ family.best_likelihood(block.y))


def _notices(problem: Problem, outcome: Outcome) -> list[Notice]:
    notices, width = [], problem.objective.design.width
    if redundant := problem.objective.span.null.shape[1]:
        notices.append(rank_notice(f"The rows determine only {width - redundant} of {width} weights"))
    if outcome.ending == "separable":
        whole = problem.objective.targets.family.classifies and not outcome.point.unsure
        detail = (
            f"{'The classes' if whole else 'Some rows'} can be separated perfectly, so the likelihood has no maximum "
            "and there are no standard errors. These finite weights separate them. Leave `l2` out to have it chosen."
        )
        notices.append(Notice("separable", detail))
    if outcome.ending == "unfinished":
        detail = f"The optimum was not reached in {len(outcome.trace)} iterations. Raise `max_iter`, `tol` or `l2`."
        notices.append(Notice("not_converged", detail))
    return notices
